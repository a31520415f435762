"""An APIService that the API server cannot reach blocks the deletion of every namespace."""

from datetime import UTC, datetime, timedelta

import yaml

from llm_operator.controller.custom_metrics.availability import explain, observe
from llm_operator.controller.decisions.snapshot import timestamp
from llm_operator.local.installation import chart

START = datetime(2030, 1, 1, tzinfo=UTC)


def play(is_reachable, seconds):
    """The seconds at which the APIService is there and dead, and the last outage."""
    outage, ours, blocked = None, None, []
    for second in range(0, seconds, 5):
        now = START + timedelta(seconds=second)
        outage = observe(outage, ours, now)
        if outage and outage.blocks(now):
            ours = None
            continue
        status = str(is_reachable(second))
        if not ours or ours["status"]["conditions"][0]["status"] != status:
            condition = {"type": "Available", "status": status, "message": "i/o timeout"}
            ours = {"status": {"conditions": [condition | {"lastTransitionTime": timestamp(now)}]}}
        blocked += [second] * (status == "False")
    return blocked, outage


def test_it_is_withdrawn_after_three_minutes_and_later_tries_are_short():
    blocked, outage = play(lambda _: False, 1500)
    assert blocked == [*range(0, 180, 5), *range(780, 810, 5), *range(1410, 1440, 5)]
    assert all(words in explain(outage, 10250) for words in ("i/o timeout", "withdrawn", "port 10250"))


def test_a_short_outage_is_reported_and_withdraws_nothing():
    blocked, outage = play(lambda _: False, 120)
    assert (blocked, "withdrawn" in explain(outage, 1)) == ([*range(0, 120, 5)], False)
    assert play(lambda _: False, 20)[1] is None


def test_once_it_has_answered_it_gets_the_whole_patience_again():
    assert play(lambda second: second > 200, 900)[1] is None
    blocked, _ = play(lambda second: 200 < second < 900, 1500)
    assert blocked == [*range(0, 180, 5), *range(900, 1080, 5)]


def test_one_that_the_api_server_never_judges_is_withdrawn_too():
    ours, now = {"metadata": {"creationTimestamp": timestamp(START)}}, START + timedelta(minutes=3)
    assert observe(None, ours, now).blocks(now)


def test_the_default_port_is_the_kubelets_which_managed_control_planes_reach():
    assert yaml.safe_load((chart() / "values.yaml").read_text())["controller"]["metricsApiPort"] == 10250
