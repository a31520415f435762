"""Reads an EAGLE 3 head: a few decoder layers that draft tokens from its target model's hidden states."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from llm_operator.api.facts import DraftFacts, LayerCache
from llm_operator.models.config_section import Settings
from llm_operator.models.parameters.safetensors_header import Tensor
from llm_operator.portable.report import Failure

# The families whose layers the servers build a head from, as vLLM 0.32.0 registers them.
FAMILIES = ("Llama", "Qwen3", "Qwen2_5vl", "Qwen3vl", "MiniMaxM2", "DeepseekV2", "DeepseekV3")
_SPECULATORS_FAMILIES = {"llama": "Llama", "qwen3": "Qwen3"}
_MARK = "Eagle3"
_LAYER_IDS = "eagle_aux_hidden_state_layer_ids"
# Unless a head names them: an early, a middle and a late layer.
_DEFAULT_STATES = 3
_FIX = "Point its uri at an EAGLE 3 head that was trained for spec.model."


def read_draft(content: str, config: dict[str, Any], tensors: Mapping[str, Tensor] | None) -> DraftFacts:
    """Without `tensors`, the head is assumed to have 16 bits and an embedding of its own."""
    outer, speculators = Settings(config), "speculators_model_type" in config
    layer, family = _speculators_layer(outer) if speculators else _plain_layer(outer)
    # EAGLE 1 and 2 have no such norm.
    if tensors is not None and not any("hidden_norm" in name for name in tensors):
        raise _no_head("its weights have no hidden_norm")
    hidden, vocabulary = layer.number("hidden_size"), layer.number("vocab_size")
    target_hidden, read = outer.number("target_hidden_size", default=hidden), _target_layers(outer)
    last_state_only = outer.section("eagle_config").get("use_aux_hidden_state") is False
    states = 1 if last_state_only else len(read) or _DEFAULT_STATES
    split = _layer_parameters(layer) + outer.number("draft_vocab_size", default=vocabulary) * hidden
    has_embedding = tensors is None or any("embed_tokens" in name for name in tensors)
    whole = states * target_hidden * hidden + has_embedding * vocabulary * hidden
    try:
        return DraftFacts(
            content=content,
            family=family,
            model_type=layer.model_type,
            speculators=speculators,
            target_hidden_size=target_hidden,
            target_layers=[] if last_state_only else read,
            hidden_states=states,
            vocab_size=vocabulary,
            attention_heads=layer.number("num_attention_heads"),
            intermediate_size=layer.number("intermediate_size"),
            cache=_cache(layer),
            # Packed weights have fewer elements than parameters, and experts are more than the formula knows.
            parameters=max(split + whole, sum(each.elements for each in (tensors or {}).values())),
            replicated_parameters=whole,
            weight_bytes=sum(each.size for each in tensors.values()) if tensors else 2 * (split + whole),
        )
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        raise Failure("ModelUnreadable", f"config.json gives an impossible {name}. {_FIX}") from error


def _no_head(cause: str) -> Failure:
    return Failure("UnsupportedArchitecture", f"This is not an EAGLE 3 head: {cause}. {_FIX}")


def _unknown_layers(outer: Settings, name: object) -> Failure:
    cause = "are of a kind that no server has"
    if outer.get("auto_map"):
        cause = "load only with Python code from its repository, which is never run"
    kinds = ", ".join(FAMILIES)
    return Failure(
        "UnsupportedArchitecture",
        f"The layers of this head ({name!s:.80}) {cause}. Point its uri at a head with layers of: {kinds}.",
    )


def _speculators_layer(outer: Settings) -> tuple[Settings, str]:
    if (algorithm := outer.get("speculators_model_type")) != "eagle3":
        raise _no_head(f"its speculators_model_type is {algorithm!s:.80}")
    # vLLM recognizes the layout by it.
    if outer.get("speculators_config") is None:
        raise outer.malformed("speculators_config", "an object")
    values = outer.section("transformer_layer_config")
    model_type = str(values.get("model_type", "llama"))
    if model_type not in _SPECULATORS_FAMILIES:
        raise _unknown_layers(outer, model_type)
    return Settings(values, model_type), _SPECULATORS_FAMILIES[model_type]


def _plain_layer(outer: Settings) -> tuple[Settings, str]:
    """Its architecture is its family's, with the mark before it, after it or left out."""
    architecture = str(next(iter(outer.items("architectures")), ""))
    if _MARK not in architecture and not outer.get("draft_vocab_size"):
        raise _no_head(f"config.json describes {architecture or 'a model':.80} without a draft_vocab_size")
    family = architecture.removeprefix(_MARK).removesuffix(_MARK).removesuffix("ForCausalLM")
    if family not in FAMILIES:
        raise _unknown_layers(outer, architecture)
    if not isinstance(model_type := outer.get("model_type"), str):
        raise outer.malformed("model_type", "a name")
    return Settings(outer.given, model_type), family


def _target_layers(outer: Settings) -> list[int]:
    """At the top of config.json an id counts the layers before a state. In eagle_config it is a layer's index."""
    for section, offset in ((outer, 0), (Settings(outer.section("eagle_config")), 1)):
        if ids := section.items(_LAYER_IDS):
            if any(type(each) is not int or each < 0 for each in ids):
                raise section.malformed(_LAYER_IDS, "a list of layer numbers")
            return [each + offset for each in ids]
    return []


def _head_size(layer: Settings) -> int:
    return layer.number(
        "head_dim", default=layer.number("hidden_size") // layer.number("num_attention_heads")
    )


def _cache(layer: Settings) -> LayerCache:
    layers = layer.number("num_hidden_layers")
    if layer.get("kv_lora_rank"):
        return LayerCache(
            layers=layers, values=layer.number("kv_lora_rank") + layer.number("qk_rope_head_dim")
        )
    heads = layer.number("num_key_value_heads", default=layer.number("num_attention_heads"))
    return LayerCache(layers=layers, heads=heads, values=2 * _head_size(layer))


def _layer_parameters(layer: Settings) -> int:
    """The first layer's attention reads a token's embedding beside the hidden state, so its input is twice as wide."""
    cache, queries = _cache(layer), layer.number("num_attention_heads") * _head_size(layer)
    inputs = queries + cache.heads * cache.values
    rows = cache.layers * (inputs + queries + 3 * layer.number("intermediate_size")) + inputs
    return rows * layer.number("hidden_size")
