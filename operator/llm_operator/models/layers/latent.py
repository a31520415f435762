"""DeepSeek's kinds of attention, whose heads all share one cache: latent (MLA), sparse (DSA) and compressed."""

from llm_operator.api.facts import LayerCache, ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.families import Decoder
from llm_operator.models.layers.parts import Linear, Mixer

_FLOAT32 = 4
# DeepSeek V4 compresses by one of two ratios. Only the finer one has an indexer, and its entries overlap.
_FINE, _COARSE = 4, 128
_RATIOS = {"compressed_sparse_attention": _FINE, "heavily_compressed_attention": _COARSE}


def latent(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    hidden, heads, rank = shape.hidden_size, shape.attention_heads, shape.query_latent_size
    value, query = config.number("v_head_dim"), heads * shape.head_size
    sizes = {"q_a_proj": (hidden, rank), "q_b_proj": (rank, query)} if rank else {"q_proj": (hidden, query)}
    sizes |= {
        "kv_a_proj_with_mqa": (hidden, shape.latent_size or 0),
        "kv_b_proj": (config.number("kv_lora_rank"), heads * (config.number("qk_nope_head_dim") + value)),
        "o_proj": (heads * value, hidden),
    }
    if config.get("mla_use_output_gate"):
        sizes["g_proj"] = (hidden, heads * value)
    linears = [
        Linear(f"self_attn.{name}", *size, replicated="_a_proj" in name) for name, size in sizes.items()
    ]
    return Mixer(linears, [LayerCache(values=shape.latent_size or 0)])


def sparse(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """An indexer selects the tokens to read. A layer without one takes the selection of an earlier layer."""
    mixer = latent(decoder, config, shape, number)
    caches = [mixer.caches[0].replace(selected=config.number("index_topk"))]
    if not _has_indexer(config, number):
        return mixer._replace(caches=caches)
    keys = Linear("self_attn.indexer.wk", shape.hidden_size, config.number("index_head_dim"), replicated=True)
    linears = [*mixer.linears, keys, *_indexer("self_attn", config, shape)]
    return Mixer(linears, [*caches, index_cache(config)])


def _has_indexer(config: Settings, number: int) -> bool:
    if isinstance(pattern := config.get("index_topk_pattern"), str | list):
        return number >= len(pattern) or bool(pattern[number] != "S")
    skipped = (
        config.number("index_skip_topk_offset", default=0) if "index_skip_topk_offset" in config.given else 2
    )
    return max(number - skipped + 1, 0) % config.number("index_topk_freq", default=1) == 0


def _indexer(module: str, config: Settings, shape: ModelFacts) -> list[Linear]:
    heads, rank = config.number("index_n_heads"), config.number("q_lora_rank")
    return [
        Linear(f"{module}.indexer.wq_b", rank, heads * config.number("index_head_dim"), replicated=True),
        Linear(
            f"{module}.indexer.weights_proj", shape.hidden_size, heads, replicated=True, quantizable=False
        ),
    ]


def index_cache(config: Settings) -> LayerCache:
    """FP8, with a 32-bit scale for every 128 values."""
    size = config.number("index_head_dim")
    return LayerCache(fixed_bytes=size + size // 128 * _FLOAT32)


def compressed(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """DeepSeek V4: a short window of tokens, and one entry for each run of older ones."""
    hidden, size, rank = shape.hidden_size, shape.head_size, config.number("q_lora_rank")
    query, groups = shape.attention_heads * size, config.number("o_groups")
    output, streams = groups * config.number("o_lora_rank"), config.number("hc_mult")
    linears = [
        Linear("attn.wq_a", hidden, rank, replicated=True),
        Linear("attn.wq_b", rank, query),
        Linear("attn.wkv", hidden, size, replicated=True),
        Linear("attn.wo_a", query // groups, output),
        Linear("attn.wo_b", output, hidden),
        # Hyper-connections mix the residual streams, before attention and before the experts.
        Linear("hc_fn", streams * hidden, (2 + streams) * streams, 2, replicated=True, quantizable=False),
    ]
    # FP8 with a scale for every 64 values and one of padding, except the rotated part, which has 16 bits.
    rotated = config.number("qk_rope_head_dim", default=64)
    entry = size + rotated + max(size - rotated, 0) // 64 + 1
    caches = [LayerCache(fixed_bytes=entry, window=config.number("sliding_window"))]
    ratio = _ratio(config, number)
    if ratio == 1:
        return Mixer(linears, caches, groups)
    overlap, selected = 1, None
    if ratio == _FINE:
        overlap, selected = 2, config.number("index_topk")
        size += config.number("index_head_dim")
        linears += _indexer("attn", config, shape)
        caches.append(index_cache(config).replace(compression=ratio))
    # A compressor keeps the values and gates of the tokens that it has not merged yet.
    pending = 2 * overlap * size
    linears.append(Linear("attn.compressor", hidden, pending, replicated=True, quantizable=False))
    caches.append(LayerCache(fixed_bytes=entry, compression=ratio, selected=selected))
    caches.append(LayerCache(fixed_bytes=pending * _FLOAT32, window=overlap * ratio))
    return Mixer(linears, caches, groups)


def _ratio(config: Settings, number: int) -> int:
    ratios = config.items("compress_ratios") or [
        _RATIOS.get(str(each), 0) for each in config.items("layer_types")
    ]
    if number >= len(ratios) or ratios[number] not in (0, 1, _FINE, _COARSE):
        raise config.malformed("compress_ratios", f"a list with 0, {_FINE} or {_COARSE} for each layer")
    return max(int(ratios[number]), 1)
