"""Mixtures of experts on vllm: whole experts or slices, on one node or several."""

from dataclasses import replace

import pytest

from llm_operator.api.facts import InspectedModel
from llm_operator.planning import store_keys
from llm_operator.planning.placement.options import describe
from llm_operator.planning.planner import make_plan
from llm_operator.runtimes.vllm import registry
from tests.support.deployments import request_for
from tests.support.fleets import changed, whole

# DeepSeek-R1 has this model's config.
R1 = "deepseek-v3"
# 128 experts, each 768 wide.
QWEN = "qwen3-30b-a3b"
FP8 = {"published_quantization": "fp8", "published_format": "fp8", "published_bits": 8}
FP8_BLOCKS = FP8 | {"published_block_size": 128}
AWQ = {"published_quantization": "awq", "published_bits": 4, "published_group_size": 128}
B200 = {"gpu.product": "NVIDIA-B200", "gpu.memory": 183359, "gpu.compute.major": 10}


def h100s(count):
    return [whole(f"n{number}", group=8) for number in range(count)]


def request(edits=None, model=QWEN, nodes=None, facts=None):
    found = request_for({"backend": "vllm"} | (edits or {}), model, nodes or h100s(1))
    return replace(found, facts=found.facts.replace(**facts or {}))


def plan(*arguments, **rest):
    return make_plan(request(*arguments, **rest))


def split(found):
    gpu = found.gpu
    return gpu.nodes, gpu.count, gpu.tensor_parallel, gpu.pipeline_parallel, gpu.expert_parallel


def on(tensor, experts=None, stages=1):
    edits = {"gpu.tensorParallel": tensor, "gpu.pipelineParallel": stages}
    return edits if experts is None else edits | {"gpu.expertParallel": experts}


@pytest.mark.parametrize("backend", ["auto", "vllm"])
def test_deepseek_r1_takes_two_nodes_of_h100s_in_uneven_stages(backend):
    found = plan({"backend": backend}, R1, h100s(4))
    assert (found.backend, split(found)) == ("vllm", (2, 8, 8, 2, False))
    assert (found.engine.max_seq_len, found.concurrency) == (32768, 256)
    assert split(plan({"engine.maxSeqLen": 163840}, R1, h100s(2))) == split(found)


def test_a_model_of_trillions_takes_four_nodes_of_b200s():
    facts = request(model=R1).facts
    sixfold = {name: 6 * getattr(facts, name) for name in ("experts", "parameters", "weight_bytes")}
    found = plan({}, R1, [changed(node, B200) for node in h100s(4)], sixfold)
    assert split(found) == (4, 8, 8, 4, False)


def test_tensor_parallelism_crosses_nodes_only_on_request_or_without_stages(monkeypatch):
    assert split(plan({"gpu.tensorParallel": 16}, R1, h100s(2))) == (2, 8, 16, 1, True)
    assert split(plan(on(16, stages=2), R1, h100s(4))) == (4, 8, 16, 2, True)
    assert plan({"backend": "tensorrt", "gpu.tensorParallel": 16}, "llama-3.1-70b", h100s(2)).reason == (
        "InvalidSplit"
    )
    name = "DeepseekV3ForCausalLM"
    monkeypatch.setitem(registry.ARCHITECTURES, name, replace(registry.ARCHITECTURES[name], pipelines=False))
    assert split(plan({}, R1, h100s(4))) == (2, 8, 16, 1, True)


@pytest.mark.parametrize(
    ("facts", "tensor", "expected"),
    [
        ({}, 8, False),
        (FP8_BLOCKS, 1, False),
        (FP8_BLOCKS, 2, False),
        # Slices of 192 are slow.
        (FP8_BLOCKS, 4, True),
        (AWQ, 2, False),
        # Slices of 192 would cut a group.
        (AWQ, 4, True),
    ],
)
def test_experts_stay_whole_where_slices_are_slow_or_impossible(facts, tensor, expected):
    assert plan(on(tensor), facts=facts).gpu.expert_parallel == expected


def test_the_spec_decides_either_way():
    assert not plan(on(4, False), facts=FP8_BLOCKS).gpu.expert_parallel
    assert not plan(on(4), "gpt-oss-120b").gpu.expert_parallel
    found = plan({"backend": "auto", "gpu.expertParallel": True})
    assert (found.backend, split(found)) == ("vllm", (1, 2, 2, 1, True))
    assert describe(found.gpu) == "2 x NVIDIA-H100-80GB-HBM3 (TP 2, PP 1, EP 2, NVLink)"


def test_memory_the_estimate_and_the_engines_key_follow():
    model = "qwen1.5-moe-a2.7b"
    sliced, held_whole = (
        plan(on(8, experts) | {"serving.cudaGraphs": True}, model) for experts in (False, True)
    )
    # Of 60 experts, four GPUs hold 8 and not 7.5.
    half_an_expert_mib = 24 * 3 * 2048 * 1408 * 2 / 2 / 2**20
    assert held_whole.memory.weights_mib - sliced.memory.weights_mib == pytest.approx(
        half_an_expert_mib, abs=1
    )
    assert held_whole.estimate.tpot_ms > sliced.estimate.tpot_ms
    asked = request(model=model)
    inspected = InspectedModel(content="a" * 40, facts=asked.facts)
    before, after = (
        store_keys.engine_inputs(asked.spec.model, inspected, each) for each in (sliced, held_whole)
    )
    assert ("expertParallel" in before, after["expertParallel"]) == (False, True)


@pytest.mark.parametrize(
    ("edits", "model", "facts", "reason", "words"),
    [
        (on(2, True) | {"backend": "tensorrt"}, QWEN, {}, "UnsupportedOption", "set spec.backend to vllm"),
        (on(2, True) | {"backend": "pytorch"}, QWEN, {}, "UnsupportedOption", "the pytorch backend lacks"),
        (on(2, True), "llama-3.1-8b", {}, "UnsupportedOption", "has no experts. Remove it."),
        (on(1, True), QWEN, {}, "InvalidSplit", "spec.gpu.tensorParallel is 1"),
        (on(8, True), QWEN, {"experts": 4, "active_experts": 2}, "InvalidSplit", "only 4 experts"),
        (on(4, False), QWEN, AWQ, "InvalidSplit", "without spec.gpu.expertParallel"),
        (on(8, False), QWEN, FP8_BLOCKS | {"expert_size": 640}, "InvalidSplit", "multiples of 32"),
        (on(1, stages=8), QWEN, {"layers": 6}, "InvalidSplit", "only 6 layers"),
    ],
)
def test_refusals(edits, model, facts, reason, words):
    found = plan(edits, model, facts=facts)
    assert found.reason == reason
    assert words in found.message
