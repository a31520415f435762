"""A deployment's queue, fair between API keys. A running request takes one slot for each of its sequences."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from llm_operator.openai_api.errors import ApiError


class _Waiter(NamedTuple):
    # Resolves to None when the request may run, or to an error.
    outcome: asyncio.Future[ApiError | None]
    size: int


@dataclass(slots=True)
class _KeyQueue:
    """One key's waiting requests."""

    # The count of granted slots when this queue was created, or was last served.
    since: int
    waiters: deque[_Waiter] = field(default_factory=deque)
    size: int = 0


class FairQueue:
    """A free slot goes to the waiting key that holds fewest. A full queue sheds the key that waits most.

    One free slot lets a request of any size run, and likewise wait. So none is too large ever to fit,
    no slot stays idle for one, and each limit is exceeded by less than one request.
    """

    def __init__(self) -> None:
        self._slots = self._capacity = self._granted = 0
        self._held = Counter[str]()
        self._queues: dict[str, _KeyQueue] = {}
        self.running = self.waiting = 0

    def resize(self, slots: int, capacity: int) -> None:
        self._slots, self._capacity = slots, capacity
        self._dispatch()

    def try_acquire(self, key: str, size: int = 1) -> bool:
        if self.running >= self._slots:
            return False
        self._held[key] += size
        self.running += size
        self._granted += size
        return True

    async def wait(self, key: str, size: int = 1) -> None:
        if self.waiting >= self._capacity:
            self._shed_for(key, size)
        waiter = _Waiter(asyncio.get_running_loop().create_future(), size)
        queue = self._queues.setdefault(key, _KeyQueue(self._granted))
        queue.waiters.append(waiter)
        queue.size += size
        self.waiting += size
        try:
            # Shielded, so that a queue never holds a cancelled waiter.
            refusal = await asyncio.shield(waiter.outcome)
        except asyncio.CancelledError:
            if not waiter.outcome.done():
                self._remove(key, waiter)
            elif waiter.outcome.result() is None:
                self.release(key, size)
            raise
        if refusal:
            raise refusal

    def release(self, key: str, size: int = 1) -> None:
        self.running -= size
        self._held[key] -= size
        if not self._held[key]:
            del self._held[key]
        self._dispatch()

    def refuse_all(self, refusal: Callable[[], ApiError]) -> None:
        for key, queue in list(self._queues.items()):
            while queue.waiters:
                self._remove(key, queue.waiters[0]).set_result(refusal())

    def _dispatch(self) -> None:
        while self._queues and self.running < self._slots:
            key = min(self._queues, key=self._rank)
            queue = self._queues[key] = self._queues.pop(key)  # last among equals next time
            self.try_acquire(key, queue.waiters[0].size)
            queue.since = self._granted
            self._remove(key, queue.waiters[0]).set_result(None)

    def _rank(self, key: str) -> tuple[int, int]:
        """A request for several slots first lets other keys have as many, if any want them."""
        queue = self._queues[key]
        return max(0, queue.waiters[0].size - 1 - (self._granted - queue.since)), self._held[key]

    def _shed_for(self, key: str, size: int) -> None:
        own = self._queues[key].size + size if key in self._queues else 1
        enough = max(self._capacity - 1, self.waiting - size)
        if not self._shed(longer_than=own):
            raise _queue_full()
        while self.waiting > enough and self._shed(longer_than=own):
            pass

    def _shed(self, longer_than: int) -> bool:
        """Never a key's only request, or a large one would always be the first to go."""
        sizes = {key: queue.size for key, queue in self._queues.items() if len(queue.waiters) > 1}
        longest = max(sizes, key=sizes.__getitem__, default=None)
        if longest is None or sizes[longest] <= longer_than:
            return False
        self._remove(longest, self._queues[longest].waiters[-1]).set_result(_queue_full())
        return True

    def _remove(self, key: str, waiter: _Waiter) -> asyncio.Future[ApiError | None]:
        queue = self._queues[key]
        queue.waiters.remove(waiter)
        queue.size -= waiter.size
        self.waiting -= waiter.size
        if not queue.waiters:
            del self._queues[key]
        return waiter.outcome


def _queue_full() -> ApiError:
    return ApiError(429, "The model's queue is full. Try again shortly.", code="queue_full")
