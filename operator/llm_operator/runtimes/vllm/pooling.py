"""Embeddings and reranking, which vLLM calls pooling."""

import json

from llm_operator.api.facts import EncoderFacts, ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.runtimes import kv_cache
from llm_operator.runtimes.engineless import unsupported
from llm_operator.runtimes.protocol import Objection, Recipe
from llm_operator.runtimes.vllm import registry

_BLOCK_TOKENS = 16
_MODES = {"cls": "CLS", "mean": "MEAN", "lasttoken": "LAST"}
# vLLM would run this one's head, which predicts masked tokens.
_WITH_ANOTHER_HEAD = ("BertForMaskedLM",)
# Otherwise it takes sentence_bert_config.json's length as a limit. The planner keeps to the model's positions.
ENVIRONMENT = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}


def check(facts: ModelFacts, encoder: EncoderFacts, options: EngineOptions) -> Objection | None:
    if options.task not in registry.architecture_of(facts).tasks or facts.architecture in _WITH_ANOTHER_HEAD:
        return Objection(
            "UnsupportedArchitecture",
            f"The vllm backend does not run {facts.architecture} for the task {options.task}. Set spec.backend "
            "to cpu, or pick another model.",
        )
    if options.task == "Embed" and (len(encoder.pooling) != 1 or encoder.pooling[0] not in _MODES):
        return unsupported(
            f"The model's pooling is {' and '.join(encoder.pooling)}, but vLLM has only one of "
            f"{', '.join(_MODES)}. Set spec.backend to cpu, or pick another model."
        )
    return None


def cache_bytes(recipe: Recipe) -> int:
    """A decoder's attention works on cache blocks even within one pass. This holds the running pass and the next."""
    options, encoder = recipe.options, recipe.facts.encoder
    if not (encoder and encoder.decoder):
        return 0
    tokens = options.max_num_tokens + options.max_batch_size * _BLOCK_TOKENS
    return 2 * tokens * kv_cache.bytes_per_token(recipe)


def flags(recipe: Recipe, encoder: EncoderFacts) -> list[str]:
    """From the facts, as the sentence-transformers files are not stored."""
    # Each input is read in one pass, and nothing of it is kept.
    common = ["--runner=pooling", "--no-enable-prefix-caching", "--no-enable-chunked-prefill"]
    if recipe.options.task == "Rerank":
        config = {"use_activation": encoder.activation == "Sigmoid"}
        # This makes the activation a sigmoid, whichever one config.json names.
        overrides = {"problem_type": "multi_label_classification"}
        return [*common, f"--pooler-config={json.dumps(config)}", f"--hf-overrides={json.dumps(overrides)}"]
    pooling = {"seq_pooling_type": _MODES[encoder.pooling[0]], "use_activation": encoder.normalize}
    return [*common, "--convert=embed", f"--pooler-config={json.dumps(pooling)}"]
