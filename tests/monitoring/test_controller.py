"""The controller's metrics, fed by its real decisions."""

import copy
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry

from llm_operator.controller.decisions.snapshot import timestamp
from llm_operator.controller.metrics import gpu_usage
from llm_operator.controller.metrics.outcomes import Outcomes
from llm_operator.controller.metrics.state import StateCollector
from llm_operator.portable.report import Report
from tests.standins.nodes import H100
from tests.support.world import World

SLICE = "team", "serving", "nvidia.com/mig-3g.40gb", f"{H100}-MIG-3g.40gb"
ON_A_SLICE = {"gpu": {"migProfile": "3g.40gb"}}


def samples(registry, name):
    """One scrape. Those that are not 0, by their labels' values."""
    found = (sample for family in registry.collect() for sample in family.samples)
    return {tuple(each.labels.values()): each.value for each in found if each.name == name and each.value}


class Observed(World):
    def __init__(self):
        super().__init__()
        self.registry = CollectorRegistry()
        self.outcomes = Outcomes(self.registry)
        self.registry.register(StateCollector(self.all, lambda _: (), lambda: self.now))

    def _pass(self, resource):
        before, pods = copy.deepcopy(resource), dict(self.objects.get("Pod", {}))
        super()._pass(resource)
        if resource.get("status") != before.get("status"):
            self.outcomes.count(before, resource["status"], pods)

    def read(self, name):
        samples(self.registry, "")  # a new series shows 0 once
        return samples(self.registry, f"llm_operator_{name}")

    def held(self):
        return gpu_usage.by_tenant(gpu_usage.held(self.all("Pod"), lambda _: (), self.now), self.nodes)


@pytest.fixture
def world():
    return Observed()


def test_a_deployments_first_day_counts_each_thing_once(world):
    world.serve()
    world.apply({"replicas": 2})
    world.start_pods()
    world.wait(86400)
    assert world.read("plans_total") == {("planned", "Planned"): 1}
    assert world.read("builds_total") == {("fetch", "succeeded"): 1, ("build", "succeeded"): 1}
    assert world.read("rollouts_total") == {("BlueGreen", "completed"): 1}


def test_a_refusal_counts_once_for_each_edit(world):
    world.apply(ON_A_SLICE)
    world.finish_inspection("llama-3.1-70b")
    reason = world.ready()["reason"]
    world.wait(3600)
    assert world.read("plans_total") == {("refused", reason): 1}
    world.apply(ON_A_SLICE | {"engine": {"maxBatchSize": 1}})
    world.apply({})
    assert world.read("plans_total") == {("refused", reason): 2, ("planned", "Planned"): 1}


def test_a_jobs_own_words_become_no_label(world):
    world.apply({})
    world.fail_job("inspect", "MadeUp", retry=False)
    assert world.ready()["reason"] == "MadeUp"
    assert world.read("plans_total") == {}


def test_each_attempt_at_a_build_counts(world):
    world.reach_build()
    world.fail_job("build", "GpuUnavailable", retry=True)
    world.wait(2)
    world.wait(60)
    disrupted = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
    world.end_job("build", "", exit_code=137, status=disrupted)
    world.wait(60)
    world.finish_build()
    ends = {("build", result): 1 for result in ("failed", "interrupted", "succeeded")}
    assert world.read("builds_total") == ends | {("fetch", "succeeded"): 1}


def test_calibration_is_a_step_of_its_own(world):
    world.reach_build({"engine": {"quantization": {"format": "fp8"}}})
    world.end_job("quantize", Report(True, result={"sizeBytes": 1}))
    assert world.read("builds_total") == {("fetch", "succeeded"): 1, ("quantize", "succeeded"): 1}


def test_an_engine_that_is_found_in_the_store_is_no_build(world):
    world.apply({})
    world.finish_inspection()
    world.end_job("fetch", Report(True, result={"sizeBytes": 1}))
    assert world.read("builds_total") == {("fetch", "succeeded"): 1}


def test_a_builds_time_is_its_pods_however_late_the_controller_looks(world):
    world.reach_build()
    started, ended = timestamp(world.now), timestamp(world.now + timedelta(seconds=90))
    world.wait(1000)
    ((who, age),) = world.read("build_age_seconds").items()
    assert (who, age) == (("team", world.all("LLMEngine")[0]["metadata"]["name"], "build"), 1000)
    message = Report(True, result={"sizeBytes": 1}).encode().decode()
    ending = {
        "name": "build",
        "state": {"terminated": {"exitCode": 0, "message": message, "finishedAt": ended}},
    }
    world.end_job("build", "", status={"startTime": started, "containerStatuses": [ending]})
    assert world.read("build_seconds_sum") == {("build",): 90}
    assert world.read("build_age_seconds") == {}


def test_a_suspended_build_is_not_under_way(world):
    world.reach_build()
    world.apply({"suspend": True})
    assert not [
        each for family in world.registry.collect() for each in family.samples if "engine" in each.labels
    ]


