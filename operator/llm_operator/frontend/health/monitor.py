"""Watches the engine, and gives it a token to generate when nothing else shows that it works."""

import asyncio
import logging
import time

from llm_operator.frontend.engines.triton import Reading, Triton
from llm_operator.frontend.health.idle import Activity
from llm_operator.frontend.health.stall import Pulse
from llm_operator.frontend.shared_counters import Tallies

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
STARTING_POLL_SECONDS = 0.2
# A backend's count of requests trails its last response.
GAUGE_LAG_SECONDS = 0.25
# TensorRT-LLM's words. They say nothing about the engine, and any client can cause them.
QUEUE_FULL = "Maximum queue size of"


class Health:
    def __init__(self, triton: Triton, tallies: Tallies, stall_seconds: float) -> None:
        self._triton, self._tallies = triton, tallies
        self._stall_seconds = stall_seconds
        self._pulse = Pulse(stall_seconds, time.monotonic())
        self._probe: asyncio.Task[None] | None = None
        self._probe_ended_at = float("-inf")
        self._last_refusal: str | None = None
        self._responses = self._failures = 0
        self._counted_at = time.monotonic()
        self._iterations: float | None = None
        self.activity = Activity(time.monotonic())

    @property
    def proven(self) -> bool:
        """A generation has succeeded since Triton last started."""
        return self._pulse.proven

    @property
    def failing(self) -> bool:
        return self._pulse.failing

    @property
    def stalled(self) -> bool:
        return self._triton.stalled

    async def reading(self) -> Reading:
        """The backend's figures, less the probe."""
        started = time.monotonic()
        reading = await self._triton.read()
        if self._probe or self._probe_ended_at > started - GAUGE_LAG_SECONDS:
            return reading._replace(active=max(0, reading.active - 1))
        return reading

    async def watch(self) -> None:
        try:
            while True:
                await self._check()
                await asyncio.sleep(POLL_SECONDS if self.proven else STARTING_POLL_SECONDS)
        finally:
            self._cancel_probe()

    async def _check(self) -> None:
        asked_at = time.monotonic()
        reading = await self._triton.read()
        self.activity.observe(reading, asked_at, time.monotonic())
        unready = reading.state == "up" and await self._triton.readiness() is False
        now = time.monotonic()
        if reading.state == "down" or (unready and not self.proven):
            self._cancel_probe()
            self._pulse = Pulse(self._stall_seconds, now)
        elif unready:
            # Triton outlives a model that has died, and does not load it again.
            self._pulse.failed(now)
        else:
            self._note_progress(reading, now)
            if (failures := self._tallies.total("failures")) != self._failures and not self._probe:
                self._failures = failures
                self._pulse.request_failed()
            if self._pulse.wants_probe(now):
                self._pulse.probing(now)
                self._probe = self._probe or asyncio.create_task(self._send_probe())
        stalled = self._pulse.is_stalled(now)
        if stalled and not self.stalled:
            log.error("The engine has failed, or made no step, for %g seconds", self._stall_seconds)
        self._triton.set_stalled(stalled)
        self._tallies.orders.stalled, self._tallies.orders.failing = stalled, self.failing

    def _note_progress(self, reading: Reading, now: float) -> None:
        iterations = reading.iterations if reading.state == "up" else self._iterations
        responses = self._tallies.total("responses")
        if responses != self._responses:
            self._note_work(self._counted_at)
        self._counted_at = now
        if (responses, iterations) != (self._responses, self._iterations):
            self._responses, self._iterations = responses, iterations
            self._pulse.progress(now)

    def _note_work(self, after: float) -> None:
        self._tallies.orders.worked_at = max(self._tallies.orders.worked_at, after)

    async def _send_probe(self) -> None:
        self.activity.probe_began()
        began = time.monotonic()
        try:
            if (refusal := await self._triton.probe()) is not None:
                # A bad request can take down the batch that it is in, and a probe with it.
                refusal = await self._triton.probe()
        finally:
            self._probe, self._probe_ended_at = None, time.monotonic()
            self.activity.probe_ended(self._probe_ended_at)
        if refusal is None:
            self._pulse.answered(self._probe_ended_at)
            self._note_work(began)
        elif QUEUE_FULL not in refusal:
            self._pulse.failed(self._probe_ended_at)
        self._tallies.orders.failing = self.failing
        if refusal not in (None, self._last_refusal):
            log.warning("A test generation failed: %r", refusal)
        self._last_refusal = refusal

    def _cancel_probe(self) -> None:
        if self._probe:
            self._probe.cancel()
            self._probe = None
