"""The caches of hybrid, sparse and sliding layers. test_against_vllm.py compares them with vLLM's own."""

import pytest

from llm_operator.api.plan import EngineOptions, Speculative
from llm_operator.models.config import read_facts
from llm_operator.planning.performance import attention
from llm_operator.planning.sizing import memory, weights
from llm_operator.planning.sizing.cache_layouts import hybrid, slots
from llm_operator.runtimes import kv_cache, runtime_for
from llm_operator.runtimes.protocol import Recipe
from tests.support import models, real_models
from tests.support.model_plans import plan_on

KIB, MIB = 2**10, 2**20
QWEN, NEMOTRON = "Qwen--Qwen3.5-27B", "nvidia--NVIDIA-Nemotron-3-Ultra-550B-A55B-BF16"
SPARSE, COMPRESSED = "deepseek-ai--DeepSeek-V3.2", "deepseek-ai--DeepSeek-V4-Flash"
# 48 value heads of 128 by 128 in float32, and three inputs of the convolution's 10,240 channels.
QWEN_STATE = 48 * 128 * 128 * 4 + 3 * 10_240 * 2


def recipe_for(name, tp=1, pp=1, **changes):
    facts = real_models.facts(name) if "--" in name else read_facts(models.config(name))
    options = EngineOptions(
        dtype="bfloat16", max_seq_len=131_072, max_batch_size=64, max_beam_width=1, max_num_tokens=8192
    )
    return Recipe(facts, options.replace(**changes), tp, pp)


def test_gemma_3_27b_serves_its_whole_context_on_one_h100_nvl():
    recipe = recipe_for("gemma-3-27b")
    plan = plan_on(recipe.facts, "NVIDIA-H100-NVL", edits={"engine.maxSeqLen": 131_072})
    assert (plan.backend, plan.engine.max_seq_len) == ("vllm", 131_072)
    # 10 full layers. The 52 sliding ones are padded to 60, and hold a window and two batches in flight.
    tokens = 10 * 131_072 + 60 * (1024 + 2 * 8192 + 16)
    assert hybrid.longest_request_bytes(recipe) == tokens * 8 * KIB
    assert tokens * 8 * KIB < plan.memory.kv_cache_mib * MIB < 62 * 131_072 * 8 * KIB


def test_requests_share_the_room_for_tokens_in_flight():
    recipe = recipe_for("gemma-3-27b")
    each, shared = (10 * 32_768 + 60 * 1040) * 8 * KIB, 60 * 2 * 8192 * 8 * KIB
    assert hybrid.requests(recipe, 5 * each + shared + 2 * MIB, 32_768) == 5
    assert hybrid.requests(recipe, 5 * each + shared, 32_768) == 4


@pytest.mark.parametrize(
    ("name", "tp", "size"),
    [
        (QWEN, 1, 16 * 4 * 512 * 2),
        (QWEN, 8, 16 * 512 * 2),
        (SPARSE, 8, 61 * (576 * 2 + 132)),
        ("zai-org--GLM-5.2", 8, 78 * 576 * 2 + 21 * 132),
        ("nvidia--MiniMax-M3-NVFP4", 4, 60 * 256 * 2 + 57 * 128 * 2),
        ("google--gemma-4-26B-A4B", 1, 25 * 8 * 512 * 2 + 5 * 2 * 1024 * 2),
    ],
)
def test_only_layers_that_attend_cache_a_token(name, tp, size):
    assert kv_cache.bytes_per_token(recipe_for(name, tp)) == size


def test_a_state_is_split_among_the_gpus():
    assert kv_cache.state_bytes(recipe_for(QWEN)) == 48 * QWEN_STATE
    assert kv_cache.state_bytes(recipe_for(QWEN, 4, 2)) == 24 * QWEN_STATE / 4


def test_trtllm_serve_holds_a_state_for_every_slot():
    recipe, reserved = recipe_for(QWEN), 65 * 48 * QWEN_STATE
    assert slots.least_bytes(recipe) == reserved + 131_072 * 64 * KIB
    assert [slots.requests(recipe, reserved + size, 1024) for size in (0, 128 * MIB)] == [0, 2]


def test_vllm_needs_a_block_for_every_slot_of_a_recurrent_model():
    def least(name, batch):
        return memory.least_kv_cache_mib(recipe_for(name, max_seq_len=1024, max_batch_size=batch), "vllm")

    assert least(QWEN, 256) >= 256 * 16 * QWEN_STATE / MIB > least(QWEN, 64)
    assert least(SPARSE, 256) == least(SPARSE, 64)


def test_mtp_layers_have_a_cache_when_they_draft():
    drafting = recipe_for(QWEN, speculative=Speculative(method="mtp"))
    assert kv_cache.bytes_per_token(drafting) == 17 * 4 * 512 * 2


def test_groups_of_heads_limit_tensor_parallelism():
    objection = runtime_for("vllm").check_split(recipe_for(COMPRESSED, 16))
    assert "8 groups of heads" in objection.message


def test_pipeline_stages_share_layers_that_alternate():
    whole, half = (weights.rank_bytes(recipe_for(NEMOTRON, 8, pp)) for pp in (1, 2))
    assert 0.5 < half / whole < 0.55


def test_every_gpu_holds_the_projections_around_latent_experts():
    recipe = recipe_for("moonshotai--Kimi-K3", 8)
    around = 92 * 2 * 7168 * 3584 * 2
    assert weights.rank_bytes(recipe) > (recipe.facts.weight_bytes - around) / 8 + around


def test_a_step_reads_the_state_twice_and_the_cache_once():
    assert attention.read_bytes(recipe_for(QWEN), 1000) == 2 * 48 * QWEN_STATE + 1000 * 64 * KIB


def test_a_sparse_step_reads_every_index_key_and_only_the_selected_tokens():
    assert attention.read_bytes(recipe_for(SPARSE, 8), 100_000) == 61 * (100_000 * 132 + 2048 * 576 * 2)


def test_a_long_prompt_costs_less_with_sparse_or_compressed_attention():
    dense, sparse, compressed = (
        attention.prompt_operations(recipe_for(name), 131_072) for name in ("deepseek-v3", SPARSE, COMPRESSED)
    )
    assert 0 < compressed < sparse < dense / 2
