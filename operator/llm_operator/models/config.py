"""Reads a model's facts from config.json, hf_quant_config.json and the safetensors headers."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from llm_operator.api import facts
from llm_operator.api.errors import explain
from llm_operator.api.facts import ANY_LENGTH, ModelFacts
from llm_operator.models import context_length, families
from llm_operator.models.config_section import Settings
from llm_operator.models.encoders import config as encoder_config
from llm_operator.models.layers import feed_forward, stack, unknown
from llm_operator.models.layers.parts import Linear
from llm_operator.models.parameters import from_config, vision_towers
from llm_operator.models.parameters.from_tensors import TensorSummary, missing_layers, summarize
from llm_operator.models.parameters.safetensors_header import Tensor
from llm_operator.models.quantization import Published, read_published
from llm_operator.portable.report import Failure

DTYPE_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2}
# Layers are listed one by one, and their number comes from a tenant's file.
MAX_LAYERS = 1024
_RELATIVE_POSITIONS = ("t5", "mt5", "umt5")
_NARROW_DTYPES = ("float8", "float4", "int", "uint")
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")
_TIED = "tie_word_embeddings"
_WIDTH = ("hidden_size", "n_embd", "n_embed", "d_model")
_FEED_FORWARD_WIDTH = (
    *("intermediate_size_mlp", "dense_intermediate_size", "intermediate_size"),
    *("n_inner", "ffn_dim", "d_ff", "decoder_ffn_dim"),
)

Fields = dict[str, Any]


def read_facts(
    values: Mapping[str, Any],
    tensors: Mapping[str, Tensor] | None = None,
    modelopt_file: Mapping[str, Any] | None = None,
    sentence_files: Mapping[str, Any] | None = None,
) -> ModelFacts:
    """The tensors decide type and size. Without them a figure is computed where it can be, and else left out."""
    try:
        return _read_facts(values, tensors, modelopt_file, sentence_files)
    except ValidationError as error:
        raise Failure(
            "ModelUnreadable", f"config.json: a layer's cache is too large: {error.errors()[0]['msg']}."
        ) from error


def _read_facts(
    values: Mapping[str, Any],
    tensors: Mapping[str, Tensor] | None,
    modelopt_file: Mapping[str, Any] | None,
    sentence_files: Mapping[str, Any] | None,
) -> ModelFacts:
    architectures = values.get("architectures")
    if not isinstance(architectures, list) or not architectures or not isinstance(architectures[0], str):
        raise Failure(
            "UnsupportedArchitecture", "config.json has no `architectures`, so the model's kind is unknown."
        )
    architecture = architectures[0]
    whole, config = _sections(architecture, values)
    if encoder_config.is_encoder(values):
        fields = encoder_config.read_shape(architecture, config, sentence_files or {})
    else:
        fields = _generator_shape(architecture, whole, config)
    shape = _validated(fields | {"dtype": "float32"})
    found = summarize(tensors, shape) if tensors else None
    published, quantization = _quantization(config, modelopt_file, found)
    fields |= quantization | _dtype(config, published, found)
    counted = _count(whole, config, shape)
    if tensors and counted and (missing := missing_layers(tensors, shape)):
        raise Failure(
            "ModelIncomplete",
            f"config.json has {shape.layers} layers, but the weights lack {len(missing)} of them, from layer "
            f"{missing[0]}. Copy all the model's safetensors files and their index.",
        )
    fields |= _model_type(values) | _layer_facts(config, _validated(fields), published, tensors or {})
    if not found or found.has_mtp:
        fields |= _mtp_layers(config)
    if found:
        return _validated(fields | _measured(found, counted, _validated(fields)))
    return _validated(fields | counted | _computed_bytes(config, _validated(fields | counted), published))


def _model_type(values: Mapping[str, Any]) -> Fields:
    name = values.get("model_type")
    return (
        {"model_type": name}
        if isinstance(name, str) and re.fullmatch(r"[\w.-]{1,80}", name, re.ASCII)
        else {}
    )


def _mtp_layers(config: Settings) -> Fields:
    layers = config.number("num_nextn_predict_layers", "mtp_num_hidden_layers", default=0)
    return {"mtp_layers": layers} if layers else {}


def _decoder(architecture: str, config: Settings) -> families.Decoder | None:
    known = architecture in families.TEXT_MODELS or architecture in families.IMAGE_MODELS
    return families.DECODERS.get(config.model_type) if known else None


def _layer_facts(
    config: Settings, shape: ModelFacts, published: Published | None, tensors: Mapping[str, Tensor]
) -> Fields:
    if shape.encoder or shape.encoder_layers:
        return {}
    if not (decoder := _decoder(shape.architecture, config)):
        return {"unknown_layers": True, "caches": unknown.assumed_caches(config, shape, tensors)}
    fields, plain = stack.read_caches(decoder, config, shape), DTYPE_BYTES[shape.dtype]
    if whole := [each for each in stack.linears(decoder, config, shape) if each.replicated]:
        size = published and published.size(whole, plain)
        fields["replicated_bytes"] = math.ceil(size or sum(each.weights for each in whole) * plain)
    return fields


def _generator_shape(architecture: str, whole: Settings, config: Settings) -> Fields:
    try:
        return _shape(architecture, whole, config)
    except Failure as failure:
        if architecture in families.TEXT_MODELS or architecture in families.IMAGE_MODELS:
            raise
        raise Failure(
            "UnsupportedArchitecture",
            f"The operator does not know {architecture:.80}, and its shape cannot be read: {failure} "
            "Point spec.model.uri at a model that docs/reference/backends.md lists.",
        ) from failure


def _validated(fields: Fields) -> ModelFacts:
    try:
        return ModelFacts(**fields)
    except ValidationError as error:
        raise Failure("ModelUnreadable", f"config.json: {'; '.join(explain(error, ModelFacts))}") from error


def _sections(architecture: str, values: Mapping[str, Any]) -> tuple[Settings, Settings]:
    """The whole of config.json, and the settings of its language model."""
    image_model = families.IMAGE_MODELS.get(architecture)
    whole = Settings(values, image_model.model_type if image_model else "")
    text = whole.section(*_TEXT_SECTIONS)
    named = str(text.get("model_type") or values.get("model_type"))
    if image_model:
        model_type = named if image_model.composed and text.get("model_type") else image_model.text
    else:
        # The servers pick a model's class by its architecture, whatever its model type.
        model_type = families.TEXT_MODELS.get(architecture, named)
    merged = {**values, **text}
    # The weights are saved in the outer dtype.
    merged["dtype"] = whole.get("dtype", "torch_dtype") or Settings(text).get("dtype", "torch_dtype")
    if image_model:
        merged |= _tying(image_model, whole, text)
    return whole, Settings(merged, model_type)


def _tying(model: families.ImageModel, whole: Settings, text: Mapping[str, Any]) -> Fields:
    """A decoder of any kind brings its own setting. Otherwise the outer section decides."""
    outer = whole.given.get(_TIED)
    if model.composed:
        return {_TIED: True} if outer else {}
    return {_TIED: text.get(_TIED, whole.get(_TIED)) if outer is None else outer}


def _shape(architecture: str, whole: Settings, config: Settings) -> Fields:
    # A class has defaults for these too, but a file without them describes no trained model.
    stated = config if whole.section(*_TEXT_SECTIONS) else Settings(config.given)
    hidden = stated.number(*_WIDTH)
    heads = config.number("num_attention_heads", "n_head", "num_heads", "decoder_attention_heads")
    layers = config.number(
        *("num_hidden_layers", "n_layer", "num_decoder_layers", "decoder_layers", "num_layers"),
        default=len(config.items("layers_block_type", "layer_types")) or None,
    )
    if layers > MAX_LAYERS:
        raise Failure(
            "ModelUnreadable", f"config.json has {layers:,} layers, but the most is {MAX_LAYERS:,}."
        )
    width = config.number(*_FEED_FORWARD_WIDTH, default=4 * hidden)
    fields = {
        "architecture": architecture,
        "layers": layers,
        "hidden_size": hidden,
        "intermediate_size": width,
        "attention_heads": heads,
        "kv_heads": config.number("num_key_value_heads", default=1 if config.get("multi_query") else heads),
        "head_size": config.number("head_dim", "attention_head_dim", "d_kv", default=hidden // heads),
        "vocab_size": stated.number("vocab_size"),
        "tied_embeddings": bool(config.get(_TIED, default=config.model_type == "t5")),
    }
    decoder = families.DECODERS.get(config.model_type, families.Decoder())
    fields |= context_length.read_length(config)
    fields |= context_length.read_windows(config, layers, decoder.window_pattern)
    fields |= feed_forward.read_experts(decoder, config, layers, hidden, width)
    fields |= _latent_attention(config) | _encoder_and_decoder(config, layers)
    # A model that was saved without its tower may keep the tower's section.
    if whole.section("vision_config") and not architecture.endswith("ForCausalLM"):
        fields["takes_images"] = True
    if "AutoConfig" in whole.section("auto_map") and str(whole.get("model_type")) not in families.MODEL_TYPES:
        fields["needs_remote_code"] = True
    return fields


def _latent_attention(config: Settings) -> Fields:
    if not (rank := config.number("kv_lora_rank", default=0)):
        return {}
    rotated = config.number("qk_rope_head_dim")
    return {
        "latent_size": rank + rotated,
        "query_latent_size": config.number("q_lora_rank", default=0) or None,
        "head_size": config.number("qk_nope_head_dim") + rotated,
    }


def _encoder_and_decoder(config: Settings, layers: int) -> Fields:
    relative = config.model_type in _RELATIVE_POSITIONS
    if not config.get("is_encoder_decoder", default=relative or bool(config.get("encoder_layers"))):
        return {}
    fields = {
        "encoder_layers": config.number("encoder_layers", "num_layers", default=layers),
        "layers": config.number("decoder_layers", "num_decoder_layers", default=layers),
    }
    # T5's n_positions is only the length that it was trained on.
    return fields | ({"max_positions": ANY_LENGTH} if relative else {})


def _quantization(
    config: Settings, modelopt_file: Mapping[str, Any] | None, found: TensorSummary | None
) -> tuple[Published | None, Fields]:
    """What the settings declare, checked against the tensors."""
    published = read_published(config, modelopt_file)
    stated = str(config.get("dtype"))
    packed = found.packed_dtype if found else stated if stated.startswith(_NARROW_DTYPES) else None
    if published is None:
        published = Published(facts.UNDECLARED, format=packed.lower()) if packed else None
    elif found and not packed and published.schemes and published.complete:
        # The weights were dequantized, and the settings are stale. A converter reads only config.json.
        if not config.section("quantization_config", "compression_config"):
            return None, {"published_layout": [facts.NOTHING_QUANTIZED]}
        published = replace(published, layout=[*published.layout, facts.NOTHING_QUANTIZED])
    return published, published.fields() if published else {}


def _dtype(config: Settings, published: Published | None, found: TensorSummary | None) -> Fields:
    declared = str(config.get("dtype"))
    if found and found.dtype:
        narrower = found.dtype == "float32" and DTYPE_BYTES.get(declared) == 2
        return {"dtype": found.dtype} | ({"declared_dtype": declared} if narrower else {})
    if declared in DTYPE_BYTES:
        return {"dtype": declared}
    if not published:
        return {"dtype": "float32", "dtype_unknown": True}
    # MXFP4 kernels take nothing else. Whichever 16-bit type another format has, the size is the same.
    return {"dtype": "bfloat16"} | ({} if published.method == "mxfp4" else {"dtype_unknown": True})


def _count(whole: Settings, config: Settings, shape: ModelFacts) -> Fields:
    """Empty for a model whose parts we do not know."""
    if shape.encoder:
        return {"parameters": encoder_config.count_parameters(shape)}
    if shape.architecture in families.ENCODER_DECODERS:
        return {"parameters": from_config.count_encoder_and_decoder(config, shape)}
    decoder, image_model = _decoder(shape.architecture, config), families.IMAGE_MODELS.get(shape.architecture)
    if not decoder:
        return {}
    text = from_config.count_decoder(decoder, config, shape)
    if not image_model:
        return {"parameters": text}
    tower = vision_towers.count(image_model, whole, shape.hidden_size)
    return {"parameters": text + tower, "vision_parameters": tower} if tower else {}


def _measured(found: TensorSummary, counted: Fields, shape: ModelFacts) -> Fields:
    sizes = {"weight_bytes": found.size} | (
        {"unloaded_bytes": found.unloaded_size} if found.unloaded_size else {}
    )
    # Quantized tensors are packed and come with scales, so their shapes do not count parameters.
    if found.packed_dtype and counted:
        return counted | sizes
    # Without a count they give an estimate, which affects only the speed. Memory follows the bytes.
    elements = found.elements
    if found.packed_dtype:
        elements = found.single_elements + found.integer_size * 8 // (shape.published_bits or 8)
    tower = (
        {"vision_parameters": found.vision_elements} if shape.takes_images and found.vision_elements else {}
    )
    return counted | {"parameters": elements} | tower | sizes


def _computed_bytes(config: Settings, model: ModelFacts, published: Published | None) -> Fields:
    """Embeddings, norms, routers and towers are published unquantized."""
    plain, decoder = DTYPE_BYTES[model.dtype], families.DECODERS.get(config.model_type)
    if not model.parameters or (published and not decoder):
        return {}
    size: float = model.parameters * plain
    if published and decoder:
        linears = list(stack.linears(decoder, config, model))
        if published.quantizes_head and not model.tied_embeddings:
            linears.append(Linear("lm_head", model.hidden_size, model.vocab_size))
        if (quantized := published.size(linears, plain)) is None:
            return {}
        size += quantized - sum(each.weights for each in linears) * plain
    # A multi-token prediction layer is one more layer. DeepSeek's kind has embeddings of its own.
    tables = 2 * model.vocab_size * model.hidden_size * plain
    layer = max(size - tables, 0) / max(model.layers - model.dense_layers, 1)
    unloaded = math.ceil(model.mtp_layers * (layer + (tables if model.latent_size else 0)))
    return {"weight_bytes": math.ceil(size) + unloaded} | ({"unloaded_bytes": unloaded} if unloaded else {})
