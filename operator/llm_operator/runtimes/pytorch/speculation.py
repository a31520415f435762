"""Speculative decoding: its settings, and the models that cannot have it."""

from typing import Any

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.runtimes.engineless import unsupported
from llm_operator.runtimes.protocol import Objection, Recipe
from llm_operator.runtimes.pytorch import families

_LONGEST_NGRAM = 4


def settings(options: EngineOptions) -> dict[str, Any]:
    if options.speculative is None:
        return {}
    config: dict[str, Any] = {"max_draft_len": options.speculative.tokens}
    if options.speculative.method == "ngram":
        # With a public pool, a request's speed would tell what other requests contained.
        config |= {
            "decoding_type": "NGram",
            "max_matching_ngram_size": _LONGEST_NGRAM,
            "is_public_pool": False,
        }
        # The drafter runs on the host, and needs each step's tokens before the next step.
        return {"speculative_config": config, "disable_overlap_scheduler": True}
    # Otherwise it refuses a request with a penalty.
    return {"speculative_config": config | {"decoding_type": "MTP", "enable_penalty": True}}


def check(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    method = options.speculative and options.speculative.method
    if method == "ngram" and facts.architecture in families.RECURRENT:
        cause = f"{facts.architecture}, whose recurrent layers cannot take back a rejected token"
    elif method == "mtp" and facts.architecture not in families.WITH_MTP:
        cause = facts.architecture
    elif method == "mtp" and not facts.mtp_layers:
        cause = "this model, which has no multi-token prediction layers"
    else:
        return None
    return unsupported(
        f"spec.engine.speculative: the pytorch backend has no {method} decoding for {cause}. "
        "Remove it, or choose another method or backend."
    )


def check_split(recipe: Recipe) -> Objection | None:
    if recipe.options.speculative and recipe.pipeline_parallel > 1:
        return Objection(
            "InvalidSplit",
            "spec.engine.speculative: the pytorch backend has none with pipeline parallelism. "
            "Remove it, or set spec.gpu.pipelineParallel to 1.",
        )
    return None