def test_rollouts_count_by_how_they_end(world):
    def edit(queue):
        world.apply({"serving": {"maxQueue": queue}, "rollout": {"strategy": "Recreate"}})
        for pod in world.all("Pod", "server"):
            world.delete(pod)
        world.settle()

    world.serve()
    edit(1)
    edit(2)
    world.crash(world.all("Deployment")[-1], Report(False, "GpuOutOfMemory", "No room.", False))
    assert world.status()["rollout"]["rejection"]
    world.wait(600)
    edit(3)
    world.start_pods()
    ends = {("Recreate", result): 1 for result in ("superseded", "rolled_back", "completed")}
    assert world.read("rollouts_total") == ends | {("BlueGreen", "completed"): 1}


def test_a_restore_without_the_status_is_no_rollout(world):
    world.serve()
    del world.get("LLMDeployment")["status"]
    world.settle()
    assert world.status()["revision"]
    assert world.read("rollouts_total") == {("BlueGreen", "completed"): 1}


def test_a_deployments_series_follow_it_and_go_with_it(world):
    world.serve(ON_A_SLICE | {"replicas": 3})
    world.all("Deployment")[0]["status"]["readyReplicas"] = 2
    world.settle()
    assert world.read("deployment_phase") == {("team", "chat", world.status()["phase"]): 1}
    counts = [
        world.read(f"deployment_{name}")["team", "chat"] for name in ("replicas", "ready_replicas", "gpus")
    ]
    assert counts == [3, 2, 3]
    world.delete(world.get("LLMDeployment"))
    assert not [
        each for family in world.registry.collect() for each in family.samples if "namespace" in each.labels
    ]


@pytest.mark.parametrize("store", ["pvc://engines", "s3://engines/llm"])
def test_a_pod_holds_gpus_from_its_scheduling_to_its_end(world, store):
    world.reach_build(ON_A_SLICE | {"store": {"uri": store}})
    (job,) = world.all("Job", "build")
    world.leave_pending(job)
    assert world.held() == {}
    world.put_pod(job, {"phase": "Pending"})
    assert world.held() == {("team", "build", *SLICE[2:]): 1}
    world.finish_build()
    world.start_pods()
    world.all("Pod", "server")[0]["metadata"]["deletionTimestamp"] = timestamp(
        world.now + timedelta(seconds=30)
    )
    assert world.held() == {SLICE: 1}
    world.now += timedelta(seconds=31)
    assert world.held() == {}


def test_a_pod_counts_with_all_its_gpus_and_nothing_else(world):
    world.serve({"gpu": {"partition": "Whole", "tensorParallel": 4}})
    (pod,) = world.all("Pod", "server")
    pod["spec"]["nodeName"] = "node-2"
    pod["spec"]["containers"][1]["resources"]["limits"] |= {
        "nvidia.com/hostdev": "1",
        "nvidia.com/gpu": "1e3",
    }
    assert world.held() == {("team", "serving", "nvidia.com/gpu", H100): 4}


class Replica:
    """A meter with a clock of its own."""

    def __init__(self):
        self.now, self.registry = 0, CollectorRegistry()
        self.meter = gpu_usage.GpuMeter(self.registry, lambda: self.now)

    def tick(self, counts, *, leading, seconds=gpu_usage.TICK_SECONDS):
        self.now += seconds
        self.meter.tick(counts, leading=leading)

    def scrape(self):
        return [sample.value for family in self.registry.collect() for sample in family.samples]


def test_two_replicas_count_each_second_once_through_a_change_of_leader():
    replicas, scraped = (Replica(), Replica()), ([], [])
    for tick in range(100):
        for number, replica in enumerate(replicas):
            replica.tick({SLICE: 2}, leading=(tick >= 30) == number)
            if tick % 6 == 3:
                scraped[number].extend(replica.scrape())
    # As `increase` sees it.
    assert [each[-1] - each[0] for each in scraped] == [30 * 5 * 2, 70 * 5 * 2]


def test_a_leader_that_stood_still_does_not_count_its_successors_time():
    replica = Replica()
    replica.tick({SLICE: 1}, leading=True, seconds=3600)
    assert replica.scrape() + replica.scrape() == [0, gpu_usage.LONGEST_TICK_SECONDS]


def test_a_prometheus_that_comes_late_sees_no_leap():
    replica = Replica()
    for _ in range(100):
        replica.tick({SLICE: 1}, leading=True)
    assert replica.scrape() == [500]


def test_a_tenant_without_gpus_loses_its_series_after_the_last_scrapes():
    replica = Replica()
    replica.tick({SLICE: 1}, leading=True)
    replica.tick({}, leading=True, seconds=gpu_usage.FORGET_SECONDS)
    assert replica.scrape() == [5]
    replica.tick({}, leading=True)
    assert replica.scrape() == []
