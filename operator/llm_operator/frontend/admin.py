"""The admin port: probes and metrics."""

import time
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from llm_operator.api.frontend import LIVE_PATH, LOADED_PATH, READY_PATH, USAGE_PATH
from llm_operator.frontend.admission import Traffic
from llm_operator.frontend.caller_auth import Guard
from llm_operator.frontend.engines.triton import Triton
from llm_operator.frontend.health.monitor import GAUGE_LAG_SECONDS, Health
from llm_operator.frontend.shared_counters import Phase
from llm_operator.frontend.usage.recent_requests import Receipts
from llm_operator.portable.launch import ENGINE_PATH

# As long as a probe waits for the first worker.
SILENT_WORKER_SECONDS = 5


def admin_application(
    triton: Triton, health: Health, traffic: Traffic, guard: Guard | None
) -> web.Application:
    async def live(request: web.Request) -> web.Response:
        if any(time.monotonic() - row.seen_at > SILENT_WORKER_SECONDS for row in traffic.tallies.rows[1:]):
            return web.Response(status=503, text="a worker does not answer\n")
        return web.Response(text="ok\n")

    async def engine(request: web.Request) -> web.Response:
        if health.stalled:
            return web.Response(status=503, text="the engine is stalled\n")
        return web.Response(text="ok\n")

    async def loaded(request: web.Request) -> web.Response:
        if await triton.readiness():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="Triton's model is not ready\n")

    async def ready(request: web.Request) -> web.Response:
        if traffic.tallies.orders.phase != Phase.SERVING:
            return web.Response(status=503, text="draining\n")
        if not (health.stalled or await triton.readiness()):
            return web.Response(status=503, text="Triton's model is not ready\n")
        if health.failing or not health.proven:
            cause = "the last test generation failed" if health.proven else "no generation has succeeded yet"
            return web.Response(status=503, text=f"{cause}\n")
        return await engine(request)

    async def metrics(request: web.Request) -> web.Response:
        counted_since = time.monotonic() - GAUGE_LAG_SECONDS
        reading = await health.reading()
        shown = traffic.metrics
        shown.in_flight = traffic.live_in_flight(reading.active, counted_since)
        shown.kv_cache = reading.kv_cache
        shown.idle_seconds = min(traffic.workless_seconds(), health.activity.idle_seconds(time.monotonic()))
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(traffic.registry), headers=headers)

    usage = partial(_usage, traffic.receipts)
    app = web.Application()
    app.router.add_get(LIVE_PATH, live)
    app.router.add_get(ENGINE_PATH, engine)
    app.router.add_get(LOADED_PATH, loaded)
    app.router.add_get(READY_PATH, ready)
    app.router.add_get(f"{USAGE_PATH}/{{request}}", partial(guard.check, handler=usage) if guard else usage)
    app.router.add_get("/metrics", metrics)
    return app


async def _usage(receipts: Receipts, request: web.Request) -> web.Response:
    if (usage := await receipts.read(request.match_info["request"])) is None:
        return web.Response(status=409, text="the request has not ended\n")
    return web.json_response({"usage": usage.to_json()})
