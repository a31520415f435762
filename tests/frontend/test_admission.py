import contextlib
import time

import pytest

from llm_operator.frontend.admission import IMAGE_BODIES_MIB, Traffic, room_for_batch_work
from llm_operator.openai_api.errors import ApiError


def fill(stack, admission):
    """How many are admitted before the first 429."""
    for count in range(100):
        try:
            stack.enter_context(admission())
        except ApiError as refusal:
            return count if refusal.status == 429 else None
    return None


def test_batch_work_leaves_a_quarter_of_the_places_unless_there_is_only_one():
    assert [room_for_batch_work(size) for size in (1, 2, 3, 4, 5, 64)] == [1, 1, 2, 3, 3, 48]


@pytest.mark.parametrize(("live", "batch"), [(0, 6), (4, 2), (6, 0), (9, 0)])
def test_batch_work_takes_what_live_requests_leave_and_none_of_their_places(live, batch):
    traffic = Traffic(8, 4, has_kv_cache=False)
    with contextlib.ExitStack() as stack:
        for _ in range(live):
            stack.enter_context(traffic.admission())
        assert fill(stack, traffic.batch_admission) == batch
        assert live + fill(stack, traffic.admission) == 12


@pytest.mark.parametrize(("live", "places"), [(0, 6), (4, 2), (5, 1)])
def test_batch_work_with_many_choices_keeps_to_its_room_and_adds_no_replica(live, places):
    traffic = Traffic(8, 4, has_kv_cache=False)
    with traffic.admission(live), traffic.batch_admission(16) as admitted:
        assert traffic.tallies.total("batch") == admitted.places == places
        assert traffic.live_in_flight(live + admitted.places, time.monotonic()) == live


def test_a_live_request_larger_than_the_replica_is_let_in_and_fills_it():
    traffic = Traffic(8, 4, has_kv_cache=False)
    with contextlib.ExitStack() as stack, traffic.admission(), traffic.admission(16) as admitted:
        assert (admitted.places, traffic.live_in_flight(0, time.monotonic())) == (12, 17)
        assert fill(stack, traffic.admission) == 0


def test_batch_work_is_taken_from_the_backend_s_count_even_just_after_its_end():
    traffic, before = Traffic(8, 4, has_kv_cache=False), time.monotonic()
    with traffic.admission(), traffic.batch_admission(), traffic.batch_admission():
        assert [traffic.live_in_flight(active, before) for active in (0, 3, 5)] == [1, 1, 3]
    assert [traffic.live_in_flight(2, since) for since in (before, time.monotonic())] == [0, 2]


def test_the_images_held_at_once_are_bounded_and_batch_work_gets_only_a_part():
    traffic, quarter = Traffic(8, 4, has_kv_cache=False), IMAGE_BODIES_MIB << 18
    for _ in range(2):
        with contextlib.ExitStack() as stack:
            assert fill(stack, lambda: traffic.holding_images(quarter, batch=True)) == 3
            assert fill(stack, lambda: traffic.holding_images(quarter, batch=False)) == 1
            stack.enter_context(traffic.holding_images(0, batch=True))
