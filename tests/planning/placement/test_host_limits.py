"""Scratch volumes and memory quotas."""

import pytest

from llm_operator.api.plan import Plan
from llm_operator.api.quantities import to_mib
from llm_operator.hardware.nodes import read_node
from llm_operator.planning.fleet.quotas import read_quota_limits
from llm_operator.planning.placement.options import describe_plan
from llm_operator.planning.planner import make_plan
from llm_operator.planning.spec_edits import context_digest
from tests.support.deployments import request_for
from tests.support.fleets import whole
from tests.support.world import World


def plan(edits, hard=None, model="llama-3.1-8b"):
    quota = {"metadata": {"name": "ram"}, "spec": {"hard": hard}, "status": {"used": hard}}
    quota_limits = read_quota_limits([quota], {})
    return make_plan(request_for(edits, model, [whole("a")], quota_limits=quota_limits))


def scratch(size):
    return {"build.scratch": {"storageClassName": "fast", "size": size}}


@pytest.mark.parametrize("backend", ["tensorrt", "cpu"])
def test_a_scratch_volume_must_hold_the_build(backend):
    edits = {"backend": backend}
    needed = plan(edits).host.scratch_mib
    assert plan(edits | scratch(f"{needed}Mi")) == plan(edits)
    refusal = plan(edits | scratch("1Gi"))
    assert refusal.reason == "HostTooSmall"
    assert f"needs {needed:,} MiB of disk to build, and spec.build.scratch.size is 1Gi" in refusal.message


def test_a_new_scratch_size_is_checked_again():
    small, large = (request_for(scratch(size), "llama-3.1-8b", []).spec for size in ("1Gi", "1Ti"))
    assert context_digest(small, None) != context_digest(large, None)


@pytest.mark.parametrize("key", ["memory", "requests.memory", "limits.memory"])
@pytest.mark.parametrize(
    ("edits", "kind", "task"),
    [
        ({}, "Job", "build"),
        ({"build": {"resources": {"requests": {"memory": "200Gi"}}}}, "Job", "build"),
        # A default batch would shrink to fit the quota.
        (
            {"build": {"resources": {"limits": {"memory": "4Gi"}}}, "engine": {"maxBatchSize": 256}},
            "Deployment",
            "serve",
        ),
    ],
)
def test_a_memory_quota_must_admit_the_pods_as_they_are_made(key, edits, kind, task):
    world, part = World(), "limits" if key == "limits.memory" else "requests"
    world.nodes = {"a": read_node(whole("a"))}
    world.reach_build(edits) if kind == "Job" else world.serve(edits)
    (made,) = world.all("Job", "build") if kind == "Job" else world.all(kind)
    containers = made["spec"]["template"]["spec"]["containers"]
    asked = sum(to_mib(each["resources"][part]["memory"]) for each in containers)
    assert isinstance(plan(edits, {key: f"{asked}Mi"}), Plan)
    refusal = plan(edits | {"gpu.tensorParallel": 1, "gpu.pipelineParallel": 1}, {key: f"{asked - 1}Mi"})
    assert refusal.reason == "QuotaExceeded"
    numbers = f"{asked:,} MiB of {part}.memory to {task}, and ResourceQuota ram allows {asked - 1:,} MiB"
    assert numbers in refusal.message


@pytest.mark.parametrize(
    ("edits", "task"), [({"backend": "cpu"}, "build"), ({"engine.quantization.format": "fp8"}, "calibrate")]
)
def test_a_memory_quota_also_binds_the_cpu_backend_and_calibration(edits, task):
    assert f"requests.memory to {task}" in plan(edits, {"requests.memory": "8Gi"}, "llama-3.1-70b").message


def test_a_plan_without_gpus_says_so():
    assert describe_plan(plan({"backend": "cpu"})) == "the cpu backend, with no GPU."
