"""Interning: keeps one copy of values that many cached objects share, such as probes, ports and labels."""

import functools
from typing import Any

import msgspec

# Of JSON. Larger values seldom repeat.
MAX_INTERNED_BYTES = 600
MAX_INTERNED_VALUES = 8192


def interned(value: Any) -> Any:
    """An equal value that shares its parts with other objects, so it must not be mutated."""
    text = msgspec.json.encode(value)
    return _intern_small(text) if len(text) <= MAX_INTERNED_BYTES else _intern_children(value)


@functools.lru_cache(MAX_INTERNED_VALUES)
def _intern_small(text: bytes) -> Any:
    return _intern_children(msgspec.json.decode(text))


def _intern_children(value: Any) -> Any:
    if isinstance(value, dict):
        return {interned(key): interned(part) for key, part in value.items()}
    return [interned(part) for part in value] if isinstance(value, list) else value
