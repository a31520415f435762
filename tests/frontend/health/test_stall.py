import pytest

from llm_operator.frontend.health.stall import Pulse


@pytest.mark.parametrize(("stall_seconds", "quiet"), [(5, 1), (120, 10), (3600, 10)])
def test_a_probe_is_wanted_until_one_succeeds_and_then_after_a_silence(stall_seconds, quiet):
    pulse = Pulse(stall_seconds, now=0)
    pulse.progress(1)
    assert (pulse.proven, pulse.wants_probe(1)) == (False, True)
    pulse.answered(2)
    assert (pulse.proven, pulse.wants_probe(1.9 + quiet), pulse.wants_probe(2 + quiet)) == (True, False, True)


def test_a_stall_is_counted_from_the_first_probe_since_the_last_progress():
    pulse = Pulse(120, now=0)
    assert not pulse.is_stalled(1000)
    pulse.probing(1000)
    pulse.probing(1100)
    assert (pulse.is_stalled(1119), pulse.is_stalled(1120)) == (False, True)
    pulse.progress(1121)
    assert not pulse.is_stalled(2000)


def test_a_failed_request_asks_for_one_probe_and_only_a_failed_probe_counts():
    pulse = Pulse(120, now=0)
    pulse.answered(0)
    pulse.request_failed()
    assert (pulse.wants_probe(1), pulse.failing) == (True, False)
    pulse.probing(1)
    assert not pulse.wants_probe(1)
    pulse.failed(2)
    pulse.progress(3)
    assert (pulse.wants_probe(3), pulse.failing) == (True, True)
    pulse.answered(4)
    assert (pulse.wants_probe(4), pulse.failing) == (False, False)


def test_probes_that_keep_failing_are_a_stall_whatever_the_progress():
    pulse = Pulse(120, now=0)
    for now in (10, 129, 130):
        assert not pulse.is_stalled(now)
        pulse.failed(now)
        pulse.progress(now)
    assert pulse.is_stalled(130)
