"""Client connections: their limit, their timeouts and TLS."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web
from aiohttp.web_protocol import RequestHandler

from llm_operator.gateway.settings import Misconfigured, Settings

log = logging.getLogger(__name__)

BACKLOG = 1024
RELOAD_SECONDS = 5.0
# aiohttp quotes a malformed header in its log, and that may hold the API key.
_SILENT = logging.getLogger(f"{__name__}.aiohttp")
_SILENT.disabled = True


class Server(web.Server):
    """With too many connections, the one that has gone longest without a request is closed."""

    def __init__(
        self, handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], settings: Settings
    ) -> None:
        super().__init__(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=_SILENT,
            keepalive_timeout=settings.client_seconds,
            auto_decompress=False,
            read_bufsize=16 << 10,
            max_headers=64,
        )
        self._answer, self._max_connections = handle, settings.max_connections
        self._idle: dict[RequestHandler, asyncio.Transport] = {}
        self.busy = 0

    def connection_made(self, handler: RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._idle[handler] = transport
        if len(self._idle) + self.busy > self._max_connections:
            self._idle.pop(next(iter(self._idle))).abort()

    def connection_lost(self, handler: RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._idle.pop(handler, None)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self._idle.pop(request.protocol, None)
        self.busy += 1
        try:
            return await self._answer(request)
        finally:
            self.busy -= 1
            if request.transport:
                self._idle[request.protocol] = request.transport


def listen(settings: Settings, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.address else socket.AF_INET
    try:
        listener = socket.create_server((settings.address, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise Misconfigured(f"The gateway cannot listen on port {port}: {error.strerror}") from error
    # Connections inherit it. The kernel ends one whose client reads nothing for this long.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(settings.client_seconds * 1000))
    return listener


class Certificate:
    def __init__(self, folder: Path) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        self._loaded: list[bytes] = []
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            self._load()
        except OSError as error:
            raise Misconfigured(f"{folder} must hold a matching tls.crt and tls.key: {error}") from error

    def _load(self) -> None:
        if (contents := [file.read_bytes() for file in self._files]) != self._loaded:
            self._loaded = contents
            # A failed load would leave the context in use with half of a pair.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*self._files)
            self.context.load_cert_chain(*self._files)

    async def reload(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            try:
                self._load()
            except OSError as error:
                log.warning("The new certificate cannot be used, so the old one stays: %s", error)
