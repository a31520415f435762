"""T5, mT5, BART and mBART as CTranslate2 models."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ctranslate2.specs import Activation, TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec

from .weights import Config, Refusal, Weights

ACTIVATIONS = {
    "relu": Activation.RELU,
    "gelu": Activation.GELU,
    "gelu_new": Activation.GELUTanh,
    "gelu_pytorch_tanh": Activation.GELUTanh,
    "silu": Activation.SWISH,
    "swish": Activation.SWISH,
}
# BART's tables of positions begin with two rows that are never used.
BART_FIRST_POSITION = 2


def t5(config: Config, weights: Weights) -> Any:
    multilingual = config["model_type"] == "mt5"
    feed_forward = config.get("feed_forward_proj", "gated-gelu" if multilingual else "relu")
    activation = "gelu_new" if feed_forward == "gated-gelu" else feed_forward.removeprefix("gated-")
    shared = {
        "activation": activation_of(config.get("dense_act_fn", activation)),
        "ffn_glu": feed_forward.startswith("gated-"),
        "relative_attention_bias": True,
        "rms_norm": True,
    }
    layers, heads = config["num_layers"], config["num_heads"]
    spec = TransformerSpec(
        TransformerEncoderSpec(layers, heads, **shared),
        TransformerDecoderSpec(config.get("num_decoder_layers") or layers, heads, **shared),
    )
    spec.config.layer_norm_epsilon = config.get("layer_norm_epsilon", 1e-6)
    _fill_vocabulary(spec, "", config, weights)
    # transformers 5 writes the first key; earlier releases scale whatever is tied.
    if config.get("scale_decoder_outputs", not multilingual and config.get("tie_word_embeddings", True)):
        spec.decoder.scale_outputs = config["d_model"] ** -0.5
    _fill_t5_stack(spec.encoder, "encoder", config, weights)
    _fill_t5_stack(spec.decoder, "decoder", config, weights)
    # The first checkpoints saved a bias that the model does not use.
    weights.refuse_unread("EncDecAttention.relative_attention_bias.weight")
    return spec


def _fill_t5_stack(stack: Any, prefix: str, config: Config, weights: Weights) -> None:
    hidden, heads, inner = config["d_model"], config["num_heads"], config["d_ff"]
    width = heads * config.get("d_kv", 64)
    bias = weights.take(
        f"{prefix}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        config.get("relative_attention_num_buckets", 32),
        heads,
    )
    stack.scale_embeddings = False
    stack.layer_norm.gamma = weights.take(f"{prefix}.final_layer_norm.weight", hidden)
    for index, layer in enumerate(stack.layer):
        block = f"{prefix}.block.{index}.layer"
        attentions = {"SelfAttention": layer.self_attention}
        if prefix == "decoder":
            attentions["EncDecAttention"] = layer.attention
        for number, (name, attention) in enumerate(attentions.items()):
            _fill_attention(
                attention, [f"{block}.{number}.{name}.{part}" for part in "qkvo"], width, hidden, weights
            )
            attention.queries_scale = 1.0
        for number, part in enumerate([*attentions.values(), layer.ffn]):
            part.layer_norm.gamma = weights.take(f"{block}.{number}.layer_norm.weight", hidden)
        layer.self_attention.relative_attention_bias = bias
        distance = config.get("relative_attention_max_distance", 128)
        layer.self_attention.relative_attention_max_distance = np.int32(distance)
        dense = f"{block}.{len(attentions)}.DenseReluDense"
        if hasattr(layer.ffn, "linear_0_noact"):
            weights.stack(layer.ffn.linear_0, hidden, {f"{dense}.wi_0": inner})
            weights.stack(layer.ffn.linear_0_noact, hidden, {f"{dense}.wi_1": inner})
        else:
            weights.stack(layer.ffn.linear_0, hidden, {f"{dense}.wi": inner})
        weights.stack(layer.ffn.linear_1, inner, {f"{dense}.wo": hidden})


def bart(config: Config, weights: Weights) -> Any:
    shared = {
        "activation": activation_of(config.get("activation_function", "gelu")),
        "pre_norm": config["model_type"] == "mbart",
        "layernorm_embedding": True,
    }
    spec = TransformerSpec(
        TransformerEncoderSpec(config["encoder_layers"], config["encoder_attention_heads"], **shared),
        TransformerDecoderSpec(config["decoder_layers"], config["decoder_attention_heads"], **shared),
    )
    # Meta's own checkpoints, such as bart-large-cnn, were saved without the head and its prefix.
    root = "model." if any(name.startswith("model.") for name in weights.unread) else ""
    _fill_vocabulary(spec, root, config, weights)
    if "final_logits_bias" in weights.unread:
        spec.decoder.projection.bias = weights.take("final_logits_bias", 1, config["vocab_size"])[0]
    _fill_bart_stack(spec.encoder, root, "encoder", config, weights)
    _fill_bart_stack(spec.decoder, root, "decoder", config, weights)
    weights.refuse_unread("coder.version")
    return spec


def _fill_bart_stack(stack: Any, root: str, side: str, config: Config, weights: Weights) -> None:
    def norm(spec: Any, name: str) -> None:
        spec.gamma, spec.beta = (weights.take(f"{name}.{kind}", hidden) for kind in ("weight", "bias"))

    prefix, hidden, inner = root + side, config["d_model"], config[f"{side}_ffn_dim"]
    rows = config.get("max_position_embeddings", 1024) + BART_FIRST_POSITION
    positions = weights.take(f"{prefix}.embed_positions.weight", rows, hidden)
    stack.position_encodings.encodings = positions[BART_FIRST_POSITION:]
    stack.scale_embeddings = bool(config.get("scale_embedding"))
    norm(stack.layernorm_embedding, f"{prefix}.layernorm_embedding")
    if stack.pre_norm:
        norm(stack.layer_norm, f"{prefix}.layer_norm")
    for index, layer in enumerate(stack.layer):
        block = f"{prefix}.layers.{index}"
        attentions = {"self_attn": layer.self_attention}
        if side == "decoder":
            attentions["encoder_attn"] = layer.attention
        for name, attention in attentions.items():
            parts = [f"{block}.{name}.{part}_proj" for part in ("q", "k", "v", "out")]
            _fill_attention(attention, parts, hidden, hidden, weights)
            norm(attention.layer_norm, f"{block}.{name}_layer_norm")
        weights.stack(layer.ffn.linear_0, hidden, {f"{block}.fc1": inner})
        weights.stack(layer.ffn.linear_1, inner, {f"{block}.fc2": hidden})
        norm(layer.ffn.layer_norm, f"{block}.final_layer_norm")


def activation_of(name: str) -> Any:
    if name not in ACTIVATIONS:
        raise Refusal(f"unsupported activation {name}")
    return ACTIVATIONS[name]


def _fill_attention(attention: Any, names: list[str], width: int, hidden: int, weights: Weights) -> None:
    """Cross-attention keeps its query apart from its key and value."""
    query, key, value, output = names
    *inputs, last = attention.linear
    groups = [[query, key, value]] if len(inputs) == 1 else [[query], [key, value]]
    for linear, group in zip(inputs, groups, strict=True):
        weights.stack(linear, hidden, dict.fromkeys(group, width))
    weights.stack(last, width, {output: hidden})


def _fill_vocabulary(spec: Any, root: str, config: Config, weights: Weights) -> None:
    """A file may hold tied embeddings under any of their names, or under several."""
    shape = config["vocab_size"], config["d_model"]
    names = [f"{root}{name}.weight" for name in ("shared", "encoder.embed_tokens", "decoder.embed_tokens")]
    names.append("lm_head.weight")
    tables = {name: weights.take(name, *shape) for name in names if name in weights.unread}
    if not tables:
        raise Refusal(f"damaged weights: {names[0]} is missing")
    tied = next(iter(tables.values()))
    spec.encoder.embeddings[0].weight, spec.decoder.embeddings.weight, spec.decoder.projection.weight = (
        tables.get(name, tied) for name in names[1:]
    )
    vocabulary = [str(token) for token in range(config["vocab_size"])]
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    # The start and end tokens keep names that no id spells: CTranslate2 skips a prompt of only those.
    spec.config.unk_token = "0"
    # Each request brings its own.
    spec.config.decoder_start_token = None


BY_MODEL_TYPE: dict[str, Callable[[Config, Weights], Any]] = {
    "t5": t5,
    "mt5": t5,
    "bart": bart,
    "mbart": bart,
}
