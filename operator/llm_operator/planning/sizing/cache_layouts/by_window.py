"""A TensorRT engine's cache, which is split evenly among the window sizes."""

import math

from llm_operator.runtimes import kv_cache
from llm_operator.runtimes.protocol import Recipe
from llm_operator.runtimes.tensorrt import families, lookahead

TOKENS_PER_BLOCK = 32


def pools(recipe: Recipe) -> int:
    """Half of an encoder-decoder's cache is for the prompts, and half for the answers."""
    return 2 if recipe.facts.encoder_layers else 1


def _pattern(recipe: Recipe) -> list[int]:
    longest = recipe.options.max_seq_len
    return families.attention_windows(recipe.facts, longest) or [longest]


def has_one_window(recipe: Recipe) -> bool:
    return len(set(_pattern(recipe))) == 1


def _request_bytes(recipe: Recipe, tokens: int) -> int:
    """The window size that fills first counts."""
    options, pattern = recipe.options, _pattern(recipe)
    layer_blocks = []
    for window in set(pattern):
        layers = math.ceil(recipe.stage_layers * pattern.count(window) / len(pattern))
        # A chunk of a prompt is written before the tokens that it pushes out of the window are dropped.
        held = min(tokens, options.max_seq_len, window + options.max_num_tokens)
        held += lookahead.draft_length(options.speculative)
        layer_blocks.append(layers * math.ceil(held / TOKENS_PER_BLOCK))
    blocks = pools(recipe) * len(layer_blocks) * max(layer_blocks) * options.max_beam_width
    return blocks * TOKENS_PER_BLOCK * kv_cache.bytes_per_layer(recipe)


def reserved_bytes(recipe: Recipe) -> int:
    return 0


def least_bytes(recipe: Recipe) -> int:
    return _request_bytes(recipe, recipe.options.max_seq_len)


def requests(recipe: Recipe, size: int, tokens: int) -> int:
    return size // _request_bytes(recipe, tokens)
