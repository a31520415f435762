"""Stands between the controllers and the API server, and spoils what a test asks it to."""

import asyncio
import collections
import contextlib
import ssl
import threading
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from llm_operator.local.paths import API_PORT, PKI, Folder
from llm_operator.local.sandbox.inner_process import join_network

_PASSED_ON = ("Authorization", "Content-Type", "Accept")
# Renewals and events would otherwise take most of the blows.
_SPARED = ("/leases", "/events")


@dataclass
class Blow:
    """What happens to one write."""

    status: int = 500
    applied: bool = False
    # Called with the writer's name before it is answered.
    then: object = None
    struck: str | None = None


@dataclass(eq=False)
class Watch:
    plural: str
    silent: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class ApiProxy:
    """Listens on the loopback of the cluster's network. Each controller has a port of its own."""

    def __init__(self, cluster, clients):
        self._folder = Folder(cluster.directory)
        self.blows, self.watches = collections.deque(), set()
        self.writes, self.ports = [], {}
        self._started = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[clients], daemon=True)
        self._thread.start()
        assert self._started.wait(30)

    def stop(self):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def cut(self, watches):
        for watch in watches:
            self._loop.call_soon_threadsafe(watch.ended.set)

    def _run(self, clients):
        join_network(int(self._folder.init_pid.read_text()))  # this thread alone
        asyncio.run(self._serve(clients))

    async def _serve(self, clients):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        tls = ssl.create_default_context(cafile=self._folder.on_host(PKI / "ca.crt"))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0), timeout=aiohttp.ClientTimeout()
        )
        server = web.Server(self._answer, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        for name in clients:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.ports[name] = runner.addresses[-1][1]
        self._started.set()
        await self._stopping.wait()
        await runner.cleanup()
        await self._session.close()

    async def _answer(self, request):
        transport = request.transport
        try:
            if request.query.get("watch") == "true":
                await self._watch(request)
            elif request.method == "GET" or any(part in request.path for part in _SPARED):
                return await self._relay(request)
            else:
                return await self._write(request)
        except (aiohttp.ClientError, ConnectionError):
            pass
        transport.abort()
        return web.Response()

    async def _send(self, request):
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        url = f"https://127.0.0.1:{API_PORT}{request.path_qs}"
        body = await request.read() or None
        return await self._session.request(request.method, url, data=body, headers=headers)

    async def _relay(self, request):
        async with await self._send(request) as answer:
            return web.Response(
                status=answer.status, body=await answer.read(), content_type=answer.content_type
            )

    async def _write(self, request):
        self.writes.append(f"{request.method} {request.path}")
        if not self.blows:
            return await self._relay(request)
        blow, port = self.blows.popleft(), request.transport.get_extra_info("sockname")[1]
        try:
            if blow.applied:
                await self._relay(request)
            if blow.then:
                blow.then(next(name for name in self.ports if self.ports[name] == port))
        finally:
            blow.struck = f"{request.method} {request.path.split('/', 6)[-1]}"
        status = {"kind": "Status", "status": "Failure", "code": blow.status, "message": "spoilt by the test"}
        return web.json_response(status, status=blow.status)

    async def _watch(self, request):
        watch = Watch(request.path.rpartition("/")[2])
        async with await self._send(request) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            self.watches.add(watch)
            pump = asyncio.create_task(self._pump(answer, response, watch))
            try:
                await watch.ended.wait()
            finally:
                pump.cancel()
                self.watches.remove(watch)

    async def _pump(self, answer, response, watch):
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async for data in answer.content.iter_any():
                if not watch.silent:
                    await response.write(data)
            if not watch.silent:
                await response.write_eof()
        if not watch.silent:
            watch.ended.set()
