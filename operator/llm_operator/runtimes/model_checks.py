"""Checks of a model's files that every backend applies."""

from llm_operator.api.facts import NOTHING_QUANTIZED, UNDECLARED, ModelFacts
from llm_operator.api.plan import DRAFT_FIELD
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


def check_draft(facts: ModelFacts) -> Objection | None:
    """A head reads its target's hidden states and proposes its token ids."""
    draft = facts.draft
    assert draft, "a spec with a draft model is inspected with it"
    if draft.target_hidden_size != facts.hidden_size:
        cause = f"a hidden size of {draft.target_hidden_size:,}, and spec.model has {facts.hidden_size:,}"
    elif draft.vocab_size != facts.vocab_size:
        cause = f"a vocabulary of {draft.vocab_size:,} tokens, and spec.model has {facts.vocab_size:,}"
    elif (deepest := max(draft.target_layers, default=0)) > facts.layers:
        cause = f"at least {deepest} layers, and spec.model has {facts.layers}"
    else:
        return None
    return Objection(
        "UnsupportedOption",
        f"{DRAFT_FIELD} is for a model with {cause}. Point its uri at a head that was trained for this model.",
    )
