"""A TCP proxy for peers' connections, from the pod's address to Triton on loopback."""

import asyncio
import contextlib
import time

from llm_operator.frontend.caller_auth import CallerAuth

LOOPBACK = "127.0.0.1"
CHUNK_BYTES = 1 << 16
# Triton has finished its requests by the time the proxy closes, but their last bytes may be under way.
QUIET_SECONDS, MAX_CLOSE_SECONDS = 0.5, 30


class TritonProxy:
    def __init__(self, auth: CallerAuth) -> None:
        self._auth = auth
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._copied_at = float("-inf")

    async def listen(self, address: str, port: int) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            task = asyncio.create_task(self._serve(port, reader, writer))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

        self._servers.append(await asyncio.start_server(accept, address, port))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        deadline = time.monotonic() + MAX_CLOSE_SECONDS
        while True:
            if (wait := min(self._copied_at + QUIET_SECONDS, deadline) - time.monotonic()) <= 0:
                break
            await asyncio.sleep(wait)
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _serve(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address, *_ = writer.get_extra_info("peername") or [""]
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if not await self._auth.authorize(address, port):
                return
            triton_reader, triton_writer = await asyncio.open_connection(LOOPBACK, port)
            with contextlib.closing(triton_writer):
                upstream = asyncio.create_task(self._copy(reader, triton_writer))
                downstream = asyncio.create_task(self._copy(triton_reader, writer))
                # gRPC keeps a connection open indefinitely, so it must end when its caller stops being a peer.
                revoked = asyncio.create_task(
                    self._auth.until(lambda: not self._auth.is_allowed(address, port))
                )
                try:
                    await asyncio.wait((downstream, revoked), return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in (upstream, downstream, revoked):
                        task.cancel()

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        try:
            while (data := await source.read(CHUNK_BYTES)) and not sink.is_closing():
                self._copied_at = time.monotonic()
                sink.write(data)
                await sink.drain()
            if not sink.is_closing():
                sink.write_eof()
        except OSError:
            sink.close()
