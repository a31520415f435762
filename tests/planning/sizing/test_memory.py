import math

import pytest

from llm_operator.api.plan import EngineOptions, MemoryPlan, Quantization
from llm_operator.models.config import read_facts
from llm_operator.planning.sizing import memory
from llm_operator.runtimes import kv_cache
from llm_operator.runtimes.protocol import Recipe
from tests.support import models

MIB = 2**20
H100, L4, SLICE_10GB, SLICE_20GB = 81559, 23034, 9984, 20096
FP8 = Quantization(format="fp8")


def recipe_for(name="llama-3.1-8b", tp=1, pp=1, *, config=None, **changes):
    options = EngineOptions(
        dtype="bfloat16", max_seq_len=8192, max_batch_size=64, max_beam_width=1, max_num_tokens=8192
    )
    return Recipe(read_facts(models.config(name) | (config or {})), options.replace(**changes), tp, pp)


def needs(recipe):
    return max(memory.serving_needs_mib(recipe, 0.9), memory.build_needs_mib(recipe))


def cache_of(mib):
    return MemoryPlan(weights_mib=0, runtime_mib=0, kv_cache_mib=mib, available_mib=mib)


def test_8b_needs_more_than_a_20_gb_slice_and_no_more_than_an_l4():
    assert SLICE_20GB < needs(recipe_for()) <= L4


def test_70b_needs_four_h100s_or_two_in_fp8():
    assert needs(recipe_for("llama-3.1-70b", 4)) <= H100 < needs(recipe_for("llama-3.1-70b", 2))
    fp8 = [needs(recipe_for("llama-3.1-70b", tp, quantization=FP8)) for tp in (1, 2)]
    assert fp8[1] <= H100 < fp8[0]


def test_p5_the_weights_of_8b_alone_exceed_a_10_gb_slice():
    assert memory.weights_mib(recipe_for(dtype="float16")) * MIB >= 16_060_522_496 > SLICE_10GB * MIB


def test_p5_the_runtime_overhead_grows_with_the_model_past_the_5_5_gib_once_seen():
    small, large = (memory.runtime_mib(recipe_for(name, 2)) for name in ("llama-3.1-8b", "llama-3.1-70b"))
    assert small < 5.5 * 1024 < large


@pytest.mark.parametrize("tp", [1, 8])
def test_p5_a_latent_cache_is_whole_on_every_rank(tp):
    assert kv_cache.bytes_per_token(recipe_for("deepseek-v3", tp)) == 61 * (512 + 64) * 2


@pytest.mark.parametrize(
    ("tp", "pp", "cache_dtype", "kib"),
    [(1, 1, None, 128), (4, 1, None, 32), (16, 1, None, 16), (1, 2, None, 64), (1, 1, "int8", 64)],
)
def test_a_grouped_cache_is_split_down_to_one_head(tp, pp, cache_dtype, kib):
    recipe = recipe_for(tp=tp, pp=pp, quantization=cache_dtype and Quantization(kv_cache=cache_dtype))
    assert kv_cache.bytes_per_token(recipe) == kib * 1024


@pytest.mark.parametrize("name", [*models.NAMES, "deepseek-v2-lite", "deepseek-v3", "qwen3-32b-fp8"])
@pytest.mark.parametrize(("tp", "pp"), [(1, 1), (2, 1), (8, 1), (2, 4)])
def test_the_ranks_together_hold_at_least_the_published_weights(name, tp, pp):
    recipe = recipe_for(name, tp, pp, config={"torch_dtype": "bfloat16"})
    assert memory.weights_mib(recipe) * MIB * tp * pp >= recipe.facts.weight_bytes


def test_kv_heads_that_are_copied_count_on_every_rank():
    shapes = models.tensor_shapes("qwen3-30b-a3b")
    parts = {"embed_tokens": 1, "mlp.gate.": 1, "k_proj": 4, "v_proj": 4}
    rank = sum(
        math.prod(shape) / next((count for part, count in parts.items() if part in tensor), 8)
        for tensor, shape in shapes.items()
    )
    assert memory.weights_mib(recipe_for("qwen3-30b-a3b", 8)) == pytest.approx(2 * rank / MIB, abs=2)


@pytest.mark.parametrize(
    ("quantization", "bits"),
    [
        ({"kv_cache": "fp8"}, 16),
        *(({"format": name}, 8) for name in ("fp8", "int8_sq", "int8_wo")),
        *(({"format": name}, 4.25) for name in ("int4_wo", "int4_awq", "w4a8_awq")),
        ({"format": "int4_awq", "group_size": 64}, 4.5),
        ({"format": "nvfp4"}, 4.5),
        ({"format": "fp8", "exclude_layers": ["lm_head", "model.layers.99.*"]}, 8),
        ({"format": "fp8", "exclude_layers": ["model.layers.0.*", "*layers.0.mlp*", "*layers.31*"]}, 8.5),
        ({"format": "fp8", "exclude_layers": ["model.layers.1*"]}, 16),
        ({"format": "fp8", "exclude_layers": ["*down_proj"]}, 16),
    ],
    ids=str,
)
def test_quantization_narrows_the_layers_and_not_the_embeddings(quantization, bits):
    embeddings = 2 * 128256 * 4096
    expected = ((8_030_261_248 - embeddings) * bits / 8 + 2 * embeddings) / MIB
    assert memory.weights_mib(recipe_for(quantization=Quantization(**quantization))) == math.ceil(expected)


