"""A layer's feed-forward block, or its mixture of experts."""

from typing import Any

from llm_operator.api.facts import ModelFacts
from llm_operator.models.config_section import Settings
from llm_operator.models.families import Decoder
from llm_operator.models.layers.parts import Linear
from llm_operator.models.layers.recurrent import nemotron_marks

_LATENT_WIDTH = ("moe_latent_size", "routed_expert_hidden_size")
_SHARED_WIDTH = (
    "shared_expert_intermediate_size",
    "moe_shared_expert_intermediate_size",
    "shared_intermediate_size",
)


def sparse_layers(config: Settings, layers: int) -> set[int]:
    """The layers that have experts, in a mixture-of-experts model."""
    if listed := config.items("moe_layers"):
        return {number for number in range(layers) if number in listed}
    marks = config.get("moe_layer_freq")
    if not isinstance(marks, list):
        marks = [kind != "dense" for kind in config.items("mlp_layer_types")]
    if marks := marks or [mark == "E" for mark in nemotron_marks(config)]:
        return {number for number, mark in enumerate(marks[:layers]) if mark}
    first, dense = config.number("first_k_dense_replace", default=0), config.items("mlp_only_layers")
    step = config.number("decoder_sparse_step", "interleave_moe_layer_step", default=1)
    return {number for number in range(first, layers) if (number + 1) % step == 0 and number not in dense}


def read_experts(decoder: Decoder, config: Settings, layers: int, hidden: int, width: int) -> dict[str, Any]:
    """Fields of ModelFacts. `width` is that of a dense layer."""
    experts = config.number("num_local_experts", "num_experts", "n_routed_experts", default=0)
    sparse = sparse_layers(config, layers) if experts and config.get("enable_moe_block", default=True) else ()
    if not sparse:
        return {}
    size = config.number("moe_intermediate_size", "expert_intermediate_size", default=0) or config.number(
        "intermediate_size", default=width
    )
    shared = config.number("n_shared_experts", "num_shared_experts", default=0) * size
    if decoder.always_shares:
        shared = config.number("intermediate_size", default=width)
    active = config.number("num_experts_per_tok", "num_experts_per_token", "top_k_experts", default=experts)
    fields = {
        "experts": experts,
        "active_experts": min(active, experts),
        "expert_size": size,
        "shared_expert_size": config.number(*_SHARED_WIDTH, default=0) or shared,
        "dense_layers": layers - len(sparse),
    }
    weights = (3 if decoder.gated else 2) * (config.number(*_LATENT_WIDTH, default=0) or hidden) * size
    return fields | ({"expert_weights": weights} if weights != 3 * hidden * size else {})


def _block(
    decoder: Decoder, module: str, names: tuple[str, ...], hidden: int, width: int, copies: int = 1
) -> list[Linear]:
    *widening, narrowing = (f"{module}.{name}".lstrip(".") for name in names)
    outputs = (2 if decoder.gated else 1) * width // len(widening)
    found = [Linear(name, hidden, outputs, copies) for name in widening]
    return [*found, Linear(narrowing, width, hidden, copies)] if width else []


def dense(decoder: Decoder, config: Settings, shape: ModelFacts, number: int) -> list[Linear]:
    if decoder.mixer == "mamba" and nemotron_marks(config)[number] != "-":
        return []
    width = shape.intermediate_size
    # Gemma 4 spends on it what a layer saves by reading another's cache.
    if config.get("use_double_wide_mlp") and number >= shape.layers - config.number(
        "num_kv_shared_layers", default=0
    ):
        width *= 2
    return _block(decoder, decoder.block, decoder.feed_forward, shape.hidden_size, width)


def experts(decoder: Decoder, config: Settings, shape: ModelFacts) -> list[Linear]:
    """Routers are left out: no format quantizes them."""
    block = decoder.block if decoder.expert_block is None else decoder.expert_block
    hidden, latent = shape.hidden_size, config.number(*_LATENT_WIDTH, default=0)
    names = decoder.expert or decoder.feed_forward
    found = _block(
        decoder, f"{block}.experts.0", names, latent or hidden, shape.expert_size or 0, shape.experts
    )
    shared = f"{block}.{decoder.shared_experts}"
    found += _block(decoder, shared, decoder.feed_forward, hidden, shape.shared_expert_size)
    if latent:
        found.append(Linear(f"{block}.latent_proj", hidden, latent, 2, replicated=True, quantizable=False))
    return found
