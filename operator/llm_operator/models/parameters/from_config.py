"""Counts a language model's parameters from config.json."""

from collections.abc import Iterator
from typing import NamedTuple

from llm_operator.api.facts import ANY_LENGTH, ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.families import Decoder


class Linear(NamedTuple):
    """A module that may be quantized. A layer's first expert stands for all of them, as they share a format."""

    name: str
    inputs: int
    outputs: int
    copies: int = 1

    @property
    def weights(self) -> int:
        return self.inputs * self.outputs * self.copies


def sparse_layers(config: Settings, layers: int) -> set[int]:
    """The layers that have experts, in a mixture-of-experts model."""
    if listed := config.items("moe_layers"):
        return {number for number in range(layers) if number in listed}
    first, dense = config.number("first_k_dense_replace", default=0), config.items("mlp_only_layers")
    step = config.number("decoder_sparse_step", "interleave_moe_layer_step", default=1)
    return {number for number in range(first, layers) if (number + 1) % step == 0 and number not in dense}


def linears(decoder: Decoder, config: Settings, shape: ModelFacts) -> Iterator[Linear]:
    """Of all layers. Routers are left out: no format quantizes them."""
    sparse = sparse_layers(config, shape.layers) if shape.experts else set()
    for number in range(shape.layers):
        for linear in layer_linears(decoder, config, shape, sparse=number in sparse):
            yield linear._replace(name=f"{decoder.prefix}.{number}.{linear.name}")


def layer_linears(decoder: Decoder, config: Settings, shape: ModelFacts, *, sparse: bool) -> list[Linear]:
    def feed_forward(module: str, width: int, copies: int = 1) -> list[Linear]:
        *widening, narrowing = (f"{module}.{name}".lstrip(".") for name in decoder.feed_forward)
        outputs = (2 if decoder.gated else 1) * width // len(widening)
        found = [Linear(name, shape.hidden_size, outputs, copies) for name in widening]
        return [*found, Linear(narrowing, width, shape.hidden_size, copies)] if width else []

    attention = _latent_attention(config, shape) if shape.latent_size else _attention(decoder, shape)
    if not sparse:
        return attention + feed_forward(decoder.block, shape.intermediate_size)
    routed = feed_forward(f"{decoder.block}.experts.0", shape.expert_size or 0, shape.experts)
    shared = feed_forward(f"{decoder.block}.{decoder.shared_experts}", shape.shared_expert_size)
    return attention + routed + shared


def _attention(decoder: Decoder, shape: ModelFacts) -> list[Linear]:
    *names, output = decoder.attention
    query, key = shape.attention_heads * shape.head_size, shape.kv_heads * shape.head_size
    widths = (query, key, key) if len(names) > 1 else (query + 2 * key,)
    inputs = [Linear(name, shape.hidden_size, width) for name, width in zip(names, widths, strict=True)]
    return [*inputs, Linear(output, query, shape.hidden_size)]


def _latent_attention(config: Settings, shape: ModelFacts) -> list[Linear]:
    hidden, heads, rank = shape.hidden_size, shape.attention_heads, shape.query_latent_size
    value, query = config.number("v_head_dim"), heads * shape.head_size
    sizes = {"q_a_proj": (hidden, rank), "q_b_proj": (rank, query)} if rank else {"q_proj": (hidden, query)}
    sizes |= {
        "kv_a_proj_with_mqa": (hidden, shape.latent_size or 0),
        "kv_b_proj": (config.number("kv_lora_rank"), heads * (config.number("qk_nope_head_dim") + value)),
        "o_proj": (heads * value, hidden),
    }
    return [Linear(f"self_attn.{name}", *size) for name, size in sizes.items()]


def _embeddings(shape: ModelFacts, width: int) -> int:
    return shape.vocab_size * width * (1 if shape.tied_embeddings else 2)


def count_decoder(decoder: Decoder, config: Settings, shape: ModelFacts) -> int:
    hidden, modules = shape.hidden_size, list(linears(decoder, config, shape))
    biased = {"none": (), "qkv": decoder.attention[:-1], "all": ("",)}[decoder.biases]
    biases = sum(each.outputs * each.copies for each in modules if each.name.endswith(biased))
    routers = (shape.layers - shape.dense_layers) * shape.experts * hidden
    norms = (decoder.norms * shape.layers + 1) * hidden * (2 if decoder.biases == "all" else 1)
    norms += 2 * shape.head_size * shape.layers if decoder.head_norms else 0
    positions = shape.max_positions * hidden if decoder.learned_positions else 0
    # OPT may embed in fewer dimensions, and project to and from them.
    width = config.number("word_embed_proj_dim", default=hidden)
    embeddings = _embeddings(shape, width) + (2 * width * hidden if width != hidden else 0)
    return sum(each.weights for each in modules) + biases + routers + norms + positions + embeddings


def count_encoder_and_decoder(config: Settings, shape: ModelFacts) -> int:
    """Without biases and norms. A decoder layer attends twice: to itself and to the encoder."""
    hidden, encoder, decoder = shape.hidden_size, shape.encoder_layers, shape.layers
    widths = decoder * shape.intermediate_size
    widths += encoder * config.number("encoder_ffn_dim", default=shape.intermediate_size)
    feed_forward = (3 if str(config.get("feed_forward_proj")).startswith("gated") else 2) * hidden * widths
    attention = (encoder + 2 * decoder) * 4 * hidden * shape.attention_heads * shape.head_size
    positions = 0 if shape.max_positions == ANY_LENGTH else 2 * shape.max_positions * hidden
    return attention + feed_forward + positions + _embeddings(shape, hidden)