def test_one_stage_may_hold_all_the_excluded_layers():
    excluded = FP8.replace(exclude_layers=[f"model.layers.{index}.*" for index in range(8)])
    assert memory.weights_mib(recipe_for(pp=4, quantization=excluded)) == memory.weights_mib(recipe_for(pp=4))


@pytest.mark.parametrize(("method", "own"), [("awq", "int4_awq"), ("gptq", "int4_awq"), ("fp8", "fp8")])
def test_a_model_published_quantized_takes_what_one_quantized_here_does(method, own):
    published = recipe_for(config={"quantization_config": {"quant_method": method}})
    assert memory.weights_mib(published) == memory.weights_mib(
        recipe_for(quantization=Quantization(format=own))
    )


@pytest.mark.parametrize(
    ("name", "tokens"), [("mistral-7b", 4096 + 8192), ("gemma-2-9b", 32768), ("qwen2.5-7b", 32768)]
)
def test_a_window_shrinks_the_cache_only_if_the_server_applies_it_to_every_layer(name, tokens):
    recipe = recipe_for(name, config={"sliding_window": 4096}, max_seq_len=32768)
    assert memory.least_kv_cache_mib(recipe) * MIB == tokens * kv_cache.bytes_per_token(recipe)


def test_the_many_sliding_layers_of_gemma_3_get_only_half_of_the_cache():
    recipe = recipe_for("gemma-2-9b", config={"architectures": ["Gemma3ForCausalLM"]})
    assert memory.least_kv_cache_mib(recipe) / 2 * MIB == 35 * 8192 * kv_cache.bytes_per_layer(recipe)


def test_a_cache_with_two_window_sizes_cannot_be_capped():
    assert not memory.can_cap_kv_cache(recipe_for("gemma-2-9b"))
    assert memory.can_cap_kv_cache(recipe_for("gemma-2-9b", max_seq_len=4096))
    assert memory.can_cap_kv_cache(recipe_for("mistral-7b", config={"sliding_window": 4096}))


def test_float32_reserves_the_attention_scores():
    wide, narrow = (
        memory.runtime_mib(recipe_for("gpt2", dtype=dtype, max_seq_len=1024))
        for dtype in ("float32", "float16")
    )
    assert (wide - narrow) * MIB > 2 * 64 * 12 * 1024**2 * 4


@pytest.mark.parametrize(
    ("mib", "tokens", "requests"), [(95, 768, 0), (960, 768, 10), (960, 769, 9), (9999, 32, 64)]
)
def test_concurrency_counts_whole_requests_of_whole_blocks(mib, tokens, requests):
    assert memory.concurrency(recipe_for(), cache_of(mib), tokens) == requests


def test_the_token_cap_is_the_most_whole_blocks_that_fit():
    assert memory.kv_cache_tokens(recipe_for(), cache_of(1003)) == 8000


@pytest.mark.parametrize("name", models.NAMES)
def test_what_serving_needs_leaves_room_for_the_longest_request(name):
    recipe = recipe_for(name)
    plan = memory.gpu_memory(recipe, memory.serving_needs_mib(recipe, 0.7), 0.7)
    assert memory.concurrency(recipe, plan, recipe.options.max_seq_len) >= 1


def test_calibration_holds_the_whole_model_unquantized():
    large = recipe_for("llama-3.1-70b", 8, quantization=FP8)
    assert large.facts.weight_bytes / MIB / 2 < memory.calibration_needs_mib(large, 2) <= H100
    assert memory.calibration_needs_mib(large, 1) > H100
    assert memory.calibration_needs_mib(recipe_for(quantization=FP8), 1) <= L4


def test_p3_a_two_rank_build_of_34b_gets_more_than_128_gb():
    assert (
        memory.gpu_host(recipe_for("codellama-34b", 2), calibrates=False).build_memory_mib * MIB > 128 * 2**30
    )


@pytest.mark.parametrize(("name", "bytes_each"), [("gemma-2-9b", 8), ("phi-3-mini", 4), ("starcoder2-3b", 4)])
def test_converters_that_load_the_whole_model_get_memory_for_its_copies(name, bytes_each):
    recipe = recipe_for(name, 8)
    host = memory.gpu_host(recipe, calibrates=False)
    assert (host.build_memory_mib - memory.TOOLS_MIB) * MIB >= bytes_each * recipe.facts.parameters


def test_a_calibrated_checkpoint_is_in_the_store_and_not_on_scratch():
    recipe = recipe_for(quantization=Quantization(format="int8_wo"))
    converted, calibrated = (memory.gpu_host(recipe, calibrates=flag) for flag in (False, True))
    checkpoint = memory.weights_mib(recipe)
    assert (
        converted.scratch_mib - calibrated.scratch_mib
        == calibrated.store_mib - converted.store_mib
        == checkpoint
    )
    assert converted.quantize_memory_mib is None
    assert calibrated.quantize_memory_mib * MIB > recipe.facts.weight_bytes
