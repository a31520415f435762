"""Retention, eviction, repair and restore."""

import json

import pytest

from llm_operator.api.settings import Platform
from llm_operator.portable.report import Report
from tests.standins import nodes
from tests.support.deployments import container_of, variables_of

KEPT = {"store": {"retentionSeconds": 100}}
OTHER = {"engine": {"maxBatchSize": 2}}
DAMAGE = Report(False, "StoreEntryDamaged", "rank0.engine has the wrong checksum.", retry=True)


def eviction(world):
    (job,) = world.all("Job", "evict")
    task = json.loads(variables_of(container_of(job, "evict"))["LLM_JOB_TASK"])
    return [[entry.partition("/")[0] for entry in task[part]] for part in ("remove", "keep")]


def move_on(world, spec=OTHER):
    world.apply(KEPT | spec)
    world.finish_fetch()
    world.finish_build()
    world.start_pods()


def test_an_unused_engine_goes_after_the_retention_time_and_shared_weights_stay(world):
    world.serve(KEPT)
    move_on(world)
    world.wait(99)
    assert [engine["status"]["phase"] for engine in world.all("LLMEngine")] == ["Unused", "Ready"]
    world.wait(1)
    assert eviction(world) == [["engines"], ["engines", "weights"]]
    world.end_job("evict", Report(True))
    assert (len(world.all("LLMEngine")), world.ready()["status"]) == (1, "True")


def test_the_last_engine_takes_its_weights_along_by_its_last_users_time(world):
    world.serve(KEPT)
    world.delete(world.get("LLMDeployment"))
    world.settle()
    world.wait(100)
    assert eviction(world) == [["engines", "weights"], []]


def test_the_default_retention_is_the_charts(world):
    world.platform = Platform.from_json({"store": {"retentionSeconds": 7}})
    world.serve()
    world.delete(world.get("LLMDeployment"))
    world.settle()
    world.wait(7)
    assert len(world.all("Job", "evict")) == 1


def test_an_engine_stays_while_a_revision_or_a_draining_pod_needs_it(world):
    world.serve(KEPT)
    world.apply(KEPT | OTHER)
    world.wait(1000)
    draining = world.all("Pod", "server")[0]
    draining["metadata"] |= {"ownerReferences": [], "deletionTimestamp": "2031-01-01T00:00:00Z", "name": "d"}
    world.put(draining)
    move_on(world)
    world.wait(1000)
    assert world.jobs_made("evict") == []


def test_an_abandoned_build_stops_at_once_and_its_weights_go_later(world):
    world.reach_build(KEPT)
    world.delete(world.get("LLMDeployment"))
    world.settle()
    assert world.all("Job", "build") == []
    world.wait(100)
    assert eviction(world)[0] == ["engines", "weights"]


def test_a_revision_whose_llmengine_was_deleted_keeps_its_files(world):
    world.serve(KEPT)
    world.apply(KEPT | OTHER)
    world.finish_fetch()
    # An earlier release's status has nothing to restore it from.
    del world.status()["dependencies"]
    world.delete(world.all("LLMEngine")[0])
    world.apply(KEPT | {"gpu": {"tensorParallel": 3}})
    world.wait(100)
    assert eviction(world)[1] == ["engines"]


def test_going_back_to_an_earlier_spec_reuses_its_engine_though_the_fleet_has_changed(world):
    del world.nodes["node-1"]
    world.serve(KEPT)
    first = world.status()["engine"]
    move_on(world)
    world.add_node("node-1", *nodes.mig_node())
    world.wait(99)
    world.apply(KEPT)
    world.start_pods()
    assert (world.status()["engine"], len(world.jobs_made("build"))) == (first, 2)


@pytest.fixture
def evicting(world):
    world.serve(KEPT)
    world.delete(world.get("LLMDeployment"))
    world.settle()
    world.wait(100)
    return world.all("Job", "evict")[0]


@pytest.mark.parametrize("spec", [{}, OTHER], ids=["the same engine", "the same weights"])
def test_a_new_user_waits_for_an_eviction_and_then_fetches(world, evicting, spec):
    world.put_pod(evicting, {"phase": "Running"})
    world.apply(spec)
    world.finish_inspection()
    assert (world.ready()["reason"], world.sizes(), len(world.jobs_made("fetch"))) == (
        "WaitingForEviction",
        [],
        1,
    )
    world.end_job("evict", Report(True))
    assert (world.ready()["reason"], len(world.jobs_made("fetch")), len(world.all("LLMEngine"))) == (
        "Fetching",
        2,
        1,
    )


def test_an_eviction_that_cannot_start_gives_way(world, evicting):
    world.leave_pending(evicting)
    world.apply(OTHER)
    world.finish_inspection()
    assert world.ready()["reason"] == "Fetching"
    assert eviction(world) == [["engines"], ["engines", "weights"]]


def test_a_damaged_engine_is_rebuilt_on_the_gpu_of_the_pod_that_found_it(world):
    world.serve({"replicas": 3})
    world.wait(10)
    world.crash(world.all("Deployment")[0], DAMAGE)
    assert (world.sizes(), world.ready()["reason"]) == ([2], "Fetching")
    world.finish_fetch()
    world.finish_build()
    assert (world.sizes(), len(world.jobs_made("build"))) == ([3], 2)
    world.wait(60)  # the pod's report is older than the new engine
    assert len(world.jobs_made("fetch")) == 2


