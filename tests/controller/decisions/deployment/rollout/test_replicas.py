import pytest

from llm_operator.controller.decisions.load import Load
from tests.support.statuses import conditions_of, is_true

AUTOSCALED = {"autoscaling": {"maxReplicas": 9, "metrics": [{"type": "Concurrency", "target": 10}]}}


def test_a_new_revision_starts_as_large_as_the_load_needs_and_does_not_shrink(world):
    world.serve(AUTOSCALED)
    world.loads[world.routed_to()] = Load(in_flight=41)
    world.apply(AUTOSCALED | {"serving": {"maxQueue": 1}})
    world.loads.clear()
    world.settle()
    assert world.sizes() == [1, 5]
    world.start_pods()
    assert world.sizes() == [5]


@pytest.mark.parametrize(
    ("status", "reason", "shown"),
    [
        ("True", "ValidMetricFound", "reads its metrics"),
        ("False", "FailedGetPodsMetric", "custom.metrics.k8s.io"),
        ("False", "FailedGetResourceMetric", "metrics-server"),
    ],
)
def test_a_condition_says_whether_the_autoscaler_has_a_metric(world, status, reason, shown):
    world.serve(AUTOSCALED)
    active = {"type": "ScalingActive", "status": status, "reason": reason, "message": "m"}
    world.all("HorizontalPodAutoscaler")[0]["status"] = {"conditions": [active]}
    world.settle()
    condition = conditions_of(world.get("LLMDeployment"))["Autoscaling"]
    assert (condition["status"], shown in condition["message"], world.ready()["status"]) == (
        status,
        True,
        "True",
    )


def test_suspend_frees_the_gpus_and_keeps_the_engine_for_ever(world):
    world.serve(AUTOSCALED)
    world.apply(AUTOSCALED | {"suspend": True})
    assert (world.sizes(), world.all("HorizontalPodAutoscaler"), world.ready()["reason"]) == (
        [0],
        [],
        "Suspending",
    )
    world.start_pods()
    world.wait(10**8)
    assert (world.status()["phase"], is_true(world.get("LLMDeployment"), "Ready")) == ("Suspended", True)
    world.apply(AUTOSCALED)
    assert (world.sizes(), len(world.jobs_made("build")), world.jobs_made("evict")) == ([1], 1, [])


def test_suspend_stops_a_build_unless_another_deployment_needs_it(world):
    world.reach_build()
    world.apply({}, "other")
    world.finish_inspection()
    world.apply({"suspend": True})
    assert len(world.all("Job", "build")) == 1
    world.apply({"suspend": True}, "other")
    assert (world.all("Job", "build"), world.status()["phase"]) == ([], "Suspended")
    world.apply({})
    assert (len(world.all("Job", "build")), world.ready()["reason"]) == (1, "Building")


def test_the_restart_annotation_rolls_out_new_pods_on_the_same_engine(world):
    world.serve()
    old = world.routed_to()
    world.apply({}, annotations={"llmoperator.dev/restart": "1"})
    assert (world.routed_to(), world.sizes()) == (old, [1, 1])
    world.start_pods()
    assert (world.routed_to() != old, len(world.jobs_made("build"))) == (True, 1)


def test_a_spike_during_a_rollout_is_forgotten_in_time(world):
    world.serve(AUTOSCALED)
    world.loads[world.routed_to()] = Load(in_flight=80)
    world.apply(AUTOSCALED | {"serving": {"maxQueue": 1}})
    world.loads.clear()
    world.settle()
    world.wait(599)
    assert world.sizes() == [1, 8]
    world.wait(1)
    assert world.sizes() == [1, 1]


@pytest.mark.parametrize(
    ("metric", "reason"), [("Concurrency", "MetricsApiUnavailable"), ("CPU", "Starting")]
)
def test_an_outage_of_the_metrics_api_is_told_to_those_that_read_it(world, metric, reason):
    world.metrics_outage = "It cannot be reached."
    world.serve({"autoscaling": {"maxReplicas": 2, "metrics": [{"type": metric, "target": 50}]}})
    condition = conditions_of(world.get("LLMDeployment"))["Autoscaling"]
    assert (condition["reason"], world.ready()["status"]) == (reason, "True")
    assert (world.metrics_outage in condition["message"]) == (metric == "Concurrency")
