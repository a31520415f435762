"""Plans on slices, shares, pools, priced products and drivers."""

import pytest

from llm_operator.api.facts import InspectedModel
from llm_operator.api.sources import Source
from llm_operator.planning.planner import make_plan
from llm_operator.planning.store_keys import engine_key
from tests.support.deployments import node, request_for
from tests.support.fleets import (
    A100,
    H100,
    L40S,
    changed,
    mig_mixed,
    mig_single,
    nvidia,
    pool,
    shared,
    tainted,
    vgpu,
    whole,
)

SHARED = {"gpu.partition": "Shared"}
FP8 = {"engine.quantization.format": "fp8"}
TOLERATION = {"key": "sku", "value": "gpu"}
H100_POOL = {"gpuPools": [pool(count=8, nvlinkGroup=8, tolerations=[TOLERATION])]}
IMAGES = {
    "runtimeImages": [
        {"backend": "tensorrt", "image": "example.com/new:1", "minDriver": 580},
        {"backend": "tensorrt", "image": "example.com/old:1", "minDriver": 535},
    ]
}


def plan(nodes, edits=None, model="llama-3.1-8b", **rest):
    return make_plan(request_for(edits, model, nodes, **rest))


@pytest.mark.parametrize(
    ("model", "profile"),
    [("llama-3.2-1b", "1g.10gb"), ("phi-3-mini", "2g.20gb"), ("llama-3.1-8b", "3g.40gb")],
)
def test_a_model_gets_the_smallest_slice_that_holds_it(model, profile):
    assert plan([whole("a"), mig_mixed("b")], model=model).gpu.resource == f"nvidia.com/mig-{profile}"


def test_under_the_strategy_single_the_product_label_tells_a_slice_from_a_gpu():
    nodes = [whole("a"), mig_single("b")]
    sliced, uncut = plan(nodes).gpu, plan(nodes, {"gpu.partition": "Whole"}).gpu
    assert sliced.resource == uncut.resource == "nvidia.com/gpu"
    assert sliced.node_selector == {"nvidia.com/gpu.product": f"{H100}-MIG-3g.40gb"}
    assert uncut.node_selector == {"nvidia.com/gpu.product": H100}


def test_products_may_be_spelled_as_the_label_spells_them():
    nodes = [whole("a"), mig_single("b"), mig_single("c", "2g.20gb"), shared(whole("d", A100), 2)]
    assert plan(nodes, {"gpu.products": [f"{H100}-MIG-3g.40gb"]}, "llama-3.2-1b").gpu.mig_profile == "3g.40gb"
    assert plan(nodes, SHARED | {"gpu.products": [f"{A100}-SHARED"]}).gpu.product == A100
    assert plan([whole("a", A100)], {"gpu.products": ["A100-SXM4-80GB"]}).gpu.product == A100


def test_the_order_of_products_beats_the_price():
    nodes = [whole("a"), whole("b", L40S)]
    assert plan(nodes).gpu.product == L40S
    assert plan(nodes, {"gpu.products": [H100, L40S]}).gpu.product == H100


def test_a_virtual_gpu_has_only_its_labels_memory():
    assert plan([vgpu("a", 40)]).memory.available_mib == 40 * 1024
    assert "has 4,096 MiB" in plan([vgpu("a", 4, count=8)]).message


