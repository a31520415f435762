"""Runs one beam width at a time, as TensorRT-LLM fails all its requests when a batch mixes widths.

Widths are served in the order in which they began to wait, and each round admits all requests of one width.
A request joins the running round only while no other width waits, so none starves.
"""

import asyncio
import contextlib
import ctypes
import multiprocessing
from collections.abc import AsyncIterator
from ctypes import c_int64

from llm_operator.frontend.shared_counters import shared

POLL_SECONDS = 0.005


class _Engine(ctypes.Structure):
    _fields_ = (("width", c_int64), ("running", c_int64), ("arrivals", c_int64))


class _Queue(ctypes.Structure):
    """The requests of one width."""

    _fields_ = (("waiting", c_int64), ("first_arrival", c_int64), ("rounds", c_int64))


class BeamWidthScheduler:
    """Made before the workers fork, which then share its state."""

    def __init__(self, max_width: int) -> None:
        self._lock = multiprocessing.get_context("fork").Lock()
        self._engine: _Engine = shared(_Engine)
        self._queues: dict[int, _Queue] = dict(enumerate(shared(_Queue * max_width), 1))
        # Of this worker: one for each round that is awaited, however many requests await it.
        self._watches: dict[tuple[int, int], asyncio.Task[None]] = {}

    @contextlib.asynccontextmanager
    async def slot(self, width: int) -> AsyncIterator[None]:
        """Must last until the engine has ended the request."""
        round_ = self._join(width)
        try:
            if self._queues[width].rounds < round_:
                if (width, round_) not in self._watches:
                    self._watches[width, round_] = asyncio.create_task(self._watch(width, round_))
                await asyncio.shield(self._watches[width, round_])
            yield
        finally:
            self._leave(width, round_)

    async def _watch(self, width: int, round_: int) -> None:
        queue = self._queues[width]
        try:
            # It also ends once all that waited have left.
            while queue.waiting and queue.rounds < round_:  # noqa: ASYNC110 - no event spans processes
                await asyncio.sleep(POLL_SECONDS)
        finally:
            del self._watches[width, round_]

    def _join(self, width: int) -> int:
        engine, queue = self._engine, self._queues[width]
        with self._lock:
            engine.arrivals += 1
            if not queue.waiting:
                queue.first_arrival = engine.arrivals
            queue.waiting += 1
            round_: int = queue.rounds + 1
            self._admit()
        return round_

    def _leave(self, width: int, round_: int) -> None:
        queue = self._queues[width]
        with self._lock:
            if queue.rounds < round_:
                queue.waiting -= 1
            else:
                self._engine.running -= 1
            self._admit()

    def _admit(self) -> None:
        engine = self._engine
        if waiting := [
            (queue.first_arrival, width) for width, queue in self._queues.items() if queue.waiting
        ]:
            _, width = min(waiting)
            if width == engine.width or not engine.running:
                queue = self._queues[width]
                engine.width = width
                engine.running += queue.waiting
                queue.rounds += 1
                queue.waiting = 0
