"""How the health monitor handles answers that real Triton gives only by chance."""

import asyncio
import contextlib

from llm_operator.frontend.engines.protocol import EngineStats, ProbeFailure
from llm_operator.frontend.health import monitor
from llm_operator.frontend.health.monitor import HealthMonitor
from llm_operator.frontend.shared_counters import SharedCounters


class ScriptedEngine:
    warm_up_seconds = 0

    def __init__(self):
        self.ready, self.stalled, self.failures = True, False, []

    async def stats(self):
        return EngineStats("up")

    async def readiness(self):
        return self.ready

    async def probe(self):
        return self.failures.pop() if self.failures else None

    def set_stalled(self, stalled):
        self.stalled = stalled


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def watching(monkeypatch, stall_seconds):
    monkeypatch.setattr(monitor, "POLL_SECONDS", 0.01)
    engine, counters = ScriptedEngine(), SharedCounters()
    watch = HealthMonitor(engine, counters, stall_seconds)
    task = asyncio.create_task(watch.watch())
    try:
        await until(lambda: watch.has_succeeded)
        yield engine, counters, watch
    finally:
        task.cancel()
        await asyncio.wait([task])


async def test_a_model_that_dies_inside_a_live_triton_is_restarted_unless_it_returns(monkeypatch):
    async with watching(monkeypatch, 0.1) as (engine, _, watch):
        engine.ready = False
        await until(lambda: watch.stalled)
        assert watch.failing
        engine.ready = True
        await until(lambda: not (watch.stalled or watch.failing))


async def test_a_probe_that_falls_with_a_bad_request_s_batch_is_no_failure(monkeypatch):
    async with watching(monkeypatch, 600) as (engine, counters, watch):
        before, engine.failures = counters.state.worked_at, [ProbeFailure("the batch failed")]
        counters.own.failures += 1
        await until(lambda: watch.failing or counters.state.worked_at > before)
        assert (watch.failing, engine.failures) == (False, [])
