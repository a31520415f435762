"""Mamba and linear attention, which keep a state of a fixed size for each request."""

import math

from llm_operator.api.facts import LayerCache, ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.families import Decoder
from llm_operator.models.layers import attention, latent
from llm_operator.models.layers.parts import Linear, Mixer

_NEMOTRON_MARKS = {"mamba": "M", "linear_attention": "M", "attention": "*", "full_attention": "*", "moe": "E"}


def _state(heads: int, channels: int, kernel: int, values: int, dtype: object) -> LayerCache:
    """The convolution's last inputs, in 16 bits, and the recurrence's `values`."""
    size = 2 * channels * (kernel - 1) + values * (4 if dtype == "float32" else 2)
    return LayerCache(heads=heads, fixed_bytes=math.ceil(size / heads), recurrent=True)


def gated_delta(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """Qwen's Gated DeltaNet, with full attention in some layers."""
    kinds, every = config.items("layer_types"), config.number("full_attention_interval", default=4)
    if kinds[number] != "linear_attention" if number < len(kinds) else (number + 1) % every == 0:
        return attention.plain(decoder, config, shape, number)
    key_heads, heads = config.number("linear_num_key_heads"), config.number("linear_num_value_heads")
    key, inner = config.number("linear_key_head_dim"), heads * config.number("linear_value_head_dim")
    hidden, kernel = shape.hidden_size, config.number("linear_conv_kernel_dim")
    channels = 2 * key_heads * key + inner
    linears = [
        Linear("linear_attn.in_proj_qkv", hidden, channels),
        Linear("linear_attn.in_proj_z", hidden, inner),
        Linear("linear_attn.in_proj_ba", hidden, 2 * heads, quantizable=False),
        Linear("linear_attn.conv1d", kernel, channels, quantizable=False),
        Linear("linear_attn.out_proj", inner, hidden),
    ]
    groups = math.gcd(key_heads, heads)
    return Mixer(
        linears, [_state(groups, channels, kernel, inner * key, config.get("mamba_ssm_dtype"))], groups
    )


def kimi_delta(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """Kimi Delta Attention, with latent attention in some layers. Its lists count layers from 1."""
    section = Settings(config.section("linear_attn_config"))
    if number + 1 not in section.items("kda_layers"):
        return latent.latent(decoder, config, shape, number)
    heads, size = section.number("num_heads"), section.number("head_dim")
    hidden, inner, kernel = shape.hidden_size, heads * size, section.number("short_conv_kernel_size")
    sizes = {f"{part}_proj": (hidden, inner) for part in "qkv"}
    sizes |= {"f_a_proj": (hidden, size), "f_b_proj": (size, inner), "b_proj": (hidden, heads)}
    if section.get("use_full_rank_gate"):
        sizes["g_proj"] = (hidden, inner)
    else:
        sizes |= {"g_a_proj": (hidden, size), "g_b_proj": (size, inner)}
    sizes["o_proj"] = (inner, hidden)
    linears = [
        Linear(f"self_attn.{name}", *each, replicated="_a_proj" in name) for name, each in sizes.items()
    ]
    linears.append(Linear("self_attn.conv1d", kernel, 3 * inner, quantizable=False))
    return Mixer(linears, [_state(heads, 3 * inner, kernel, inner * size, "float32")], heads)


def nemotron_marks(config: Settings) -> str:
    """Each of Nemotron-H's layers is one of: Mamba (M), attention (*), experts (E), a feed-forward block (-)."""
    if config.model_type != "nemotron_h":
        return ""
    kinds = config.items("layers_block_type", "layer_types")
    listed = "".join(_NEMOTRON_MARKS.get(str(kind), "-") for kind in kinds)
    return str(config.get("hybrid_override_pattern", default=listed))


def mamba(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> Mixer:
    """Nemotron-H's Mamba-2."""
    marks = nemotron_marks(config)
    if len(marks) != shape.layers:
        raise config.malformed(
            "hybrid_override_pattern", f"one character for each of the {shape.layers} layers"
        )
    if marks[number] != "M":
        return attention.plain(decoder, config, shape, number) if marks[number] == "*" else Mixer()
    heads, groups, size = (config.number(name) for name in ("mamba_num_heads", "n_groups", "ssm_state_size"))
    inner, kernel = heads * config.number("mamba_head_dim"), config.number("conv_kernel")
    channels = inner + 2 * groups * size
    linears = [
        Linear("mixer.in_proj", shape.hidden_size, inner + channels + heads),
        Linear("mixer.conv1d", kernel, channels, quantizable=False),
        Linear("mixer.out_proj", inner, shape.hidden_size),
    ]
    # A single group is copied to every GPU.
    parts = math.gcd(heads, groups) if groups > 1 else heads
    dtype = config.get("mamba_ssm_cache_dtype", default="float32")
    return Mixer(linears, [_state(parts, channels, kernel, inner * size, dtype)], parts)