def test_the_engine_in_service_is_repaired_though_the_spec_has_moved_on(world):
    world.serve()
    world.apply({"model": {"uri": "hf://org/typo"}})
    world.wait(10)
    world.crash(world.all("Deployment")[0], DAMAGE)
    world.finish_fetch()
    world.finish_build()
    assert (world.sizes(), len(world.jobs_made("build"))) == ([1], 2)


def test_a_build_that_misses_its_weights_has_them_fetched_again_but_not_for_ever(world):
    world.reach_build()
    for _ in range(2):
        world.fail_job("build", "StoreEntryMissing", retry=True)
        world.finish_fetch()
        world.wait(300)
    world.fail_job("build", "StoreEntryMissing", retry=True)
    assert (len(world.jobs_made("fetch")), len(world.jobs_made("build")), world.status()["phase"]) == (
        3,
        3,
        "Stalled",
    )


@pytest.mark.parametrize("order", [1, -1], ids=["deployment first", "engine first"])
def test_a_restore_without_statuses_keeps_the_pin_and_the_plan(world, order):
    del world.nodes["node-1"]
    world.serve()
    (engine,), revision = world.all("LLMEngine"), world.routed_to()
    backup = [
        {key: item[key] for key in item if key != "status"} for item in (world.get("LLMDeployment"), engine)
    ]
    for item in backup:
        world.delete(item)
    world.add_node("node-1", *nodes.mig_node())
    for item in backup[::order]:
        world.put(item)
        world.settle()
    world.end_job("fetch", Report(True, result={"sizeBytes": 1}))
    world.start_pods()
    assert (world.routed_to(), world.ready()["status"], len(world.jobs_made("build"))) == (
        revision,
        "True",
        1,
    )


def test_a_short_retention_does_not_shorten_a_neighbours(world):
    world.serve()
    world.apply(KEPT, "dev")
    world.finish_inspection()
    assert world.all("LLMEngine")[0]["status"]["retentionSeconds"] == 7 * 86400


def test_an_eviction_whose_account_is_gone_is_made_again_with_the_charts(world):
    world.serve(KEPT | {"serviceAccountName": "gone"})
    world.delete(world.get("LLMDeployment"))
    world.settle()
    world.wait(100)
    job = {"uid": world.all("Job", "evict")[0]["metadata"]["uid"]}
    world.put({"kind": "Event", "metadata": {"name": "e"}, "involvedObject": job, "message": "no account"})
    world.wait(15)
    (job,) = world.all("Job", "evict")
    assert "serviceAccountName" not in job["spec"]["template"]["spec"]


def test_a_pod_that_keeps_missing_a_sound_engine_has_it_checked_ever_less_often(world):
    world.serve()
    for _ in range(2):
        world.wait(10)
        world.crash(world.all("Deployment")[0], DAMAGE)
        world.end_job("fetch", Report(True, result={"sizeBytes": 1}))
    assert (len(world.jobs_made("fetch")), world.ready()["reason"]) == (2, "StoreEntryDamaged")


def test_a_moment_of_unreadiness_during_a_rebuild_costs_no_sound_pod(world):
    world.serve({"replicas": 3})
    world.wait(10)
    world.crash(world.all("Deployment")[0], DAMAGE)
    world.all("Deployment")[0]["status"]["readyReplicas"] = 0
    world.settle()
    assert world.sizes() == [2]


@pytest.mark.parametrize(
    ("model", "annotations", "inspections"),
    [
        ({"revision": "a" * 40}, {}, 1),
        ({}, {}, 2),
        ({"revision": "a" * 7}, {}, 2),
        ({"revision": "a" * 40, "uri": "hf://org/other"}, {}, 2),
        ({"revision": "a" * 40}, {"llmoperator.dev/replan": "1"}, 2),
    ],
    ids=["commit", "branch", "may be a branch", "another model", "replanned"],
)
def test_only_a_commit_with_a_built_engine_is_not_inspected_again(world, model, annotations, inspections):
    world.serve({"model": {"uri": "hf://org/model"}})
    world.apply({"model": {"uri": "hf://org/model"} | model}, "second", annotations)
    assert len(world.jobs_made("inspect")) == inspections
    assert (world.status("second").get("model") == world.status()["model"]) == (inspections == 1)


def test_a_commit_is_inspected_again_if_its_calibration_file_may_have_changed(world):
    quantization = {"format": "fp8", "calibration": {"uri": "pvc://data/samples.jsonl"}}
    spec = {
        "model": {"uri": "hf://org/model", "revision": "a" * 40},
        "engine": {"quantization": quantization},
    }
    world.apply(spec)
    world.finish_inspection(calibration="c" * 64)
    world.finish_fetch()
    world.end_job("quantize", Report(True, result={"sizeBytes": 1}))
    world.finish_build()
    assert world.all("LLMEngine")[0]["status"]["sizeBytes"]
    world.apply(spec, "second")
    assert world.ready("second")["reason"] == "Inspecting"


def test_only_an_inspection_counts_before_the_kubelet_has_ended_its_pod(world):
    world.apply({})
    world.finish_inspection(status={"phase": "Running"})
    world.finish_fetch()
    world.end_job("build", Report(True, result={"sizeBytes": 1}), status={"phase": "Running"})
    assert world.ready()["reason"] == "Building"
