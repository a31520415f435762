"""The controller's probes and Prometheus metrics."""

import asyncio

import prometheus_client
from aiohttp import web


def application(listed: asyncio.Event) -> web.Application:
    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ok") if listed.is_set() else web.Response(status=503, text="listing")

    async def scrape(_: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    app = web.Application()
    app.add_routes([web.get("/healthz", live), web.get("/readyz", ready), web.get("/metrics", scrape)])
    return app
