"""Speculative decoding: its flag, and the models that cannot have it."""

import json

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import DRAFT_FIELD, EngineOptions
from llm_operator.runtimes import model_checks
from llm_operator.runtimes.engineless import unsupported
from llm_operator.runtimes.protocol import Objection, Workspace
from llm_operator.runtimes.vllm import registry

FIELD = "spec.engine.speculative"


def check(facts: ModelFacts, options: EngineOptions) -> Objection | None:
    if options.draft:
        return _check_eagle3(facts)
    if options.speculative is None or options.speculative.method != "mtp":
        return None
    tokens, layers = options.speculative.tokens, facts.mtp_layers
    if not layers:
        cause = f"this {facts.architecture} has no multi-token prediction layers"
    elif facts.architecture in registry.ARCHITECTURES and not registry.runs_mtp(facts):
        cause = f"vLLM does not run the multi-token prediction layers of {facts.architecture}"
    elif tokens > layers and tokens % layers:
        return unsupported(
            f"{FIELD}.tokens is {tokens}, but the model has {layers} MTP layers, which vLLM runs in whole "
            f"rounds. Set it to at most {layers}, or to a multiple of that."
        )
    else:
        return None
    return unsupported(f"{FIELD}.method is mtp, but {cause}. Set it to ngram, or remove {FIELD}.")


def _check_eagle3(facts: ModelFacts) -> Objection | None:
    if not registry.architecture_of(facts).eagle3:
        return unsupported(
            f"{FIELD}.method is eagle3, but vLLM's {facts.architecture} does not give its hidden states to a "
            f"draft model. Set it to ngram without a model, or remove {FIELD}."
        )
    if facts.draft and facts.draft.model_type not in registry.MODEL_TYPES:
        return unsupported(
            f"{DRAFT_FIELD} has the model_type {facts.draft.model_type}, which vLLM reads only with Python code "
            "from its repository, and that is never run. Point its uri at a head that transformers reads itself."
        )
    return model_checks.check_draft(facts)


def flags(options: EngineOptions, workspace: Workspace) -> list[str]:
    if options.speculative is None:
        return []
    config: dict[str, object] = {
        "method": options.speculative.method,
        "num_speculative_tokens": options.speculative.tokens,
    }
    if options.speculative.method == "ngram":
        # Its default of exactly 5 tokens seldom finds a match.
        config |= {"prompt_lookup_min": 2, "prompt_lookup_max": 5}
    if options.draft:
        config["model"] = workspace.draft
    return [f"--speculative-config={json.dumps(config)}"]
