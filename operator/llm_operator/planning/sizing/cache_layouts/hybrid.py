"""vLLM's hybrid KV cache manager: one pool of equal blocks, each of which serves one group of like layers."""

import math
from typing import NamedTuple

from llm_operator.api.facts import LayerCache
from llm_operator.runtimes import kv_cache
from llm_operator.runtimes.protocol import Recipe

TOKENS_PER_BLOCK = 16
SPARSE_TOKENS_PER_BLOCK = 64
LATENT_ALIGNMENT = 128
# Of a model with compressed attention, whose pages are padded to a multiple of these bytes.
COMPRESSED_TOKENS_PER_BLOCK, COMPRESSED_ALIGNMENT = 256, 576
# With prefix caching: the running state, the one before it, and a checkpoint.
STATE_BLOCKS = 3


class _Groups(NamedTuple):
    """The groups of one kind of layer. Each takes blocks of its own."""

    number: int
    # 0 for recurrent layers.
    tokens_per_block: int
    window: int | None = None


class _Pool(NamedTuple):
    block_bytes: int
    kinds: list[_Groups]


def _pool(recipe: Recipe) -> _Pool:
    caches = kv_cache.layer_caches(recipe)
    if any(each.compression > 1 for each in caches):
        return _packed(recipe, caches)
    if len({(each.window, each.recurrent) for each in caches}) > 1 or caches[0].recurrent:
        return _with_equal_pages(recipe, caches)
    tokens = SPARSE_TOKENS_PER_BLOCK if any(each.selected for each in caches) else TOKENS_PER_BLOCK
    return _Pool(tokens * kv_cache.bytes_per_token(recipe), [_Groups(1, tokens, caches[0].window)])


def _with_equal_pages(recipe: Recipe, caches: list[LayerCache]) -> _Pool:
    """A page is one layer's part of a block. It grows until it holds a recurrent state."""
    sizes = [(each, kv_cache.entry_bytes(each, recipe)) for each in caches]
    token = max((size for each, size in sizes if not each.recurrent), default=1)
    state = max((size for each, size in sizes if each.recurrent), default=0)
    step = LATENT_ALIGNMENT if state and recipe.facts.latent_size else TOKENS_PER_BLOCK
    tokens = step * max(math.ceil(state / (step * token)), 1)
    # Groups are padded to one size: that of the rarest kind, unless all kinds are about as common.
    fewest, most = min(each.layers for each in caches), max(each.layers for each in caches)
    group = most if most < 1.5 * fewest else fewest

    def groups(cache: LayerCache, size: int) -> _Groups:
        # A smaller entry gets more tokens in a page if they fill it exactly, and else padding.
        held = tokens * (1 if token % size else token // size)
        return _Groups(math.ceil(cache.layers / group), 0 if cache.recurrent else held, cache.window)

    return _Pool(kv_cache.in_stage(group, recipe) * tokens * token, [groups(*each) for each in sizes])


def _packed(recipe: Recipe, caches: list[LayerCache]) -> _Pool:
    """A block holds a page of every cache without a window. The others fit their pages into such blocks."""

    def page(cache: LayerCache, tokens: int) -> int:
        size = tokens // cache.compression * kv_cache.entry_bytes(cache, recipe)
        return math.ceil(size / COMPRESSED_ALIGNMENT) * COMPRESSED_ALIGNMENT

    whole = [(each.layers, page(each, COMPRESSED_TOKENS_PER_BLOCK)) for each in caches if not each.window]
    block, largest = sum(layers * size for layers, size in whole), max(size for _, size in whole)
    kinds = [_Groups(1, COMPRESSED_TOKENS_PER_BLOCK)]
    for cache in (each for each in caches if each.window):
        tokens = 2 ** max(round(math.log2(largest / kv_cache.entry_bytes(cache, recipe))), 0)
        kinds.append(_Groups(math.ceil(cache.layers * page(cache, tokens) / block), tokens, cache.window))
    return _Pool(sum(kv_cache.in_stage(layers, recipe) * size for layers, size in whole), kinds)


def _in_flight_tokens(recipe: Recipe) -> int:
    """It schedules a batch for each pipeline stage, and one ahead."""
    return (recipe.pipeline_parallel + 1) * recipe.options.max_num_tokens


def _blocks(recipe: Recipe, pool: _Pool, tokens: int, in_flight: int) -> int:
    """Of one request. Tokens in flight are written before those that they push out of a window are dropped."""
    drafted = recipe.options.speculative.tokens if recipe.options.speculative else 0
    tokens = min(tokens + drafted, recipe.options.max_seq_len)

    def each_group(kind: _Groups) -> int:
        if not kind.tokens_per_block:
            return STATE_BLOCKS + drafted
        if kind.window is None:
            return math.ceil(tokens / kind.tokens_per_block)
        return math.ceil(min(kind.window - 1 + in_flight, tokens) / kind.tokens_per_block) + 1

    return sum(kind.number * each_group(kind) for kind in pool.kinds)


def longest_request_bytes(recipe: Recipe) -> int:
    pool = _pool(recipe)
    return pool.block_bytes * _blocks(recipe, pool, recipe.options.max_seq_len, _in_flight_tokens(recipe))


def reserved_bytes(recipe: Recipe) -> int:
    return 0


def least_bytes(recipe: Recipe) -> int:
    """One block is never given out. CUDA graphs of recurrent layers need one for every slot of the batch."""
    block = _pool(recipe).block_bytes
    slots = recipe.options.max_batch_size if kv_cache.state_bytes(recipe) else 0
    return max(longest_request_bytes(recipe), slots * block) + block


def requests(recipe: Recipe, size: int, tokens: int) -> int:
    """All requests share the tokens in flight, so the room for those beyond the windows counts only once."""
    pool, in_flight = _pool(recipe), _in_flight_tokens(recipe)
    blocks = max(size // pool.block_bytes - 1, 0)
    shared = sum(
        each.number * math.ceil(in_flight / each.tokens_per_block) for each in pool.kinds if each.window
    )
    return max(
        blocks // _blocks(recipe, pool, tokens, in_flight),
        (blocks - shared) // _blocks(recipe, pool, tokens, 1),
    )
