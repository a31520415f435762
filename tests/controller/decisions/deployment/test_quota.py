import pytest

from llm_operator.api.schema import API_VERSION
from llm_operator.portable.report import Report
from tests.support.deployments import pod_of

SLICE, WHOLE = "requests.nvidia.com/mig-3g.40gb", "requests.nvidia.com/gpu"


def set_quota(world, hard, used=None):
    quota = {"kind": "ResourceQuota", "metadata": {"name": "gpus"}, "spec": {"hard": hard}}
    world.put(quota | {"status": {"hard": hard, "used": used or {}}})
    world.settle()


def test_a_plan_takes_the_resource_that_the_quota_leaves(world):
    set_quota(world, {SLICE: "1", WHOLE: "1"}, {SLICE: "1"})
    world.reach_build()
    assert world.status()["plan"]["gpu"]["resource"] == "nvidia.com/gpu"


def test_a_refusal_for_quota_clears_when_the_quota_is_raised(world):
    set_quota(world, {SLICE: "0", WHOLE: "0"})
    world.apply({})
    world.finish_inspection()
    assert (world.ready()["reason"], world.all("LLMEngine")) == ("QuotaExceeded", [])
    set_quota(world, {SLICE: "1", WHOLE: "0"})
    assert world.status()["phase"] == "Fetching"


def test_a_deployments_own_pods_do_not_count_against_its_next_plan(world):
    world.serve()
    set_quota(world, {SLICE: "1", WHOLE: "0"}, {SLICE: "1"})
    world.apply({"engine": {"maxSeqLen": 4096}})
    assert (world.status()["plan"]["engine"]["maxSeqLen"], world.status()["phase"]) == (4096, "Fetching")


def test_a_queued_build_keeps_its_labels_and_its_suspension_for_as_long_as_it_takes(world):
    queue = {"kueue.x-k8s.io/queue-name": "builds"}
    world.reach_build({"build": {"labels": queue, "timeoutSeconds": 60}, "gpu": {"fallbackSeconds": 60}})
    (job,) = world.all("Job", "build")
    assert queue.items() <= job["metadata"]["labels"].items()
    assert not {"suspend", "activeDeadlineSeconds"} & job["spec"].keys()

    job["spec"]["suspend"] = True
    world.wait(86400)
    assert (world.ready()["reason"], world.all("Job", "build"), job["spec"]["suspend"]) == (
        "Queued",
        [job],
        True,
    )


def test_a_build_that_a_neighbour_took_the_quota_from_falls_back(world):
    world.reach_build()
    set_quota(world, {SLICE: "1", WHOLE: "8"}, {SLICE: "1"})
    job = {"uid": world.all("Job", "build")[0]["metadata"]["uid"]}
    message = f"exceeded quota: gpus, requested: {SLICE}=1"
    world.put({"kind": "Event", "metadata": {"name": "e"}, "involvedObject": job, "message": message})
    world.wait(1799)
    assert world.ready()["reason"] == "QuotaExceeded"
    world.wait(1)
    assert world.status()["plan"]["gpu"]["resource"] == "nvidia.com/gpu"


def test_pods_that_the_autoscaler_cannot_get_show_while_the_others_serve(world):
    world.serve({"autoscaling": {"maxReplicas": 4}})
    refusal = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: gpus"}
    world.all("Deployment")[0]["status"]["conditions"] = [refusal]
    world.settle()
    assert (world.ready()["status"], "exceeded quota: gpus" in world.ready()["message"]) == ("True", True)


def test_a_fetch_in_another_deployments_queue_is_not_waited_for(world):
    world.apply({})
    world.finish_inspection()
    world.all("Job", "fetch")[0]["spec"]["suspend"] = True
    world.apply({"engine": {"maxSeqLen": 2048}}, "other")
    world.finish_inspection()
    assert len(world.jobs_made("fetch")) == 2


def cpu_limits(workload):
    return [each["resources"]["limits"].get("cpu") for each in pod_of(workload)["containers"]]


def test_a_quota_on_cpu_limits_gives_builds_and_servers_limits(world):
    set_quota(world, {"limits.cpu": "64"})
    world.reach_build()
    assert cpu_limits(world.all("Job", "build")[0]) == ["8"]
    world.finish_build()
    assert all(cpu_limits(world.all("Deployment")[0]))


def test_a_later_quota_on_cpu_limits_restarts_nothing_until_it_refuses_a_pod(world):
    world.serve()
    set_quota(world, {"limits.cpu": "64"})
    (serving,) = world.all("Deployment")
    message = "failed quota: gpus: must specify limits.cpu for: frontend,server"
    serving["status"]["conditions"] = [{"type": "ReplicaFailure", "status": "True", "message": message}]
    world.settle()
    assert [all(cpu_limits(each)) for each in world.all("Deployment")] == [False, True]


def test_a_container_that_prints_a_quotas_refusal_changes_no_plan(world):
    world.serve()
    set_quota(world, {"limits.cpu": "64"})
    (serving,) = world.all("Deployment")
    world.crash(serving, Report(False, "ProgramFailed", "must specify limits.cpu", retry=True))
    assert "must specify limits.cpu" in world.ready()["message"]
    assert [any(cpu_limits(each)) for each in world.all("Deployment")] == [False]


def test_a_build_that_a_later_quota_refuses_is_made_again_with_a_limit(world):
    world.reach_build()
    set_quota(world, {"limits.cpu": "64"})
    job = {"uid": world.all("Job", "build")[0]["metadata"]["uid"]}
    message = "failed quota: gpus: must specify limits.cpu for: build"
    world.put({"kind": "Event", "metadata": {"name": "e"}, "involvedObject": job, "message": message})
    world.settle()
    assert [cpu_limits(each) for each in world.all("Job", "build")] == [["8"]]


@pytest.mark.parametrize(
    ("resources", "limit"),
    [({}, "1"), ({"requests": {"cpu": 2}}, "2"), ({"limits": {"cpu": "500m"}}, "500m")],
)
def test_a_batchs_workers_always_have_a_cpu_limit(world, resources, limit):
    world.serve()
    files = {"input": {"uri": "s3://team/in.jsonl"}, "output": {"uri": "s3://team/out"}}
    spec = {"deployment": "chat", "pod": {"resources": resources}} | files
    world.put({"apiVersion": API_VERSION, "kind": "LLMBatchJob", "metadata": {"name": "b"}, "spec": spec})
    world.settle()
    assert cpu_limits(world.all("Job", "batch")[0]) == [limit]
