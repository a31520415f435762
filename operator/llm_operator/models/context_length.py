"""A model's context length, RoPE scaling and sliding attention windows."""

from typing import Any

from llm_operator.api.facts import ANY_LENGTH, MAX_WINDOW_PATTERN
from llm_operator.models.config_section import Settings
from llm_operator.portable.report import Failure

# What the servers take for a model that names no length, such as BLOOM.
_UNSTATED_LENGTH = 2048
_ORIGINAL = "original_max_position_embeddings"


def read_length(config: Settings) -> dict[str, Any]:
    """Fields of ModelFacts."""
    declared = config.number("max_position_embeddings", "n_positions", "seq_length", default=_UNSTATED_LENGTH)
    rope = _rope(config)
    scaling = rope.get("rope_type", "type", default="default")
    length = declared
    if scaling == "yarn":
        length = _scaled(_original_length(config, rope), rope)
    # With llama3 and longrope the declared length is the extended one already, and so is Gemma 3's.
    elif scaling in ("linear", "dynamic") and config.model_type != "gemma3_text":
        length = _scaled(declared, rope)
    elif config.model_type == "cohere":
        length = config.number("model_max_length", default=declared)
    fields: dict[str, Any] = {"max_positions": length}
    if declared < length:
        fields["declared_positions"] = declared
    if scaling != "default":
        fields["rope_scaling"] = scaling
    return fields


def _rope(config: Settings) -> Settings:
    """transformers 5 has `rope_parameters`, with a section for each type of layer if they differ."""
    rope = Settings(config.section("rope_scaling") or config.section("rope_parameters"))
    return Settings(rope.section("full_attention") or rope.given)


def _original_length(config: Settings, rope: Settings) -> int:
    if length := rope.number(_ORIGINAL, default=0) or config.number(_ORIGINAL, default=0):
        return length
    # vLLM fails without it, and TensorRT-LLM takes a fixed number.
    raise Failure(
        "ModelUnreadable",
        f"config.json has YaRN scaling without {_ORIGINAL}. Add it beside the factor: it is the length that "
        "the model was trained on.",
    )


def _scaled(length: int, rope: Settings) -> int:
    factor = rope.get("factor")
    if type(factor) not in (int, float) or not 1 <= factor < ANY_LENGTH:
        raise rope.malformed("factor", "a number of at least 1 for RoPE scaling")
    return min(int(length * factor), ANY_LENGTH - 1)


def read_windows(config: Settings, layers: int, usual_pattern: str) -> dict[str, Any]:
    """Fields of ModelFacts."""
    window = (
        config.number("sliding_window", default=0) if config.get("use_sliding_window", default=True) else 0
    )
    marks = "".join(
        "S" if kind == "sliding_attention" else "F" for kind in config.items("layer_types")[:layers]
    )
    marks = marks or "".join("S" if kind else "F" for kind in config.items("hybrid_layer_pattern")[:layers])
    if not marks and type(every := config.get("sliding_window_pattern")) is int and 0 < every <= layers:
        marks = "S" * (every - 1) + "F"
    marks = marks or usual_pattern
    if not window or (marks and "S" not in marks):
        return {}
    periods = (size for size in range(1, MAX_WINDOW_PATTERN + 1) if marks.startswith(marks[size:]))
    pattern = marks[: next(periods, 0)]
    return {"sliding_window": window} | ({"window_pattern": pattern} if pattern else {})
