import contextlib
import time

import pytest

from llm_operator.frontend.admission import IMAGE_BODIES_MIB, AdmissionControl, batch_work_slots
from llm_operator.openai_api.errors import ApiError


def fill(stack, admit):
    """How many are admitted before the first 429."""
    for count in range(100):
        try:
            stack.enter_context(admit())
        except ApiError as refusal:
            return count if refusal.status == 429 else None
    return None


def test_batch_work_leaves_a_quarter_of_the_slots_unless_there_is_only_one():
    assert [batch_work_slots(size) for size in (1, 2, 3, 4, 5, 64)] == [1, 1, 2, 3, 3, 48]


@pytest.mark.parametrize(("live", "batch"), [(0, 6), (4, 2), (6, 0), (9, 0)])
def test_batch_work_takes_what_live_requests_leave_and_none_of_their_slots(live, batch):
    admission = AdmissionControl(8, 4, has_kv_cache=False)
    with contextlib.ExitStack() as stack:
        for _ in range(live):
            stack.enter_context(admission.admit())
        assert fill(stack, admission.admit_batch) == batch
        assert live + fill(stack, admission.admit) == 12


@pytest.mark.parametrize(("live", "slots"), [(0, 6), (4, 2), (5, 1)])
def test_batch_work_with_many_choices_keeps_to_its_slots_and_adds_no_replica(live, slots):
    admission = AdmissionControl(8, 4, has_kv_cache=False)
    with admission.admit(live), admission.admit_batch(16) as admitted:
        assert admission.counters.total("batch") == admitted.slots == slots
        assert admission.live_in_flight(live + admitted.slots, time.monotonic()) == live


def test_a_live_request_larger_than_the_replica_is_let_in_and_fills_it():
    admission = AdmissionControl(8, 4, has_kv_cache=False)
    with contextlib.ExitStack() as stack, admission.admit(), admission.admit(16) as admitted:
        assert (admitted.slots, admission.live_in_flight(0, time.monotonic())) == (12, 17)
        assert fill(stack, admission.admit) == 0


def test_batch_work_is_taken_from_the_backend_s_count_even_just_after_its_end():
    admission, before = AdmissionControl(8, 4, has_kv_cache=False), time.monotonic()
    with admission.admit(), admission.admit_batch(), admission.admit_batch():
        assert [admission.live_in_flight(active, before) for active in (0, 3, 5)] == [1, 1, 3]
    assert [admission.live_in_flight(2, since) for since in (before, time.monotonic())] == [0, 2]


def test_the_images_held_at_once_are_bounded_and_batch_work_gets_only_a_part():
    admission, quarter = AdmissionControl(8, 4, has_kv_cache=False), IMAGE_BODIES_MIB << 18
    for _ in range(2):
        with contextlib.ExitStack() as stack:
            assert fill(stack, lambda: admission.reserve_image_memory(quarter, batch=True)) == 3
            assert fill(stack, lambda: admission.reserve_image_memory(quarter, batch=False)) == 1
            stack.enter_context(admission.reserve_image_memory(0, batch=True))
