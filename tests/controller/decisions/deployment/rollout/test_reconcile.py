import pytest

from llm_operator.api.settings import Platform
from tests.support.statuses import is_true

EDIT = {"serving": {"maxQueue": 1}}
AUTOSCALED = {"autoscaling": {"minReplicas": 2, "maxReplicas": 9}}


def test_the_service_switches_only_when_the_new_revision_is_ready(world):
    world.serve()
    old = world.routed_to()
    world.apply(EDIT)
    assert (world.routed_to(), world.status()["phase"], len(world.all("Deployment"))) == (old, "Updating", 2)
    assert is_true(world.get("LLMDeployment"), "Available")

    world.writes.clear()
    world.start_pods()
    assert [item["metadata"]["name"] for item in world.all("Deployment")] == [world.routed_to()] != [old]
    assert world.writes.index(("write", "Service", "chat")) < world.writes.index(
        ("delete", "Deployment", old)
    )


@pytest.mark.parametrize(
    "edit",
    [
        {"model": {"uri": "hf://org/typo"}},
        {"gpu": {"tensorParallel": 3}},
        {"engine": {"maxBatchSize": 2}},
        {"image": "example.com/forbidden:1"},
        {"pod": {"nodeSelector": {"no": "where"}}},
    ],
)
def test_the_old_revision_serves_and_is_repaired_while_an_edit_gets_nowhere(world, edit):
    world.serve()
    (before,) = world.all("Deployment")
    world.apply(edit)
    world.delete(before)
    world.settle()
    (after,) = world.all("Deployment")
    assert (after["spec"], world.routed_to()) == (before["spec"], before["metadata"]["name"])
    assert world.ready()["status"] == "False"


def test_going_back_before_the_switch_starts_nothing(world):
    world.serve()
    (before,) = world.all("Deployment")
    world.apply(EDIT)
    world.apply({})
    assert (world.all("Deployment"), world.ready()["status"]) == ([before], "True")


def test_a_new_operator_image_changes_no_serving_object(world):
    world.serve(AUTOSCALED)
    world.writes.clear()
    world.platform = Platform(operator_image="example.com/llm-operator:9")
    world.settle()
    assert world.writes == []


def test_the_autoscalers_count_is_left_alone_and_handed_to_the_next_revision(world):
    world.serve(AUTOSCALED)
    world.all("Deployment")[0]["spec"]["replicas"] = 5
    world.settle()
    assert world.ready()["status"] == "True"
    world.apply(AUTOSCALED | EDIT)
    assert [item["spec"]["replicas"] for item in world.all("Deployment")] == [5, 5]
    world.start_pods()
    assert [item["metadata"]["name"] for item in world.all("HorizontalPodAutoscaler")] == [world.routed_to()]


def test_removing_autoscaling_removes_the_autoscaler(world):
    world.serve(AUTOSCALED)
    world.apply({})
    assert (world.all("HorizontalPodAutoscaler"), world.all("Deployment")[0]["spec"]["replicas"]) == ([], 1)


@pytest.mark.parametrize("pause", [{"replicas": 0}, {"suspend": True}])
def test_a_pause_does_not_let_an_untried_revision_replace_one_that_has_served(world, pause):
    world.serve()
    old = world.routed_to()
    world.apply(EDIT | pause)
    world.start_pods()
    assert (world.ready()["status"], world.sizes(), world.routed_to()) == ("True", [0], old)
    world.apply(EDIT)
    assert (world.sizes(), world.routed_to()) == ([1, 1], old)


def test_a_revert_keeps_the_commit_in_service_and_needs_no_hugging_face_call(world):
    world.serve()
    world.apply({"model": {"uri": "hf://org/other"}})
    world.finish_inspection(content="b" * 40)
    world.apply({})
    assert (world.ready()["status"], len(world.jobs_made("inspect"))) == ("True", 2)


def test_a_resource_that_lost_its_status_keeps_its_pods(world):
    world.serve()
    (before,) = world.all("Deployment")
    del world.get("LLMDeployment")["status"]
    world.settle()
    world.finish_inspection()
    assert (world.all("Deployment"), world.ready()["status"], len(world.jobs_made("build"))) == (
        [before],
        "True",
        1,
    )


def test_p6_ready_turns_false_with_the_last_termination(world):
    world.serve()
    (workload,) = world.all("Deployment")
    crashing = {
        "name": "server",
        "restartCount": 12,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
    }
    workload["status"]["readyReplicas"] = 0
    world.put_pod(workload, {"phase": "Running", "containerStatuses": [crashing]})
    world.settle()
    assert "restarts: 12, last termination: OOMKilled" in world.ready()["message"]
    assert "spec.pod.resources.server" in world.ready()["message"]
    assert not is_true(world.get("LLMDeployment"), "Available")


def test_p13_a_resource_being_deleted_gets_nothing(world):
    world.serve()
    world.get("LLMDeployment")["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    world.delete(world.all("Deployment")[0])
    world.writes.clear()
    world.settle()
    assert [write for write in world.writes if write[:2] != ("status", "LLMEngine")] == []


def test_a_field_from_a_later_release_stalls_and_touches_nothing(world):
    world.serve()
    world.writes.clear()
    world.apply({"fromTheFuture": True})
    assert "spec.fromTheFuture" in world.ready()["message"]
    assert world.writes == [("status", "LLMDeployment", "chat")]


def make_one_pod_ready(world, workload):
    workload["status"] = {"replicas": workload["spec"]["replicas"], "readyReplicas": 1}
    world.put_pod(workload, {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    world.settle()


def test_a_first_revision_that_is_partly_up_survives_a_bad_edit(world):
    world.reach_build({"replicas": 3})
    world.finish_build()
    make_one_pod_ready(world, world.all("Deployment")[0])
    assert (world.status()["readyReplicas"], world.ready()["status"]) == (1, "False")
    world.apply({"replicas": 3, "model": {"uri": "hf://org/typo"}})
    assert is_true(world.get("LLMDeployment"), "Available")
    assert len(world.all("Deployment")) == 1


def test_one_ready_pod_of_the_new_revision_beats_none_of_the_old(world):
    world.serve({"replicas": 2})
    world.all("Deployment")[0]["status"]["readyReplicas"] = 0
    world.apply({"replicas": 2} | EDIT)
    new = world.all("Deployment")[1]
    make_one_pod_ready(world, new)
    assert world.routed_to() == new["metadata"]["name"]


def test_undoing_an_edit_returns_to_the_plan_in_service_though_the_fleet_has_changed(world):
    world.serve()
    (before,) = world.all("Deployment")
    world.platform = Platform.from_json(
        {"runtimeImages": [{"backend": "tensorrt", "image": "example.com/new:1"}]}
    )
    world.apply({"engine": {"maxBatchSize": 2}})
    world.apply({})
    assert (world.all("Deployment"), world.ready()["status"]) == ([before], "True")
    assert "served" not in world.status()


def test_a_container_that_fails_its_probe_is_not_given_the_time_of_a_drain(world):
    world.serve()
    for container in world.all("Deployment")[0]["spec"]["template"]["spec"]["containers"]:
        assert container["livenessProbe"]["terminationGracePeriodSeconds"] == 10
