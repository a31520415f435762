"""Speculative decoding: its flag, and the models that cannot have it."""

import json

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.runtimes.engineless import unsupported
from llm_operator.runtimes.protocol import Objection
from llm_operator.runtimes.vllm import registry

FIELD = "spec.engine.speculative"


def check(facts: ModelFacts, options: EngineOptions) -> Objection | None:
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


def flags(options: EngineOptions) -> list[str]:
    if options.speculative is None:
        return []
    config = {"method": options.speculative.method, "num_speculative_tokens": options.speculative.tokens}
    if options.speculative.method == "ngram":
        # Its default of exactly 5 tokens seldom finds a match.
        config |= {"prompt_lookup_min": 2, "prompt_lookup_max": 5}
    return [f"--speculative-config={json.dumps(config)}"]
