import json
from dataclasses import replace

import pytest

from llm_operator.api.deployment import Objective
from llm_operator.api.plan import Quantization
from llm_operator.hardware.catalogue import Catalogue
from llm_operator.planning.performance.estimates import estimate
from llm_operator.planning.performance.forward_pass import ROUTING_SECONDS, step_seconds
from tests.standins.recipes import recipe_for
from tests.support.shared import shared_file
from tests.support.vllm_runs import RUNS

H100 = Catalogue().find("NVIDIA-H100-80GB-HBM3").speed


def estimated(recipe, speed=H100, linked=True, **load):
    return estimate(recipe, speed, linked=linked, load=Objective(**load))


def decode(recipe, batch=1, context=640):
    return step_seconds(recipe, H100, linked=True, batch=batch, context=context)


@pytest.mark.parametrize("model", ["llama-2-7b", "llama-3.1-8b", "llama-3.2-1b"])
def test_every_measured_step_is_met_within_15_percent(model):
    runs = json.loads(shared_file("captures/h100/step-times.json").read_text())["runs"]
    runs, recipe = [run for run in runs if run["model"] == model], recipe_for(model, max_seq_len=8192)
    times = [
        1000 * decode(recipe, run["batch"], run["context"])
        if run["phase"] == "decode"
        else estimated(recipe, input_tokens=run["tokens"]).ttft_ms
        for run in runs
    ]
    assert len(runs) == 6
    assert times == pytest.approx([run["ms"] for run in runs], rel=0.15)


@pytest.mark.parametrize(
    ("prompt", "answer", "requests", "published"), [(1000, 1000, 450, 15245), (2048, 128, 420, 3557)]
)
def test_nvidias_throughput_of_8b_in_fp8_is_met_with_a_full_cache(prompt, answer, requests, published):
    recipe = recipe_for(quantization=Quantization(format="fp8", kv_cache="fp8"))
    result = estimated(recipe, input_tokens=prompt, output_tokens=answer, concurrency=requests)
    assert result.tokens_per_second == pytest.approx(published, rel=0.15)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: "-".join(map(str, run[:5])))
def test_a_plan_for_vllm_is_near_what_it_gave_on_an_h100(run):
    result = run.estimate()
    assert result.tokens_per_second == pytest.approx(run.tokens_per_second, rel=0.15)
    assert result.tpot_ms == pytest.approx(run.tpot_ms, rel=0.2)
    # Clients drift apart after their first round, and then wait less than estimated.
    assert 0.9 < result.loaded_ttft_ms / run.ttft_ms < 1.6


@pytest.mark.parametrize(
    ("model", "ranks", "prompt", "theirs"),
    [("mixtral-8x7b", 2, 1000, 34.6), ("qwen3-30b-a3b", 1, 512, 29.7), ("qwen3-30b-a3b", 2, 4000, 57.0)],
)
def test_the_first_token_with_experts_is_near_aiconfigurators(model, ranks, prompt, theirs):
    assert estimated(recipe_for(model, ranks), input_tokens=prompt).ttft_ms == pytest.approx(theirs, rel=0.15)


@pytest.mark.parametrize("model", ["llama-3.1-8b", "qwen3-30b-a3b"])
@pytest.mark.parametrize("stages", [1, 2])
@pytest.mark.parametrize(("prompt", "answer"), [(1, 1), (16, 2000), (512, 256), (4000, 1), (20000, 3)])
def test_the_figures_add_up_and_more_clients_never_wait_less(model, stages, prompt, answer):
    recipe, waited = recipe_for(model, pp=stages, max_seq_len=32768), 0
    for clients in (1, 2, 15, 16, 17, 64, 1000):
        result = estimated(recipe, input_tokens=prompt, output_tokens=answer, concurrency=clients)
        request_ms = result.loaded_ttft_ms + (answer - 1) * result.tpot_ms
        assert result.tokens_per_second == pytest.approx(1000 * clients * answer / request_ms, rel=0.01)
        assert result.loaded_ttft_ms >= max(waited, result.ttft_ms)
        assert clients > 1 or result.loaded_ttft_ms == result.ttft_ms
        waited = result.loaded_ttft_ms


