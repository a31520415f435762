"""Runs a request that may crash the server alone: no other of its worker's, and no other solo request."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator

from llm_operator.jobs.batch.outputs import Output, Owner

# A killed worker's lease expires after this long. It also covers clock skew between nodes.
LEASE_SECONDS = 60
RETRY_SECONDS = 2.0
_LEASE_PREFIX = "turn-"


class SoloLock:
    """Workers share nothing but the output folder, so each writes its lease's expiry time there."""

    def __init__(self, output: Output, owner: Owner, index: int) -> None:
        self._output, self._owner, self._own = output, owner, f"{_LEASE_PREFIX}{index}"
        self._entry, self._idle, self._in_flight = asyncio.Lock(), asyncio.Event(), 0
        self._idle.set()

    @contextlib.asynccontextmanager
    async def with_others(self) -> AsyncIterator[None]:
        async with self._entry:
            self._in_flight += 1
            self._idle.clear()
        try:
            yield
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()

    @contextlib.asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self._entry:
            await self._idle.wait()
            while not await asyncio.to_thread(self._try_acquire):  # noqa: ASYNC110
                await asyncio.sleep(RETRY_SECONDS * random.uniform(0.5, 1))
            ended = asyncio.Event()
            holding = asyncio.create_task(self._hold_until(ended))
            try:
                yield
            finally:
                ended.set()
                await holding

    async def _hold_until(self, ended: asyncio.Event) -> None:
        while not ended.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), LEASE_SECONDS / 4)
            await asyncio.to_thread(self._write_lease, 0 if ended.is_set() else LEASE_SECONDS)

    def _try_acquire(self) -> bool:
        """If two workers write their leases at once, at least one sees the other's."""
        if self._is_taken():
            return False
        self._write_lease(LEASE_SECONDS)
        if taken := self._is_taken():
            self._write_lease(0)
        return not taken

    def _write_lease(self, seconds: int) -> None:
        self._output.put_marker(self._owner, self._own, b"%d" % (seconds and time.time() + seconds))

    def _is_taken(self) -> bool:
        others = (
            marker
            for marker in self._output.markers(self._owner) - {self._own}
            if marker.startswith(_LEASE_PREFIX)
        )
        times = (self._output.read_marker(self._owner, marker) for marker in others)
        return any(until.isdigit() and int(until) > time.time() for until in times)
