"""BERT, DistilBERT, MPNet and the RoBERTa family as CTranslate2 models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ctranslate2.specs import TransformerEncoderModelSpec, TransformerEncoderSpec
from ctranslate2.specs.common_spec import EmbeddingsMerge

from ..translators import activation_of
from ..weights import Config, Refusal, Weights
from .head import Classifier


@dataclass(frozen=True)
class Family:
    """The names of its modules in the weights. The defaults are BERT's."""

    # Of the encoder's tensors, in a model that was saved with a head.
    prefix: str = "bert."
    layers: str = "encoder.layer"
    # Query, key, value and output.
    attention: tuple[str, ...] = ("self.query", "self.key", "self.value", "output.dense")
    attention_norm: str = "attention.output.LayerNorm"
    feed_forward: tuple[str, str] = ("intermediate.dense", "output.dense")
    feed_forward_norm: str = "output.LayerNorm"
    classifier: tuple[str, str] = ("bert.pooler.dense", "classifier")
    has_token_types: bool = True
    # Positions are counted from after the padding token's id.
    skips_positions: bool = False


_ROBERTA = Family("roberta.", classifier=("classifier.dense", "classifier.out_proj"), skips_positions=True)
FAMILIES = {
    "bert": Family(),
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert"), _ROBERTA),
    "mpnet": replace(
        _ROBERTA,
        prefix="mpnet.",
        attention=tuple(f"attn.{part}" for part in "qkvo"),
        attention_norm="attention.LayerNorm",
        has_token_types=False,
    ),
    "distilbert": Family(
        prefix="distilbert.",
        layers="transformer.layer",
        attention=("q_lin", "k_lin", "v_lin", "out_lin"),
        attention_norm="sa_layer_norm",
        feed_forward=("ffn.lin1", "ffn.lin2"),
        feed_forward_norm="output_layer_norm",
        classifier=("pre_classifier", "classifier"),
        has_token_types=False,
    ),
}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}
# transformers has these as constants, whatever config.json says.
MPNET_BUCKETS, MPNET_MAX_DISTANCE, MPNET_PADDING = 32, 128, 1


def convert(config: Config, weights: Weights) -> Any:
    config = _with_common_keys(config)
    family, relative = FAMILIES[config["model_type"]], config["model_type"] == "mpnet"
    root = family.prefix if f"{family.prefix}embeddings.word_embeddings.weight" in weights.unread else ""
    token_types = config.get("type_vocab_size", 2) if family.has_token_types else 0
    encoder = TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=activation_of(config.get("hidden_act", "gelu")),
        layernorm_embedding=True,
        num_source_embeddings=2 if token_types or relative else 1,
        embeddings_merge=EmbeddingsMerge.ADD,
        relative_attention_bias=relative,
    )
    _fill_embeddings(encoder, f"{root}embeddings", token_types, config, weights)
    for index, layer in enumerate(encoder.layer):
        _fill_layer(layer, f"{root}{family.layers}.{index}", config, weights)
    if relative:
        name = f"{root}encoder.relative_attention_bias.weight"
        bias = weights.take(name, MPNET_BUCKETS, config["num_attention_heads"])
        for layer in encoder.layer:
            layer.self_attention.relative_attention_bias = bias
            layer.self_attention.relative_attention_max_distance = np.int32(MPNET_MAX_DISTANCE)
    # What lies outside the encoder is a head for some other task.
    inside = tuple(f"{root}{part}." for part in ("embeddings", "encoder", "transformer"))
    weights.refuse_unread("position_ids", *(name for name in weights.unread if not name.startswith(inside)))
    spec = TransformerEncoderModelSpec(encoder)
    spec.register_vocabulary([str(token) for token in range(config["vocab_size"])])
    spec.config.bos_token = spec.config.eos_token = spec.config.unk_token = "0"
    spec.config.layer_norm_epsilon = config.get("layer_norm_eps", 1e-12)
    # For the Triton model.
    spec.config.add_attribute("token_types", token_types)
    spec.config.add_attribute("takes_positions", relative)
    return spec


def read_classifier(config: Config, weights: Weights) -> Classifier:
    config = _with_common_keys(config)
    hidden, (dense, output) = config["hidden_size"], FAMILIES[config["model_type"]].classifier
    return Classifier(
        weights.take(f"{dense}.weight", hidden, hidden),
        weights.take(f"{dense}.bias", hidden),
        weights.take(f"{output}.weight", 1, hidden),
        weights.take(f"{output}.bias", 1),
        relu=config["model_type"] == "distilbert",
    )


def _with_common_keys(config: Config) -> Config:
    renamed = _DISTILBERT_KEYS if config["model_type"] == "distilbert" else {}
    return {renamed.get(key, key): value for key, value in config.items() if value is not None}


def _fill_embeddings(encoder: Any, prefix: str, token_types: int, config: Config, weights: Weights) -> None:
    hidden, is_mpnet = config["hidden_size"], config["model_type"] == "mpnet"
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights.take(
        f"{prefix}.word_embeddings.weight", config["vocab_size"], hidden
    )
    rows = config.get("max_position_embeddings", 512)
    positions = weights.take(f"{prefix}.position_embeddings.weight", rows, hidden)
    if FAMILIES[config["model_type"]].skips_positions:
        positions = positions[(MPNET_PADDING if is_mpnet else config.get("pad_token_id", 1)) + 1 :]
    if is_mpnet:
        # CTranslate2 adds no absolute positions beside a relative bias, so they go in as token types.
        encoder.embeddings[1].weight = positions
    else:
        encoder.position_encodings.encodings = positions
    if token_types:
        encoder.embeddings[1].weight = weights.take(
            f"{prefix}.token_type_embeddings.weight", token_types, hidden
        )
    _fill_norm(encoder.layernorm_embedding, f"{prefix}.LayerNorm", hidden, weights)


def _fill_layer(layer: Any, prefix: str, config: Config, weights: Weights) -> None:
    family, hidden, inner = FAMILIES[config["model_type"]], config["hidden_size"], config["intermediate_size"]
    *inputs, output = (f"{prefix}.attention.{name}" for name in family.attention)
    widening, narrowing = (f"{prefix}.{name}" for name in family.feed_forward)
    if missing := [
        name for name in (*inputs, output, widening, narrowing) if f"{name}.bias" not in weights.unread
    ]:
        raise Refusal(f"damaged weights: {missing[0]}.bias is missing")
    weights.stack(layer.self_attention.linear[0], hidden, dict.fromkeys(inputs, int(hidden)))
    weights.stack(layer.self_attention.linear[1], hidden, {output: hidden})
    _fill_norm(layer.self_attention.layer_norm, f"{prefix}.{family.attention_norm}", hidden, weights)
    weights.stack(layer.ffn.linear_0, hidden, {widening: inner})
    weights.stack(layer.ffn.linear_1, inner, {narrowing: hidden})
    _fill_norm(layer.ffn.layer_norm, f"{prefix}.{family.feed_forward_norm}", hidden, weights)


def _fill_norm(spec: Any, name: str, hidden: int, weights: Weights) -> None:
    # Google's own checkpoints keep TensorFlow's names.
    kinds = ("gamma", "beta") if f"{name}.gamma" in weights.unread else ("weight", "bias")
    spec.gamma, spec.beta = (weights.take(f"{name}.{kind}", hidden) for kind in kinds)
