"""Speculative decoding: its flag, and the models that cannot have it."""

import json

from llm_operator.api.plan import EngineOptions


def flags(options: EngineOptions) -> list[str]:
    if options.speculative is None:
        return []
    config = {"method": options.speculative.method, "num_speculative_tokens": options.speculative.tokens}
    if options.speculative.method == "ngram":
        # Its default of exactly 5 tokens seldom finds a match.
        config |= {"prompt_lookup_min": 2, "prompt_lookup_max": 5}
    return [f"--speculative-config={json.dumps(config)}"]
