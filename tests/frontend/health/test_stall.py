import pytest

from llm_operator.frontend.health.stall import StallDetector


@pytest.mark.parametrize(("stall_seconds", "quiet"), [(5, 1), (120, 10), (3600, 10)])
def test_a_probe_is_wanted_until_one_succeeds_and_then_after_a_silence(stall_seconds, quiet):
    detector = StallDetector(stall_seconds, now=0)
    detector.progress(1)
    assert (detector.has_succeeded, detector.wants_probe(1)) == (False, True)
    detector.answered(2)
    assert (detector.has_succeeded, detector.wants_probe(1.9 + quiet), detector.wants_probe(2 + quiet)) == (
        True,
        False,
        True,
    )


def test_a_stall_is_counted_from_the_first_probe_since_the_last_progress():
    detector = StallDetector(120, now=0)
    assert not detector.is_stalled(1000)
    detector.probing(1000)
    detector.probing(1100)
    assert (detector.is_stalled(1119), detector.is_stalled(1120)) == (False, True)
    detector.progress(1121)
    assert not detector.is_stalled(2000)


def test_a_failed_request_asks_for_one_probe_and_only_a_failed_probe_counts():
    detector = StallDetector(120, now=0)
    detector.answered(0)
    detector.request_failed()
    assert (detector.wants_probe(1), detector.failing) == (True, False)
    detector.probing(1)
    assert not detector.wants_probe(1)
    detector.failed(2)
    detector.progress(3)
    assert (detector.wants_probe(3), detector.failing) == (True, True)
    detector.answered(4)
    assert (detector.wants_probe(4), detector.failing) == (False, False)


def test_probes_that_keep_failing_are_a_stall_whatever_the_progress():
    detector = StallDetector(120, now=0)
    for now in (10, 129, 130):
        assert not detector.is_stalled(now)
        detector.failed(now)
        detector.progress(now)
    assert detector.is_stalled(130)
