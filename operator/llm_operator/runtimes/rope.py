"""The check of YaRN scaling that the tensorrt and pytorch backends share."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import Backend, EngineOptions


def check_yarn(backend: Backend, facts: ModelFacts, options: EngineOptions) -> str | None:
    """Its table of YaRN's rotations has a row for each declared position, and only that holds YaRN's gain."""
    if (
        facts.rope_scaling != "yarn"
        or not facts.native_positions < options.max_seq_len <= facts.max_positions
    ):
        return None
    return (
        f"spec.engine.maxSeqLen is {options.max_seq_len:,}, but the {backend} backend applies YaRN only to the "
        f"{facts.native_positions:,} positions that config.json declares. Lower it, set max_position_embeddings "
        f"there to {facts.max_positions:,}, or set spec.backend to vllm."
    )
