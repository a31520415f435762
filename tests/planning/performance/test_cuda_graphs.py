"""CUDA graphs are on by default where Python launches the kernels, and the plan counts their memory."""

import pytest

from llm_operator.api import LLMDeployment
from llm_operator.planning.planner import make_plan
from tests.support.deployments import container_of, manifest, objects_for, request_for, variables_of
from tests.support.fleets import H100, whole
from tests.support.vllm_runs import RUNS

OFF = {"serving.cudaGraphs": False}


def plan(edits, model="llama-3.1-8b"):
    return make_plan(request_for(edits, model, [whole("a", H100, 1)]))


def launch_spec(edits):
    return variables_of(container_of(objects_for(edits)["Deployment"], "server"))["LLM_LAUNCH_SPEC"]


@pytest.mark.parametrize(("backend", "default"), [("vllm", True), ("pytorch", True), ("tensorrt", False)])
def test_the_default_depends_on_the_backend(backend, default):
    unset, same, other = (
        {"backend": backend, "serving.cudaGraphs": each} for each in (None, default, not default)
    )
    assert launch_spec(unset) == launch_spec(same) != launch_spec(other)
    assert plan(unset) == plan(same)


def test_an_embedding_model_on_a_gpu_can_do_without_them():
    on, off = (plan({"backend": "vllm"} | edits, "all-minilm-l6-v2") for edits in ({}, OFF))
    assert off.memory.runtime_mib < on.memory.runtime_mib


def test_the_default_is_no_input_of_a_revisions_name():
    assert LLMDeployment.from_json(manifest({"backend": "vllm"})).spec.serving.to_json() == {}


@pytest.mark.parametrize("backend", ["vllm", "pytorch"])
def test_graphs_take_memory_from_the_kv_cache_and_more_for_larger_batches(backend):
    def cost(batch):
        edits = {"backend": backend, "engine.maxBatchSize": batch}
        on, off = plan(edits).memory, plan(edits | OFF).memory
        assert on.kv_cache_mib < off.kv_cache_mib
        return on.runtime_mib - off.runtime_mib

    assert (cost(8), cost(256), cost(1024)) == (80, 816, 816)


@pytest.mark.parametrize(
    ("model", "edits", "measured_mib"),
    [
        ("llama-3.1-8b", {}, 55320),
        ("llama-3.1-8b", OFF | {"engine.maxBatchSize": 64}, 56444),
        ("qwen3-30b-a3b", {}, 12681),
    ],
)
def test_the_kv_cache_is_at_most_15_percent_below_what_vllm_made_on_an_h100(model, edits, measured_mib):
    options = {"backend": "vllm", "engine.maxBatchSize": 256, "engine.maxSeqLen": 8192}
    assert 0.85 <= plan(options | edits, model).memory.kv_cache_mib / measured_mib <= 1


@pytest.mark.parametrize(
    "run", [run for run in RUNS if run.prompt == 512], ids=lambda run: "-".join(map(str, run[:5]))
)
def test_times_are_within_15_percent_of_vllms_with_and_without_graphs(run):
    estimate = run.estimate()
    assert estimate.tpot_ms == pytest.approx(run.tpot_ms, rel=0.15)
    if run.concurrency == 1:
        assert estimate.ttft_ms == pytest.approx(run.ttft_ms, rel=0.15)
