"""Models that are larger than one node."""

import pytest

from llm_operator.planning.fleet.quotas import QuotaLimit
from llm_operator.planning.planner import make_plan
from tests.support.deployments import request_for
from tests.support.fleets import L4, changed, pool, whole

HUGE = "llama-3.1-405b"


def h100s(count, **rest):
    return [whole(f"n{number}", group=8, **rest) for number in range(count)]


def plan(nodes, edits=None, model=HUGE, **rest):
    return make_plan(request_for(edits, model, nodes, **rest))


def split(found):
    gpu = found.gpu
    return gpu.nodes, gpu.count, gpu.tensor_parallel, gpu.pipeline_parallel


@pytest.mark.parametrize("nodes", [2, 16])
def test_llama_405b_takes_two_nodes_of_eight_h100s(nodes):
    found = plan(h100s(nodes))
    assert split(found) == (2, 8, 8, 2)
    assert (found.backend, found.engine.dtype, found.gpu.nvlink) == ("tensorrt", "bfloat16", "Guaranteed")
    assert found.host.server_memory_mib == 8 * (found.memory.weights_mib + 4096)
    assert found.host.build_memory_mib < 2**20
    assert found.estimate is None


def test_a_pool_has_enough_nodes():
    found = plan([], platform={"gpuPools": [pool(count=8, nvlinkGroup=8)]})
    assert (split(found), found.gpu.pool) == ((2, 8, 8, 2), "h100")


def test_one_node_is_preferred_at_any_price_and_on_any_backend():
    small = [whole(f"l{number}", L4, 1) for number in range(10)]
    assert plan(small, model="llama-3.1-70b").gpu.nodes == 10
    assert plan([*small, *h100s(1)], model="llama-3.1-70b").gpu.nodes == 1
    tight = plan([whole(name, count=2, group=2) for name in "ab"], model="llama-3.1-70b")
    assert (tight.backend, tight.gpu.nodes) == ("pytorch", 1)


@pytest.mark.parametrize(("tensor", "stages", "expected"), [(8, 2, (2, 8)), (4, 4, (2, 8)), (4, 2, (1, 8))])
def test_the_specs_split_takes_as_few_nodes_as_it_can(tensor, stages, expected):
    edits = {"gpu.tensorParallel": tensor, "gpu.pipelineParallel": stages}
    assert split(plan(h100s(4), edits, "llama-3.1-8b")) == (*expected, tensor, stages)


@pytest.mark.parametrize(
    ("nodes", "edits", "rest", "reason", "words"),
    [
        (
            h100s(2),
            {},
            {"has_leader_worker_set": False},
            "LeaderWorkerSetMissing",
            "2 nodes of 8 x NVIDIA-H100-80GB-HBM3 (TP 8, PP 2",
        ),
        (h100s(2), {}, {"has_leader_worker_set": False}, "LeaderWorkerSetMissing", "Install LeaderWorkerSet"),
        (h100s(2), {}, {"single_node": True}, "StoreUnusable", "ReadWriteMany"),
        (
            h100s(1),
            {},
            {"has_leader_worker_set": False},
            "ModelTooLarge",
            "needs 2 such nodes, and the cluster has 1",
        ),
        (h100s(2), {"gpu.tensorParallel": 8, "gpu.pipelineParallel": 3}, {}, "TooFewNodes", "needs 3"),
        (h100s(2), {"backend": "pytorch"}, {}, "ModelTooLarge", "It would run on"),
        (h100s(2), {"objective.tpotMs": 90}, {}, "ObjectiveUnmet", "across nodes"),
        (h100s(2, memory="512Gi"), {"backend": "tensorrt"}, {}, "HostTooSmall", "spec.build.resources"),
        ([*h100s(1), whole("small", group=8, memory="256Gi")], {}, {}, "HostTooSmall", "262,144"),
        ([*h100s(1), whole("old", group=8, driver=560)], {}, {}, "DriverTooOld", "560"),
        (
            [*h100s(1), changed(h100s(2)[1], resources={"gpu": 7})],
            {},
            {},
            "ModelTooLarge",
            "the cluster has 1",
        ),
        (
            h100s(2),
            {},
            {"quota_limits": [QuotaLimit("nvidia.com/gpu", "gpus", 15, 15)]},
            "QuotaExceeded",
            "needs 16",
        ),
    ],
)
def test_a_group_is_refused_with_what_it_lacks(nodes, edits, rest, reason, words):
    found = plan(nodes, edits, **rest)
    assert found.reason == reason
    assert words in found.message


def test_a_node_needs_disk_for_the_kernels():
    (node,) = h100s(1)
    node["status"]["allocatable"]["ephemeral-storage"] = "3Gi"
    assert "needs 4,096 MiB of disk to serve" in plan([node], {"backend": "vllm"}, "llama-3.1-8b").message
    assert plan([node], {"backend": "vllm", "pod.scratch": {"storageClassName": "fast"}}, "llama-3.1-8b").gpu


def test_with_a_bucket_as_store_a_server_needs_disk_or_a_scratch_pvc():
    (node,) = h100s(1)
    node["status"]["allocatable"]["ephemeral-storage"] = "10Gi"
    edits = {"backend": "vllm", "store.uri": "s3://engines/llm"}
    assert "spec.pod.scratch" in plan([node], edits, "llama-3.1-8b").message
    assert plan([node], edits | {"pod.scratch": {"storageClassName": "fast"}}, "llama-3.1-8b").gpu
    assert plan([node], {"backend": "vllm"}, "llama-3.1-8b").gpu