def test_clients_wait_for_half_of_all_prompts_and_with_short_answers_for_all():
    long, short = (
        estimated(recipe_for(), input_tokens=8192, output_tokens=answer, concurrency=40)
        for answer in (500, 1)
    )
    assert long.loaded_ttft_ms == pytest.approx(20.5 * long.ttft_ms, rel=0.02)
    assert short.loaded_ttft_ms == pytest.approx(40 * short.ttft_ms, rel=0.02)


def test_a_request_alone_waits_for_no_other_prompt():
    assert estimated(recipe_for(), concurrency=1).tpot_ms == pytest.approx(
        1000 * decode(recipe_for()), rel=0.005
    )


def test_more_requests_raise_throughput_and_slow_each_token():
    few, many = (estimated(recipe_for(), concurrency=count) for count in (4, 64))
    assert many.tokens_per_second > few.tokens_per_second
    assert many.tpot_ms > 1000 * decode(recipe_for(), 64) > few.tpot_ms
    assert many.ttft_ms == few.ttft_ms < few.loaded_ttft_ms < many.loaded_ttft_ms


def test_tensor_parallelism_pays_over_nvlink_and_slows_prompts_over_pcie():
    two, eight = (recipe_for("llama-3.1-70b", tp) for tp in (2, 8))
    assert estimated(two).ttft_ms / 4 < estimated(eight).ttft_ms < estimated(two).ttft_ms
    assert estimated(eight, linked=False).ttft_ms > estimated(two).ttft_ms


def test_a_link_of_unknown_speed_counts_as_pcie():
    recipe = recipe_for(tp=2)
    assert estimated(recipe, replace(H100, nvlink_gbs=0)) == estimated(recipe, linked=False)


def test_a_pipeline_adds_throughput_and_does_not_speed_up_one_request():
    one, two = recipe_for(), recipe_for(pp=2)
    assert estimated(two, concurrency=1).tpot_ms >= estimated(one, concurrency=1).tpot_ms
    assert estimated(two, concurrency=64).tokens_per_second > estimated(one, concurrency=64).tokens_per_second


def test_a_slice_is_slower_by_about_its_share():
    whole, half = estimated(recipe_for()), estimated(recipe_for(), H100.scaled(0.5, 0.5))
    assert 1.7 < half.tpot_ms / whole.tpot_ms < 2
    assert 1.7 < half.ttft_ms / whole.ttft_ms < 2


def test_weight_only_formats_speed_up_tokens_and_fp8_prompts_too():
    plain, int8, fp8 = (estimated(recipe_for(quantize=name)) for name in (None, "int8_wo", "fp8"))
    assert fp8.tpot_ms == int8.tpot_ms < 0.7 * plain.tpot_ms
    assert fp8.tokens_per_second > int8.tokens_per_second
    # Attention and the activations stay in 16 bits. aiconfigurator gives 0.72.
    assert 0.6 < fp8.ttft_ms / plain.ttft_ms < 0.75
    assert int8.ttft_ms == plain.ttft_ms


def test_one_token_reads_its_own_experts_and_a_batch_reads_them_all():
    # Mixtral is Mistral 7B with eight experts in place of each feed-forward block, of which a token uses two.
    dense, sparse = recipe_for("mistral-7b"), recipe_for("mixtral-8x7b")
    routing = sparse.facts.layers * ROUTING_SECONDS
    expert = decode(sparse) - decode(dense) - routing
    assert decode(sparse, 32) - decode(dense, 32) - routing == pytest.approx(7 * expert, rel=0.01)
    assert expert > 0


def test_a_sliding_window_bounds_the_cost_of_a_long_context():
    recipe = recipe_for("mistral-7b", facts={"sliding_window": 4096})
    assert decode(recipe, 8, 1024) < decode(recipe, 8, 4096) == decode(recipe, 8, 8000)