def test_on_gke_a_pod_for_whole_gpus_avoids_nodes_that_partition_or_share_them():
    gpu = plan([node("a", {"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}, nvidia({"gpu": 8}))]).gpu
    assert {(each.key, each.operator) for each in gpu.node_requirements} == {
        ("cloud.google.com/gke-gpu-partition-size", "DoesNotExist"),
        ("cloud.google.com/gke-gpu-sharing-strategy", "DoesNotExist"),
    }


def test_tolerations_and_the_node_selector_decide_which_nodes_count():
    nodes = [whole("a", labels={"zone": "east"}), tainted(whole("b", L40S), "sku", "gpu")]
    assert plan(nodes).gpu.product == H100
    assert plan(nodes, {"pod.tolerations": [TOLERATION]}).gpu.product == L40S
    assert (
        plan(nodes, {"pod.tolerations": [TOLERATION], "pod.nodeSelector": {"zone": "east"}}).gpu.product
        == H100
    )
    assert (
        plan(nodes, {"pod.tolerations": [TOLERATION], "build.nodeSelector": {"zone": "east"}}).gpu.product
        == H100
    )


def test_a_share_is_never_taken_unasked():
    refusal = plan([shared(whole("a"), 2)])
    assert refusal.reason == "NoGpu"
    assert (
        "a offers time-sliced shares, which are taken only with spec.gpu.partition: Shared" in refusal.message
    )


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("strategy", ["time-slicing", "mps"])
def test_the_kv_cache_is_capped_to_the_share(strategy, renamed):
    found = plan([shared(whole("a"), 2, strategy, renamed=renamed)], SHARED)
    # Keys and values, of 32 layers with 8 heads of 128, in 2 bytes.
    cache_mib = found.kv_cache_tokens * (2 * 32 * 8 * 128 * 2) / 2**20
    assert 0.9 * 81559 / 2 < found.memory.weights_mib + found.memory.runtime_mib + cache_mib <= 81559 / 2
    assert found.gpu.resource == ("nvidia.com/gpu.shared" if renamed else "nvidia.com/gpu")


def test_a_gpu_of_ones_own_needs_no_cap():
    assert plan([whole("a")]).kv_cache_tokens is plan([mig_single("a")]).kv_cache_tokens is None


def test_a_model_must_fit_its_share_and_not_just_the_gpu():
    refusal = plan([shared(whole("a"), 8)], SHARED)
    assert (refusal.reason, "has 10,194 MiB" in refusal.message) == ("ModelTooLarge", True)


def test_a_cache_that_cannot_be_capped_gets_no_share_and_the_advice_works():
    nodes = [shared(whole("a"), 2)]
    assert (
        "maxSeqLen to its window of 4096"
        in plan(nodes, SHARED | {"backend": "tensorrt"}, "gemma-2-9b").message
    )
    assert plan(nodes, SHARED, "gemma-2-9b").backend == "vllm"
    assert plan(nodes, SHARED | {"engine.maxSeqLen": 4096}, "gemma-2-9b").kv_cache_tokens >= 4096


def test_pods_for_a_pool_require_only_its_selector():
    found = plan([], FP8, "llama-3.1-70b", platform=H100_POOL)
    for gpus in (found.gpu, found.calibration):
        assert (gpus.pool, gpus.node_selector, gpus.node_requirements) == ("h100", {"pool": "h100"}, [])
        assert [each.to_json() for each in gpus.tolerations] == [TOLERATION]


@pytest.mark.parametrize(
    "arrived",
    [
        node("a", {"pool": "h100"}, {}),
        node("a", {"pool": "h100", "node.kubernetes.io/instance-type": "p5.48xlarge"}, nvidia({"gpu": 8})),
        whole("a", labels={"pool": "h100"}),
        whole("a", group=8, labels={"pool": "h100"}),
        tainted(whole("a", group=8, labels={"pool": "h100"}), "sku", "gpu"),
    ],
    ids=["booting", "before GFD", "before the agent", "complete", "tainted"],
)
def test_70b_in_fp8_is_planned_with_no_node_and_keeps_its_engine_when_the_pools_nodes_appear(arrived):
    request = request_for(FP8, "llama-3.1-70b", [], H100_POOL)
    source, model = Source(uri="hf://org/model"), InspectedModel(content="a" * 40, facts=request.facts)
    before, after = make_plan(request), plan([arrived], FP8, "llama-3.1-70b", platform=H100_POOL)
    assert (before.gpu.product, before.gpu.tensor_parallel, before.gpu.nvlink) == (H100, 2, "Guaranteed")
    assert engine_key(source, model, after) == engine_key(source, model, before)
    assert after == before
    without_pool = plan([whole("a", group=8)], FP8, "llama-3.1-70b")
    assert engine_key(source, model, without_pool) == engine_key(source, model, before)


@pytest.mark.parametrize(
    ("entry", "edits", "kind", "mib"),
    [
        (pool(resource="nvidia.com/mig-3g.40gb"), {}, "MIG", 40320),
        (pool(product=f"{H100}-MIG-3g.40gb"), {}, "MIG", 40320),
        (pool(resource="nvidia.com/gpu.shared", count=2, shares=2), SHARED, "TimeSliced", 40779),
    ],
)
def test_a_pool_may_hold_slices_or_shares(entry, edits, kind, mib):
    found = plan([], edits, platform={"gpuPools": [entry]})
    assert (found.gpu.kind, found.memory.available_mib) == (kind, mib)


def test_a_pools_host_memory_must_hold_the_build():
    small = {"gpuPools": [pool(memory="16Gi")]}
    assert plan([], {"backend": "tensorrt"}, platform=small).reason == "HostTooSmall"


def test_a_refusal_says_that_a_read_write_once_store_rules_out_pools():
    assert "pool h100 has no node to hold" in plan([], platform=H100_POOL, single_node=True).message


def test_a_price_changes_the_choice():
    prices = {"gpuProducts": [{"name": H100, "price": 2}, {"name": L40S, "price": 2.5}]}
    assert plan([whole("a"), whole("b", L40S)], platform=prices).gpu.product == H100


def test_a_new_product_needs_its_memory_and_generation_and_for_estimates_its_speed():
    nodes, entry = [node("a", nvidia({"gpu.product": "Z9"}), nvidia({"gpu": 1}))], {"name": "Z9"}
    assert "add Z9 to the chart's gpuProducts" in plan(nodes).message
    entry |= {"memoryMiB": 50000, "computeCapability": 90}
    sized = plan(nodes, platform={"gpuProducts": [entry]})
    assert (sized.memory.available_mib, sized.estimate) == (50000, None)
    why = "no estimate, as the speed of Z9 is not known. Give its bandwidthGbs and tflops in the chart's"
    assert why in sized.no_estimate
    assert why in plan(nodes, {"objective.tpotMs": 50}, platform={"gpuProducts": [entry]}).message
    entry |= {"bandwidthGbs": 3350, "tflops": 989}
    assert plan(nodes, platform={"gpuProducts": [entry]}).estimate == plan([whole("a")]).estimate


def test_a_label_beats_the_listed_memory():
    assert plan([changed(whole("a"), {"gpu.memory": 70000})]).memory.available_mib == 70000


@pytest.mark.parametrize(("driver", "image", "above"), [(580, "new", "579"), (579, "old", "534")])
def test_the_first_image_that_the_driver_runs_is_taken_and_pods_avoid_older_drivers(driver, image, above):
    found = plan([whole("a", driver=driver)], platform=IMAGES)
    assert found.image == f"example.com/{image}:1"
    assert [each.to_json() for each in found.gpu.node_requirements] == [
        {"key": "nvidia.com/cuda.driver-version.major", "operator": "Gt", "values": [above]}
    ]


@pytest.mark.parametrize(
    ("edits", "words"),
    [({}, "old:1 needs driver 535"), ({"image": "example.com/new:1"}, "new:1 needs driver 580")],
)
def test_a_refusal_names_the_driver_found_and_the_one_required(edits, words):
    refusal = plan([whole("a", driver=525)], edits, platform=IMAGES)
    assert refusal.reason == "DriverTooOld"
    assert f"has NVIDIA driver 525, and example.com/{words} or later. Upgrade the driver" in refusal.message
