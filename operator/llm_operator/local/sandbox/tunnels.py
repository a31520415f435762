"""The only ways in and out of the cluster's network: unix sockets that speak HTTP CONNECT.

A unix socket is a file, so it crosses into a network namespace that has no link to the outside.
Their names are relative to the cluster's directory, because a socket's path may not exceed 108 bytes.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import closing, suppress

INWARD = "in.sock"
OUTWARD = "out.sock"
FORWARDS = "forwards.sock"

_HUGGING_FACE = re.compile(r"([a-z0-9-]+\.)*(huggingface\.co|hf\.co):443")
_CONNECTION_ERRORS = (OSError, ValueError, EOFError, asyncio.LimitOverrunError)
_TIMEOUT_SECONDS = 10
_END_OF_HEADERS = b"\r\n\r\n"

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


def is_hugging_face(target: str) -> bool:
    return bool(_HUGGING_FACE.fullmatch(target))


async def proxy(
    allows: Callable[[str], bool], reader: Reader, writer: Writer, source: str | None = None
) -> None:
    """Answers one CONNECT request. A target that is not allowed is neither resolved nor connected to."""
    with closing(writer), suppress(*_CONNECTION_ERRORS):
        head = await asyncio.wait_for(reader.readuntil(_END_OF_HEADERS), _TIMEOUT_SECONDS)
        method, target, _ = head.decode("ascii").split(" ", 2)
        if method != "CONNECT" or not allows(target):
            print(f"refused {method!r} {target!r}", flush=True)
            writer.write(b"HTTP/1.1 403 Forbidden" + _END_OF_HEADERS)
            return
        host, port = target.rsplit(":", 1)
        try:
            local = (source, 0) if source and host != "127.0.0.1" else None
            connecting = asyncio.open_connection(host, int(port), local_addr=local)
            upstream = await asyncio.wait_for(connecting, _TIMEOUT_SECONDS)
        except _CONNECTION_ERRORS as error:
            print(f"cannot reach {target!r}: {error!r}", flush=True)
            writer.write(b"HTTP/1.1 502 Bad Gateway" + _END_OF_HEADERS)
            return
        writer.write(b"HTTP/1.1 200 OK" + _END_OF_HEADERS)
        await _join(reader, writer, *upstream)


async def relay(socket_name: str, target: str | None, reader: Reader, writer: Writer) -> None:
    """Relays one connection through a unix socket. With no target, the client sends its own CONNECT."""
    with closing(writer), suppress(*_CONNECTION_ERRORS):
        upstream_reader, upstream_writer = await asyncio.open_unix_connection(socket_name)
        with closing(upstream_writer):
            if target:
                upstream_writer.write(f"CONNECT {target} HTTP/1.1".encode() + _END_OF_HEADERS)
                if b" 200 " not in await upstream_reader.readuntil(_END_OF_HEADERS):
                    return
            await _join(reader, writer, upstream_reader, upstream_writer)


async def _join(reader: Reader, writer: Writer, upstream_reader: Reader, upstream_writer: Writer) -> None:
    with closing(upstream_writer):
        await asyncio.gather(_pump(reader, upstream_writer), _pump(upstream_reader, writer))


async def _pump(source: Reader, sink: Writer) -> None:
    try:
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
        sink.write_eof()  # only this direction has ended: an answer may still come
    except OSError:
        sink.close()
