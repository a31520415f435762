"""Speculative decoding: its settings, and the models that cannot have it."""

from typing import Any

from llm_operator.api.facts import DraftFacts, ModelFacts
from llm_operator.api.plan import DRAFT_FIELD, EngineOptions
from llm_operator.runtimes import model_checks
from llm_operator.runtimes.engineless import unsupported
from llm_operator.runtimes.parallelism import check_draft_split
from llm_operator.runtimes.protocol import Objection, Recipe, Workspace
from llm_operator.runtimes.pytorch import families

_LONGEST_NGRAM = 4


def settings(recipe: Recipe, workspace: Workspace) -> dict[str, Any]:
    options, draft = recipe.options, recipe.facts.draft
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
    config |= _eagle3(draft, workspace) if draft else {"decoding_type": "MTP"}
    # Otherwise it refuses a request with a penalty.
    return {"speculative_config": config | {"enable_penalty": True}}


def _eagle3(draft: DraftFacts, workspace: Workspace) -> dict[str, Any]:
    config: dict[str, Any] = {"decoding_type": "Eagle3", "speculative_model": workspace.draft}
    # It does not take them from the head's config.json. It counts layers from 0, and -1 is the final state.
    if layers := [-1] if draft.reads_final_state else [each - 1 for each in draft.target_layers]:
        config["eagle3_layers_to_capture"] = layers
    return config


def _check_draft(draft: DraftFacts) -> Objection | None:
    if draft.speculators:
        cause = "is in the speculators layout, which the pytorch backend does not read"
    elif draft.family != "Llama":
        cause = f"has {draft.family} layers, and the pytorch backend takes only Llama's"
    elif 0 in draft.target_layers:
        cause = "reads the model's embeddings as a hidden state, which the pytorch backend does not capture"
    else:
        return None
    return unsupported(f"{DRAFT_FIELD} {cause}. Point its uri at another head, or set spec.backend to vllm.")


def check(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    method = options.speculative and options.speculative.method
    if method == "ngram" and facts.architecture in families.RECURRENT:
        cause = f"{facts.architecture}, whose recurrent layers cannot take back a rejected token"
    elif method == "mtp" and facts.architecture not in families.WITH_MTP:
        cause = facts.architecture
    elif method == "mtp" and not facts.mtp_layers:
        cause = "this model, which has no multi-token prediction layers"
    elif method == "eagle3" and facts.architecture not in families.WITH_EAGLE3:
        cause = facts.architecture
    elif facts.draft:
        return model_checks.check_draft(facts) or _check_draft(facts.draft)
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
    return check_draft_split(recipe)
