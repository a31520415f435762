"""Keeps one copy of what many objects have in common, such as probes, ports, labels and the names of fields."""

import functools
from typing import Any

import msgspec

# In bytes of JSON. Larger parts seldom recur whole.
LARGEST_PART = 600
MOST_PARTS = 8192


def shared(value: Any) -> Any:
    """An equal value. Other objects hold its parts too, so nothing in it may be changed."""
    text = msgspec.json.encode(value)
    return _part(text) if len(text) <= LARGEST_PART else _of_shared_parts(value)


@functools.lru_cache(MOST_PARTS)
def _part(text: bytes) -> Any:
    return _of_shared_parts(msgspec.json.decode(text))


def _of_shared_parts(value: Any) -> Any:
    if isinstance(value, dict):
        return {shared(key): shared(part) for key, part in value.items()}
    return [shared(part) for part in value] if isinstance(value, list) else value
