"""A writer that outlives its successor's start would leave its partial files in the store."""

import pytest

from llm_operator.controller.decisions.earlier_writers import OVERDUE_SECONDS
from llm_operator.controller.decisions.snapshot import timestamp


def lose_job(world, step, phase="Running", *, is_marked=True):
    """The Job is deleted, and its pod is yet to stop. Returns the pod."""
    if step == "fetch":
        world.apply({})
        world.finish_inspection()
    else:
        world.reach_build()
    (job,) = world.all("Job", step)
    world.put_pod(job, {"phase": phase})
    (pod,) = world.all("Pod", step)
    if is_marked:
        pod["metadata"]["deletionTimestamp"] = timestamp(world.now)
    del world.objects["Job"][job["metadata"]["name"]]
    world.settle()
    return pod


@pytest.mark.parametrize("is_marked", [True, False])
@pytest.mark.parametrize("step", ["fetch", "build"])
def test_a_job_is_made_again_only_once_the_last_ones_pod_has_stopped(world, step, is_marked):
    pod = lose_job(world, step, is_marked=is_marked)
    assert world.all("Job", step) == []
    assert f"once pod {pod['metadata']['name']} of an earlier attempt" in world.ready()["message"]
    pod["status"]["phase"] = "Failed"
    world.settle()
    assert len(world.all("Job", step)) == 1


def test_a_pod_on_a_lost_node_holds_it_up_for_a_limited_time(world):
    lose_job(world, "build")
    world.wait(OVERDUE_SECONDS - 1)
    assert world.all("Job", "build") == []
    world.wait(1)
    assert len(world.all("Job", "build")) == 1


def test_a_pod_that_never_started_holds_up_nothing(world):
    lose_job(world, "build", "Pending")
    assert len(world.all("Job", "build")) == 1


def test_another_engines_build_does_not_wait(world):
    lose_job(world, "build")
    world.apply({"engine": {"maxBatchSize": 2}})
    world.finish_fetch()
    assert len(world.all("Job", "build")) == 1


@pytest.mark.parametrize(("model", "jobs"), [("hf://org/model", 0), ("hf://org/other", 1)])
def test_another_engines_fetch_waits_if_it_writes_the_same_weights(world, model, jobs):
    pod = lose_job(world, "fetch")
    world.apply({"model": {"uri": model}, "engine": {"maxBatchSize": 2}})
    if world.all("Job", "inspect"):
        world.finish_inspection(content="b" * 40)
    assert len(world.all("Job", "fetch")) == jobs
    pod["status"]["phase"] = "Failed"
    world.settle()
    assert len(world.all("Job", "fetch")) == 1


def test_of_two_engines_that_waited_for_a_pod_one_fetches(world):
    pod = lose_job(world, "fetch")
    world.apply({"engine": {"maxBatchSize": 2}}, "other")
    world.finish_inspection()
    assert world.all("Job", "fetch") == []
    pod["status"]["phase"] = "Failed"
    world.settle()
    assert len(world.all("Job", "fetch")) == 1


def test_the_wait_does_not_hide_a_lasting_failure(world):
    world.apply({})
    world.finish_inspection()
    world.fail_job("fetch", "ModelGated", retry=False)
    world.wait(6)
    (job,) = world.all("Job", "fetch")
    world.put_pod(job, {"phase": "Running"})
    del world.objects["Job"][job["metadata"]["name"]]
    world.settle()
    assert world.all("Job", "fetch") == []
    assert (world.status()["phase"], world.ready()["reason"]) == ("Stalled", "ModelGated")
