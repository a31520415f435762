"""How each server lays out its KV cache, and so how many requests fit."""

from typing import Protocol

from llm_operator.api.plan import Backend
from llm_operator.planning.sizing.cache_layouts import by_window, hybrid, slots
from llm_operator.runtimes.capabilities import CAPABILITIES, CacheLayout
from llm_operator.runtimes.protocol import Recipe


class Layout(Protocol):
    """Sizes are in bytes, on the fullest rank."""

    def reserved_bytes(self, recipe: Recipe) -> int:
        """What it takes besides its pool of blocks."""

    def least_bytes(self, recipe: Recipe) -> int:
        """With which the server starts, and takes one request of the greatest length."""

    def requests(self, recipe: Recipe, size: int, tokens: int) -> int:
        """How many of that length fit at once."""


_LAYOUTS: dict[CacheLayout, Layout] = {"by_window": by_window, "hybrid": hybrid, "slots": slots}


def layout_of(backend: Backend) -> Layout:
    return _LAYOUTS[CAPABILITIES[backend].cache_layout]
