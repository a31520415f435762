"""Checks of a model's files that every backend applies."""

from llm_operator.api.facts import NOTHING_QUANTIZED, UNDECLARED, ModelFacts
from llm_operator.runtimes.protocol import Objection

STALE_SETTINGS = (
    "The model's files declare a quantization, but none of its tensors is quantized. Remove "
    "quantization_config from config.json, and delete hf_quant_config.json if there is one."
)


def check_contents(facts: ModelFacts) -> Objection | None:
    if facts.needs_remote_code:
        return Objection(
            "UnsupportedArchitecture",
            f"The config.json of this {facts.architecture} has a model_type that only Python code from its "
            "repository reads, which is never run. Point spec.model.uri at a copy that transformers loads itself.",
        )
    if facts.published_quantization == UNDECLARED:
        return Objection(
            "UnsupportedOption",
            f"The model's tensors are {(facts.published_format or '').upper()}, but neither quantization_config "
            "in config.json nor hf_quant_config.json says how they were quantized. Add the missing settings, or "
            "point spec.model.uri at an unquantized copy.",
        )
    if facts.published_quantization and NOTHING_QUANTIZED in facts.published_layout:
        return Objection("UnsupportedOption", STALE_SETTINGS)
    return None


def check_unknown_size(facts: ModelFacts) -> Objection | None:
    if facts.parameters and facts.weight_bytes:
        return None
    if facts.weight_bytes:
        return Objection(
            "UnsupportedArchitecture",
            f"This {facts.architecture} has a decoder or a vision tower of a kind that cannot be sized when it is "
            "quantized. Point spec.model.uri at an unquantized copy.",
        )
    return Objection(
        "UnsupportedOption",
        f"config.json does not tell the size of this {facts.architecture}, published as {facts.published_as}. "
        "Plan with its safetensors files, whose headers do.",
    )
