"""Lookahead decoding: what is planned, and what is refused."""

from dataclasses import replace

import pytest

from llm_operator.api.plan import Plan, Speculative
from llm_operator.cli.plan.render_estimate import estimate_rows
from llm_operator.planning.planner import make_plan
from llm_operator.planning.sizing import memory
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.standins.recipes import recipe_for
from tests.support.deployments import objects_for, plan_for, request_for
from tests.support.world import World

LOOKAHEAD = {"engine.speculative.method": "lookahead"}
LLAMA = "llama-3.1-8b"


def speculating(model=LLAMA, **changes):
    return recipe_for(model, speculative=Speculative(method="lookahead"), **changes)


@pytest.mark.parametrize("model", [LLAMA, "qwen2.5-7b", "qwen3-30b-a3b", "mixtral-8x7b", "llama-3.2-1b"])
def test_the_default_batch_stays_small(model):
    plan = plan_for(LOOKAHEAD | {"gpu.partition": "Whole"}, model)
    assert (plan.backend, plan.engine.max_batch_size) == ("tensorrt", 16)


def test_a_step_has_room_for_the_drafts_of_a_full_batch():
    plan = plan_for(LOOKAHEAD | {"engine.speculative.tokens": 6, "engine.maxBatchSize": 128})
    assert plan.engine.max_num_tokens == 128 * 84


def test_draft_tokens_take_logits_and_kv_cache():
    plain, drafting = recipe_for(), speculating()
    logits = 64 * 39 * plain.facts.vocab_size * memory.LOGIT_BYTES / 2**20
    assert memory.runtime_mib(drafting) - memory.runtime_mib(plain) == pytest.approx(logits, abs=1)
    # Two blocks of 4 MiB.
    assert memory.least_kv_cache_mib(drafting) - memory.least_kv_cache_mib(plain) == 8


def test_the_estimate_is_the_worst_case_and_says_so():
    plain, drafting = (plan_for(edits | {"gpu.partition": "Whole"}) for edits in ({}, LOOKAHEAD))
    assert drafting.estimate.tpot_ms > plain.estimate.tpot_ms
    assert "if no draft token is accepted" in estimate_rows(drafting, None)[-1][1]


def test_spelling_out_the_default_keeps_the_engine():
    left_out, given = objects_for(LOOKAHEAD), objects_for(LOOKAHEAD | {"engine.speculative.tokens": 4})
    assert left_out["LLMEngine"]["spec"]["key"] == given["LLMEngine"]["spec"]["key"]


@pytest.mark.parametrize(
    ("edits", "model", "cause"),
    [
        ({"engine.maxBeamWidth": 2}, LLAMA, "beam search"),
        ({"adapters": [{"name": "a", "uri": "hf://org/a"}]}, LLAMA, "LoRA adapters"),
        ({"engine.dtype": "float32"}, LLAMA, "float32"),
        ({"engine.quantization.format": "int8_sq"}, LLAMA, "quantization.format to fp8"),
        ({"engine.quantization.kvCache": "int8"}, LLAMA, "quantization.kvCache to fp8"),
        ({"gpu.pipelineParallel": 2}, LLAMA, "one stage"),
        ({"serving.defaults.temperature": 0.7}, LLAMA, "asks for sampling"),
        ({"serving.defaults.topP": 0.9}, LLAMA, "asks for sampling"),
        ({}, "qwen2.5-0.5b", "no attention kernel for 14 heads of size 64"),
        ({}, "gemma-2-9b", "does not support Gemma2"),
        ({}, "phi-3-mini", "does not support Phi3"),
        ({}, "t5-small", "does not support T5"),
        *(({"backend": name}, LLAMA, f"the {name} backend lacks") for name in ("pytorch", "vllm", "cpu")),
    ],
)
def test_it_is_refused_where_it_cannot_work(edits, model, cause):
    message = plan_for(LOOKAHEAD | edits, model).message
    assert "spec.engine.speculative" in message
    assert cause in message


@pytest.mark.parametrize(
    "edits",
    [
        {"engine.quantization": {"format": "fp8", "kvCache": "fp8"}},
        {"gpu.tensorParallel": 2, "serving.kvCacheOffload": "8Gi"},
        {"serving.defaults": {"temperature": 0, "topP": 0.9}},
    ],
)
def test_it_is_planned_with_what_it_supports(edits):
    assert plan_for(LOOKAHEAD | edits).engine.speculative.method == "lookahead"


def test_the_context_must_be_within_a_sliding_window():
    def plan(edits):
        request = request_for(LOOKAHEAD | edits, "mistral-7b")
        return make_plan(replace(request, facts=request.facts.replace(sliding_window=4096)))

    assert "set spec.engine.maxSeqLen to 4096" in plan({}).message
    assert isinstance(plan({"engine.maxSeqLen": 4096}), Plan)


def test_weights_that_were_published_quantized_are_refused():
    recipe = speculating(facts={"published_quantization": "awq"})
    objection = RUNTIME.check_model(recipe.facts, recipe.options, request_for().spec.serving)
    assert "lookahead decoding does not support weights published as awq" in objection.message


@pytest.mark.parametrize(("model", "refused"), [(LLAMA, [100, 103]), ("qwen2.5-7b", [100, 103, 120])])
def test_blackwell_lacks_attention_kernels(model, refused):
    assert [
        each for each in (80, 89, 90, 100, 103, 120) if RUNTIME.check_gpu(speculating(model), each)
    ] == refused


def test_the_gateway_learns_that_it_is_greedy_and_a_default_that_samples_is_refused():
    world, spec = World(), {"engine": {"speculative": {"method": "lookahead"}}}
    world.serve(spec)
    assert world.status()["offer"]["greedy"]
    world.apply(spec | {"serving": {"defaults": {"temperature": 1}}})
    stalled = next(each for each in world.status()["conditions"] if each["type"] == "Stalled")
    assert "asks for sampling" in stalled["message"]
    assert len(world.all("Deployment")) == 1
