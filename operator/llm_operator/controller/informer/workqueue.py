"""The work queue. A key is queued at most once, and only one key of a group is processed at a time."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

FIRST_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 60.0


class KeyedQueue(Generic[Key]):
    def __init__(self, group_of: Callable[[Key], Hashable]) -> None:
        self._group_of = group_of
        self._waiting: dict[Hashable, dict[Key, None]] = {}
        self._busy: set[Hashable] = set()
        self._ready: asyncio.Queue[Hashable] = asyncio.Queue()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    def add(self, key: Key) -> None:
        group = self._group_of(key)
        if group not in self._waiting and group not in self._busy:
            self._ready.put_nowait(group)
        self._waiting.setdefault(group, {})[key] = None

    async def take(self) -> Key:
        group = await self._ready.get()
        self._busy.add(group)
        key = next(iter(self._waiting[group]))
        del self._waiting[group][key]
        if not self._waiting[group]:
            del self._waiting[group]
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return key

    def done(self, key: Key, *, failed: bool = False, again_in: float | None = None) -> None:
        """The group goes to the back, so that a busy one cannot starve the others."""
        failures = self._failures.pop(key, 0)
        if failed:
            self._failures[key] = min(failures + 1, 32)
            backoff = min(FIRST_BACKOFF_SECONDS * 2**failures, MAX_BACKOFF_SECONDS)
            again_in = min(backoff, again_in or backoff)
        if again_in is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(again_in, self.add, key)
        group = self._group_of(key)
        self._busy.remove(group)
        if group in self._waiting:
            self._ready.put_nowait(group)
