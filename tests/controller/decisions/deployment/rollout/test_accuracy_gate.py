import pytest

from llm_operator.portable.report import Report
from tests.support.statuses import is_true

EDIT = {"serving": {"maxQueue": 1}}
WORST = [{"line": 3, "score": 0, "prompt": "Capital of Peru?", "expected": "Lima", "answer": "the the"}]


def gated(**bounds):
    return {"rollout": {"gate": {"dataset": {"uri": "pvc://data/eval.jsonl"}, **bounds}}}


def score(world, new, old=None):
    result = {"cases": 10, "score": new, "baselineScore": old, "worst": WORST}
    world.end_job("evaluate", Report(True, result=result))


@pytest.fixture
def old(world):
    """The revision in service, while its successor is being scored."""
    world.serve()
    world.apply(EDIT | gated(maxDrop=0.02, minScore=0.1))
    assert world.all("Job", "evaluate") == []
    world.start_pods()
    assert (world.ready()["reason"], world.sizes()) == ("Evaluating", [1, 1])
    return world.routed_to()


def test_p4_a_drop_gets_no_traffic_and_both_scores_show(world, old):
    score(world, 0.2, 0.8)
    gate = world.status()["gate"]
    assert (gate["score"], gate["baselineScore"], gate["passed"], gate["worst"]) == (0.2, 0.8, False, WORST)
    assert "0.2, against 0.8 in service" in world.ready()["message"]
    world.wait(86400)
    assert (world.routed_to(), world.sizes(), world.ready()["reason"]) == (old, [1], "GateFailed")
    assert is_true(world.get("LLMDeployment"), "Available")
    assert (len(world.jobs_made("evaluate")), world.all("Job", "evaluate")) == (1, [])


@pytest.mark.parametrize(
    ("new", "before", "passes"), [(0.78, 0.8, True), (0.7799, 0.8, False), (0.1, 0, True), (0.09, 0, False)]
)
def test_both_bounds_are_inclusive(world, old, new, before, passes):
    score(world, new, before)
    assert (world.routed_to() != old, world.status()["gate"]["passed"]) == (passes, passes)


def test_a_report_without_the_old_score_does_not_pass(world, old):
    score(world, 1)
    assert (world.routed_to(), world.ready()["reason"]) == (old, "InvalidReport")


def test_a_bad_line_fails_the_gate_until_a_retry_is_asked_for(world, old):
    world.end_job(
        "evaluate", Report(False, "DatasetUnreadable", "eval.jsonl, line 7: not JSON."), exit_code=1
    )
    assert "line 7" in world.ready()["message"]
    assert (world.routed_to(), world.sizes(), world.status()["phase"]) == (old, [1], "Stalled")
    world.apply(EDIT | gated(maxDrop=0.02, minScore=0.1), annotations={"llmoperator.dev/retry": "1"})
    world.start_pods()
    score(world, 1, 1)
    assert (world.routed_to() != old, world.ready()["status"]) == (True, "True")


def test_a_passing_trouble_is_tried_three_times(world, old):
    for _ in range(3):
        assert world.sizes() == [1, 1]
        world.fail_job("evaluate", "RevisionUnreachable", retry=True)
        world.wait(60)
    assert (world.sizes(), len(world.jobs_made("evaluate"))) == ([1], 3)


def test_questions_that_crash_the_new_pod_still_end_in_a_verdict(world, old):
    world.crash(world.all("Deployment")[1], Report(False, "ProgramFailed", "", True))
    score(world, 0, 1)
    assert (world.ready()["reason"], len(world.jobs_made("evaluate"))) == ("GateFailed", 1)


def test_the_loss_of_the_old_pods_does_not_open_the_gate(world):
    world.serve()
    old = world.routed_to()
    world.apply(EDIT | gated(maxDrop=0))
    world.all("Deployment")[0]["status"]["readyReplicas"] = 0
    world.all("Deployment")[1]["status"] = {"readyReplicas": 1}
    world.settle()
    assert (world.routed_to(), world.ready()["reason"]) == (old, "NoBaseline")


@pytest.mark.parametrize("pause", [{"replicas": 0}, {"suspend": True}])
def test_having_no_pods_does_not_open_the_gate(world, old, pause):
    world.apply(EDIT | gated(maxDrop=0.02, minScore=0.1) | pause)
    world.start_pods()
    assert (world.routed_to(), world.ready()["status"]) == (old, "True")
    world.apply(EDIT | gated(maxDrop=0.02, minScore=0.1))
    world.start_pods()
    assert (world.routed_to(), world.ready()["reason"]) == (old, "Evaluating")


def test_a_first_revision_is_gated_too(world):
    world.reach_build(gated(minScore=0.5, maxDrop=0))
    world.finish_build()
    world.start_pods()
    assert world.routed_to() == "none"
    score(world, 0.5)
    assert (world.routed_to(), world.ready()["status"]) == (world.status()["revision"], "True")


def test_adding_a_gate_leaves_the_revision_in_service_alone(world):
    world.serve()
    world.apply(gated(minScore=1))
    assert (world.ready()["status"], world.jobs_made("evaluate")) == ("True", [])
