"""An encoder's shape, from config.json."""

from collections.abc import Collection, Mapping
from typing import Any

from llm_operator.api.facts import EncoderFacts, ModelFacts
from llm_operator.models import families
from llm_operator.models.config_section import Settings
from llm_operator.models.encoders import sentence_files
from llm_operator.models.files import MODULES
from llm_operator.portable.report import Failure

# As in sentence-transformers, the model type decides. `architectures` often names a head that was not saved.
MODEL_TYPES = ("bert", "camembert", "distilbert", "mpnet", "roberta", "xlm-roberta")
_DEFAULT_POSITIONS = 512
_DEFINED_BY_CODE = "is defined by Python code in its repository, which is never run"


def is_encoder(values: Mapping[str, Any]) -> bool:
    return values.get("model_type") in MODEL_TYPES


def is_embedding_decoder(values: Mapping[str, Any], present: Collection[str]) -> bool:
    """Such as Qwen3-Embedding, whose config.json is that of a model that generates text."""
    return MODULES in present and str(values.get("model_type")) in families.DECODERS


def read_decoder(shape: ModelFacts, config: Settings, files: Mapping[str, Any]) -> EncoderFacts:
    """Some name code that makes their attention bidirectional. Without it their vectors would be wrong."""
    if "AutoModel" in config.section("auto_map"):
        raise _refusal(shape.architecture, _DEFINED_BY_CODE)
    return sentence_files.read(shape.architecture, config, files, shape.native_positions).replace(
        decoder=True
    )


def read_shape(architecture: str, config: Settings, files: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of ModelFacts. `files` are those of `sentence_files.NAMES` that the model has, parsed."""
    _check(architecture, config)
    hidden, heads = config.number("hidden_size", "dim"), config.number("num_attention_heads", "n_heads")
    positions = config.number("max_position_embeddings", default=_DEFAULT_POSITIONS) - _first_position(config)
    if hidden % heads:
        raise config.malformed("num_attention_heads", f"a divisor of the hidden size of {hidden}")
    if positions < 1:
        raise config.malformed("max_position_embeddings", "above pad_token_id + 1")
    return {
        "architecture": architecture,
        "layers": config.number("num_hidden_layers", "n_layers"),
        "hidden_size": hidden,
        "intermediate_size": config.number("intermediate_size", "hidden_dim"),
        "attention_heads": heads,
        "kv_heads": heads,
        "head_size": hidden // heads,
        "vocab_size": config.number("vocab_size"),
        "tied_embeddings": True,
        "max_positions": positions,
        "encoder": sentence_files.read(architecture, config, files, positions),
    }


def _check(architecture: str, config: Settings) -> None:
    if "AutoModel" in config.section("auto_map"):
        cause = _DEFINED_BY_CODE
    elif (kind := config.get("position_embedding_type", default="absolute")) != "absolute":
        cause = f"has {kind!s:.40} position embeddings, and only absolute ones are supported"
    elif config.get("is_decoder"):
        cause = "is a decoder (is_decoder in config.json), and only encoders of its type are supported"
    else:
        return
    raise _refusal(architecture, cause)


def _refusal(architecture: str, cause: str) -> Failure:
    return Failure("UnsupportedArchitecture", f"This {architecture:.80} {cause}. Pick another model.")


def _first_position(config: Settings) -> int:
    """RoBERTa and its descendants count positions from after the padding token's id."""
    if config.model_type in ("bert", "distilbert"):
        return 0
    padding = config.get("pad_token_id", default=1) if config.model_type != "mpnet" else 1
    if type(padding) is not int or padding < 0:
        raise config.malformed("pad_token_id", "a token's id")
    return padding + 1


def count_parameters(shape: ModelFacts) -> int:
    """With BERT's two token types and its pooler, which some families lack."""
    hidden, inner = shape.hidden_size, shape.intermediate_size
    linear, norm = hidden * (hidden + 1), 2 * hidden
    layer = 4 * linear + (2 * hidden + 1) * inner + hidden + 2 * norm
    return (shape.vocab_size + shape.max_positions + 2) * hidden + norm + shape.layers * layer + linear
