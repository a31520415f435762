"""What attention, or a recurrence in its place, reads and computes on one rank."""

from llm_operator.api.facts import LayerCache
from llm_operator.runtimes import kv_cache
from llm_operator.runtimes.protocol import Recipe

# Assumed: per token and byte of a 32-bit state, as prompts go through it in chunks.
RECURRENCE_OPERATIONS = 2


def _seen(cache: LayerCache, context: int) -> float:
    """The entries that the next token reads."""
    entries = min(cache.window or context, context) / cache.compression
    return min(cache.selected or entries, entries)


def read_bytes(recipe: Recipe, context: int) -> float:
    """For the next token of one request. A state is also written back."""
    if not context:
        return 0
    return sum(
        each.layers * kv_cache.entry_bytes(each, recipe) * (2 if each.recurrent else _seen(each, context))
        for each in kv_cache.layer_caches(recipe)
    )


def prompt_operations(recipe: Recipe, prompt: int) -> float:
    return sum(
        each.layers * _layer_operations(recipe, each, prompt) for each in kv_cache.layer_caches(recipe)
    )


def _layer_operations(recipe: Recipe, cache: LayerCache, prompt: int) -> float:
    if cache.recurrent:
        return RECURRENCE_OPERATIONS * prompt * kv_cache.entry_bytes(cache, recipe)
    seen = _seen(cache, prompt)
    pairs = seen * (prompt - seen * cache.compression / 2)
    facts = recipe.facts
    if not (cache.values or cache.window or cache.selected):
        # An indexer scores in FP8, and every rank does all of it.
        return pairs * facts.attention_heads * cache.fixed_bytes
    if cache.values and not facts.latent_size:
        size = cache.values / 2
    else:
        # Sparse attention computes on the latent values, without expanding them.
        size = (cache.selected and cache.values) or facts.head_size
    return 4 * pairs * size * facts.attention_heads / recipe.tensor_parallel
