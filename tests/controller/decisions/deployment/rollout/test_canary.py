import pytest

from llm_operator.api.rollout import Canary
from llm_operator.controller.decisions.deployment.rollout.canary import judge
from llm_operator.controller.decisions.load import Load, RequestStats
from llm_operator.portable.report import Report

STEPS = [{"weight": 10, "pauseSeconds": 60}, {"weight": 40, "pauseSeconds": 30}]
BASE = {"replicas": 9, "rollout": {"strategy": "Canary", "canary": {"steps": STEPS}}}
EDITED = BASE | {"serving": {"maxQueue": 1}}


def measure(world, **stats):
    world.loads[world.status()["rollout"]["revision"]] = Load(stats=RequestStats(**stats))
    world.settle()


@pytest.fixture
def old(world):
    """The revision in service, beside the first pod of a canary."""
    world.serve(BASE)
    name = world.routed_to()
    world.apply(EDITED)
    assert (world.routed_to(), world.sizes()) == (name, [9, 1])
    world.start_pods()
    assert world.routed_to() == "every revision"
    return name


def test_each_step_has_its_share_and_its_pause(world, old):
    measure(world, requests=100)
    world.wait(59)
    assert "step 1 of 2" in world.ready()["message"]
    world.wait(1)
    world.wait(3600)  # a pause begins once the step's pods are ready
    assert world.sizes() == [9, 6]
    world.start_pods()
    world.wait(30)
    assert (world.sizes(), world.routed_to()) == ([9, 9], "every revision")
    world.start_pods()
    assert (world.sizes(), world.routed_to() != old, world.ready()["status"]) == ([9], True, "True")
    assert "rollout" not in world.status()


def weight(world):
    return world.status()["rollout"].get("canary", {}).get("weight", 0)


def test_a_weight_is_published_once_its_pods_are_ready_and_the_last_holds_until_the_takeover(world):
    world.serve(BASE)
    world.apply(EDITED)
    assert weight(world) == 0
    world.start_pods()
    assert weight(world) == 10
    measure(world)
    world.wait(60)
    assert (world.sizes(), weight(world)) == ([9, 6], 10)
    world.start_pods()
    assert weight(world) == 40
    world.wait(30)
    assert (world.sizes(), weight(world)) == ([9, 9], 40)


def test_a_rollback_takes_the_weight_away(world, old):
    measure(world, requests=100, failed=6)
    assert weight(world) == 0


@pytest.mark.parametrize(("replicas", "percent", "pods"), [(13, 10, 2), (4, 90, 4), (1, 1, 1)])
def test_a_step_has_pods_enough_for_its_exact_share(world, replicas, percent, pods):
    spec = {
        "replicas": replicas,
        "rollout": {"strategy": "Canary", "canary": {"steps": [{"weight": percent}]}},
    }
    world.serve(spec)
    world.apply(spec | {"serving": {"maxQueue": 1}})
    world.start_pods()
    assert (world.sizes(), weight(world)) == ([replicas, pods], percent)


def test_the_default_steps_end_at_half(world):
    world.serve({"replicas": 4})
    world.apply({"replicas": 4, "rollout": {"strategy": "Canary"}, "serving": {"maxQueue": 1}})
    world.start_pods()
    measure(world)
    assert world.sizes() == [4, 1]
    world.wait(300)
    assert world.sizes() == [4, 4]


def test_errors_roll_it_back_until_the_spec_changes(world, old):
    measure(world, requests=100, failed=6)
    assert "6 of its 100 requests failed" in world.ready()["message"]
    world.loads.clear()
    world.apply(EDITED | {"replicas": 3})
    world.wait(86400)
    assert (world.routed_to(), world.sizes(), world.ready()["reason"]) == (old, [3], "CanaryFailed")
    world.apply(BASE | {"serving": {"maxQueue": 2}})
    assert world.sizes() == [9, 1]


def test_a_restart_rolls_it_back(world, old):
    world.wait(5)
    world.crash(world.all("Deployment")[1], Report(False, "ProgramFailed", "", True), restarts=1)
    assert (world.routed_to(), world.ready()["reason"]) == (old, "CanaryFailed")


def test_a_canary_that_cannot_be_measured_goes_no_further(world, old):
    world.wait(3600)
    assert (world.sizes(), world.ready()["reason"]) == ([9, 1], "CanaryUnmeasured")


def test_an_edit_supersedes_it_and_starts_outside_the_service(world, old):
    superseded = world.status()["rollout"]["revision"]
    world.writes.clear()
    world.apply(BASE | {"serving": {"maxQueue": 2}})
    successor = world.status()["rollout"]["revision"]
    assert (world.routed_to(), world.sizes(), world.get("Deployment", superseded)) == (old, [9, 1], None)
    assert world.writes.index(("write", "Service", "chat")) < world.writes.index(
        ("write", "Deployment", successor)
    )


def test_it_takes_the_whole_load_of_old_pods_that_fail_and_is_still_judged(world):
    world.serve(BASE)
    old = world.routed_to()
    world.all("Deployment")[0]["status"]["readyReplicas"] = 0
    world.apply(EDITED)
    world.all("Deployment")[1]["status"] = {"readyReplicas": 1}
    world.put_pod(
        world.all("Deployment")[1], {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    )
    world.settle()
    assert (world.sizes(), world.routed_to(), world.status()["revision"]) == ([9, 9], "every revision", old)


def test_a_lost_status_keeps_the_old_revision_in_service(world, old):
    del world.get("LLMDeployment")["status"]
    world.settle()
    assert (world.status()["revision"], world.sizes()[0]) == (old, 9)


def test_the_gate_comes_before_the_first_step(world):
    world.serve(BASE)
    gate = {"dataset": {"uri": "pvc://data/eval.jsonl"}, "minScore": 0.5}
    world.apply(EDITED | {"rollout": BASE["rollout"] | {"gate": gate}})
    world.start_pods()
    assert (world.routed_to(), world.sizes()) == (world.status()["revision"], [9, 1])
    world.end_job("evaluate", Report(True, result={"cases": 1, "score": 1}))
    assert world.routed_to() == "every revision"


CALM = RequestStats(requests=100)


@pytest.mark.parametrize(
    ("bounds", "new", "old", "fault"),
    [
        ({}, RequestStats(requests=1, failed=1), CALM, None),
        ({}, RequestStats(requests=2, failed=2), CALM, "2 of its 2"),
        ({}, RequestStats(requests=100, failed=5), CALM, None),
        ({"maxErrorRate": 0}, RequestStats(requests=1000, failed=1), CALM, "maxErrorRate is 0"),
        ({}, RequestStats(requests=100, refused=50), CALM, "50 of its 100"),
        ({}, RequestStats(requests=100, refused=50), RequestStats(requests=100, refused=40), None),
        ({}, RequestStats(requests=100, refused=50), RequestStats(), None),
        ({"maxTtftMs": 200}, RequestStats(first_token_count=10, first_token_seconds=2.5), CALM, "250 ms"),
        ({"maxTtftMs": 200}, RequestStats(first_token_count=1, first_token_seconds=9), CALM, None),
        ({"maxTtftMs": 200}, RequestStats(per_token_count=10, per_token_seconds=9), CALM, None),
        ({"maxTpotMs": 30}, RequestStats(per_token_count=10, per_token_seconds=0.4), CALM, "maxTpotMs is 30"),
    ],
)
def test_the_bounds(bounds, new, old, fault):
    verdict = judge(Canary.from_json(bounds), new, old)
    assert verdict is None if fault is None else fault in verdict
