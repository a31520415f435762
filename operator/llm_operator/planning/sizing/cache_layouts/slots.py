"""trtllm-serve's cache: a recurrent state for every slot of the batch, and blocks of tokens in the rest."""

import math

from llm_operator.api.facts import LayerCache
from llm_operator.runtimes import kv_cache
from llm_operator.runtimes.protocol import Recipe

TOKENS_PER_BLOCK = 32


def _draft_tokens(recipe: Recipe) -> int:
    return recipe.options.speculative.tokens if recipe.options.speculative else 0


def reserved_bytes(recipe: Recipe) -> int:
    """Each pipeline stage has a batch in flight, and one more slot pads CUDA graphs."""
    slots = recipe.options.max_batch_size * recipe.pipeline_parallel + 1
    return slots * (1 + _draft_tokens(recipe)) * kv_cache.state_bytes(recipe)


def _request_bytes(recipe: Recipe, tokens: int) -> int:
    """Sliding layers count at the full length, except in a model with compressed attention."""
    options, caches = recipe.options, kv_cache.layer_caches(recipe)
    slides = any(each.compression > 1 for each in caches)

    def size(cache: LayerCache) -> float:
        held = min(tokens, options.max_seq_len)
        if slides and cache.window:
            held = min(held, cache.window + options.max_num_tokens)
        entries = (
            math.ceil((held + _draft_tokens(recipe)) / TOKENS_PER_BLOCK)
            * TOKENS_PER_BLOCK
            / cache.compression
        )
        return kv_cache.in_stage(cache.layers, recipe) * entries * kv_cache.entry_bytes(cache, recipe)

    return max(math.ceil(sum(size(each) for each in caches if not each.recurrent)), 1)


def least_bytes(recipe: Recipe) -> int:
    return reserved_bytes(recipe) + _request_bytes(recipe, recipe.options.max_seq_len)


def requests(recipe: Recipe, size: int, tokens: int) -> int:
    return max(size - reserved_bytes(recipe), 0) // _request_bytes(recipe, tokens)
