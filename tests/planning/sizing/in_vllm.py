"""Runs in vLLM's environment. Gives each layer of a config vLLM's own spec, and asks its manager for sizes."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import torch
from vllm.model_executor.layers.mamba.mamba_utils import MambaStateShapeCalculator as Shapes
from vllm.v1 import kv_cache_interface as specs
from vllm.v1.core import kv_cache_utils
from vllm.v1.kv_cache_layout import KVCacheLayout

HALF, FULL, BYTE = torch.bfloat16, torch.float32, torch.uint8


def attention(ranks, heads, size, window=None, **more):
    shape = {
        "block_size": 16,
        "num_kv_heads": max(heads // ranks, 1),
        "head_size": size,
        "dtype": HALF,
    } | more
    return (
        specs.SlidingWindowSpec(sliding_window=window, **shape)
        if window
        else specs.FullAttentionSpec(**shape)
    )


def latent(size, block=16, dtype=HALF, **more):
    return specs.MLAAttentionSpec(block_size=block, num_kv_heads=1, head_size=size, dtype=dtype, **more)


def state(shapes):
    return specs.MambaSpec(
        block_size=16,
        shapes=shapes,
        dtypes=(HALF, FULL),
        mamba_cache_mode="align",
        num_prefill_checkpoint_blocks=1,
    )


def sliding(c, ranks):
    """gpt-oss and Gemma."""
    kinds = c.layer_types or ["sliding_attention" if (n + 1) % 6 else "" for n in range(c.num_hidden_layers)]
    local = attention(ranks, c.num_key_value_heads, c.head_dim, c.sliding_window)
    full = attention(
        ranks, c.num_global_key_value_heads or c.num_key_value_heads, c.global_head_dim or c.head_dim
    )
    return [local if kind == "sliding_attention" else full for kind in kinds]


def mimo(c, ranks):
    local = attention(
        ranks, c.swa_num_key_value_heads, c.swa_head_dim, c.sliding_window, head_size_v=c.swa_v_head_dim
    )
    full = attention(ranks, c.num_key_value_heads, c.head_dim, head_size_v=c.v_head_dim)
    return [local if mark else full for mark in c.hybrid_layer_pattern]


def qwen(c, ranks):
    heads = (c.linear_num_key_heads, c.linear_num_value_heads, c.linear_key_head_dim, c.linear_value_head_dim)
    linear = state(Shapes.gated_delta_net_state_shape(ranks, *heads, c.linear_conv_kernel_dim))
    full = attention(ranks, c.num_key_value_heads, c.head_dim)
    return [linear if kind == "linear_attention" else full for kind in c.layer_types]


def nemotron(c, ranks):
    heads = (c.mamba_num_heads, c.mamba_head_dim)
    shapes = Shapes.mamba2_state_shape(
        ranks, heads[0] * heads[1], c.n_groups, *heads, c.ssm_state_size, c.conv_kernel
    )
    kinds = {"M": state(shapes), "*": attention(ranks, c.num_key_value_heads, c.head_dim)}
    return [kinds[mark] for mark in c.hybrid_override_pattern if mark in kinds]


def kimi(c, ranks):
    own = c.linear_attn_config
    linear = state(Shapes.kda_state_shape(ranks, own["num_heads"], own["head_dim"]))
    full = latent(c.kv_lora_rank + c.qk_rope_head_dim, block=128)
    return [linear if n + 1 in own["kda_layers"] else full for n in range(c.num_hidden_layers)]


def sparse(c, ranks):
    indexed = c.indexer_types.count("full") if c.indexer_types else c.num_hidden_layers
    main = [latent(c.kv_lora_rank + c.qk_rope_head_dim, 64)] * c.num_hidden_layers
    return main + [latent(c.index_head_dim + 4, 64, BYTE)] * indexed


def compressed(c, ranks):
    def recent(block, size, window, dtype=FULL, **more):
        shape = {"block_size": block, "num_kv_heads": 1, "head_size": size, "dtype": dtype, "alignment": 576}
        return specs.SlidingWindowMLASpec(sliding_window=window, **shape, **more)

    found, packed = [], {"state_content_bytes": 584}
    for ratio in c.compress_ratios[: c.num_hidden_layers]:
        found.append(recent(64, c.head_dim, c.sliding_window, BYTE, **packed))
        if ratio:
            found.append(latent(c.head_dim, 256, BYTE, tokens_per_state=ratio, alignment=576, **packed))
        if ratio == 128:
            found.append(recent(8, 2 * c.head_dim, 128))
        if ratio == 4:
            found.append(latent(c.index_head_dim + 4, 256, BYTE, tokens_per_state=4, alignment=576))
            found += [recent(4, 4 * c.head_dim, 8), recent(4, 4 * c.index_head_dim, 8)]
    return found


def aligned(layers):
    """As Platform._align_hybrid_block_size does, which needs a GPU's attention backend."""
    states = [each for each in layers if isinstance(each, specs.MambaSpec)]
    if not states:
        return layers
    full = next(each for each in layers if each not in states)
    full = replace(full, block_size=-(-states[0].page_size_bytes // full.page_size_bytes) * full.block_size)
    padded = replace(states[0], block_size=full.block_size, page_size_padded=full.page_size_bytes)
    return [padded if each in states else full for each in layers]


class Settings(SimpleNamespace):
    def __getattr__(self, name):
        return None


def request_bytes(kind, config, ranks, length, batch_tokens):
    layers = aligned(globals()[kind](Settings(**config.get("text_config", config)), ranks))
    layout = next(each for each in KVCacheLayout if each.is_block_outermost == (kind == "compressed"))
    settings = Settings(
        model_config=Settings(max_model_len=length),
        parallel_config=Settings(decode_context_parallel_size=1, pipeline_parallel_size=1),
        scheduler_config=Settings(),
        attention_config=Settings(),
        cache_config=Settings(mamba_cache_mode="align", get_resolved_kv_cache_layout=lambda: layout),
        max_in_flight_tokens=2 * batch_tokens,
    )
    groups = kv_cache_utils.get_kv_cache_groups(
        settings, {f"layers.{n}": each for n, each in enumerate(layers)}
    )
    return kv_cache_utils._max_memory_usage_bytes_from_groups(settings, groups)


if __name__ == "__main__":
    print(json.dumps([request_bytes(*case) for case in json.load(sys.stdin)]))
