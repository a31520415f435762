"""Attention with a key and a value for each token and head."""

from llm_operator.api.facts import LayerCache, ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.families import Decoder
from llm_operator.models.layers.parts import Linear, Mixer


def window_of(shape: ModelFacts, number: int) -> int | None:
    pattern = shape.window_pattern or "F"
    return shape.sliding_window if pattern[number % len(pattern)] == "S" else None


def _mixer(
    decoder: Decoder, shape: ModelFacts, number: int, heads: int, kv_heads: int, key: int, value: int
) -> Mixer:
    *names, output = decoder.attention
    widths = (heads * key + (heads * value if decoder.output_gate else 0), kv_heads * key, kv_heads * value)
    sizes = zip(names, widths if len(names) > 1 else [sum(widths)], strict=True)
    inputs = [Linear(name, shape.hidden_size, width) for name, width in sizes]
    cache = LayerCache(heads=kv_heads, values=key + value, window=window_of(shape, number))
    return Mixer([*inputs, Linear(output, heads * value, shape.hidden_size)], [cache])


def plain(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    size = shape.head_size
    return _mixer(decoder, shape, number, shape.attention_heads, shape.kv_heads, size, size)


def chunked(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """Llama 4's layers with RoPE see only their own chunk of the sequence."""
    mixer, marks = plain(decoder, config, shape, number), config.items("no_rope_layers")
    local = marks[number] if number < len(marks) else (number + 1) % 4
    chunk = config.number("attention_chunk_size", default=0) if local else 0
    return mixer._replace(caches=[mixer.caches[0].replace(window=chunk or None)])


def gemma4(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """Full attention has fewer and larger heads. The last layers may read the cache of earlier ones."""
    full = window_of(shape, number) is None
    keys_are_values = full and config.get("attention_k_eq_v")
    size = config.number("global_head_dim", default=512) if full else shape.head_size
    kv_heads = shape.kv_heads
    if keys_are_values:
        kv_heads = config.number("num_global_key_value_heads", default=kv_heads)
    # transformers saves the same again as overrides, by the layer's number.
    overrides = Settings(config.section("per_layer_config"))
    for name in (name for name in overrides.given if name.lstrip("0") == str(number).lstrip("0")):
        own = Settings(overrides.section(name))
        size, kv_heads = (
            own.number("head_dim", default=size),
            own.number("num_key_value_heads", default=kv_heads),
        )
    mixer = _mixer(decoder, shape, number, shape.attention_heads, kv_heads, size, size)
    query, key, _, output = mixer.linears
    if number >= shape.layers - config.number("num_kv_shared_layers", default=0):
        return Mixer([query, output])
    return mixer._replace(linears=[query, key, output]) if keys_are_values else mixer


def mimo(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """Values are narrower than keys, and the sliding layers have sizes of their own."""
    value = config.number("v_head_dim", default=shape.head_size)
    if window_of(shape, number) is None:
        return _mixer(decoder, shape, number, shape.attention_heads, shape.kv_heads, shape.head_size, value)
    return _mixer(
        decoder,
        shape,
        number,
        config.number("swa_num_attention_heads", default=shape.attention_heads),
        config.number("swa_num_key_value_heads", default=2 * shape.kv_heads),
        config.number("swa_head_dim", default=shape.head_size),
        config.number("swa_v_head_dim", default=value),
    )


def block_sparse(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """MiniMax M3: an indexer with 16-bit keys of its own selects the blocks that a token reads."""
    mixer, sparse = plain(decoder, config, shape, number), Settings(config.section("sparse_attention_config"))
    marks = sparse.items("sparse_attention_freq")
    if number >= len(marks) or not marks[number]:
        return mixer
    size, hidden = sparse.number("sparse_index_dim"), shape.hidden_size
    indexer = [
        Linear("self_attn.index_q_proj", hidden, sparse.number("sparse_num_index_heads") * size),
        Linear("self_attn.index_k_proj", hidden, size, replicated=True),
    ]
    selected = sparse.number("sparse_topk_blocks") * sparse.number("sparse_block_size")
    caches = [
        mixer.caches[0].replace(selected=min(selected, shape.max_positions)),
        LayerCache(fixed_bytes=2 * size),
    ]
    return Mixer([*mixer.linears, *indexer], caches)
