"""The only ways in and out of the cluster's network: unix sockets that speak HTTP CONNECT.

A unix socket is a file, so it crosses into a network namespace that has no link to the outside.
Their names are relative to the cluster's directory, because a socket's path may not pass 108 bytes.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import closing, suppress

INWARD = "in.sock"
OUTWARD = "out.sock"
FORWARDS = "forwards.sock"

_MODEL_HUB = re.compile(r"([a-z0-9-]+\.)*(huggingface\.co|hf\.co):443")
_BROKEN = (OSError, ValueError, EOFError, asyncio.LimitOverrunError)
_PATIENCE_SECONDS = 10
_END_OF_HEAD = b"\r\n\r\n"

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


def is_model_hub(target: str) -> bool:
    return bool(_MODEL_HUB.fullmatch(target))


async def proxy(
    allows: Callable[[str], bool], reader: Reader, writer: Writer, source: str | None = None
) -> None:
    """Answers one CONNECT request. A target that is not allowed is neither resolved nor dialled."""
    with closing(writer), suppress(*_BROKEN):
        head = await asyncio.wait_for(reader.readuntil(_END_OF_HEAD), _PATIENCE_SECONDS)
        method, target, _ = head.decode("ascii").split(" ", 2)
        if method != "CONNECT" or not allows(target):
            print(f"refused {method!r} {target!r}", flush=True)
            writer.write(b"HTTP/1.1 403 Forbidden" + _END_OF_HEAD)
            return
        host, port = target.rsplit(":", 1)
        try:
            local = (source, 0) if source and host != "127.0.0.1" else None
            dialling = asyncio.open_connection(host, int(port), local_addr=local)
            far = await asyncio.wait_for(dialling, _PATIENCE_SECONDS)
        except _BROKEN as error:
            print(f"cannot reach {target!r}: {error!r}", flush=True)
            writer.write(b"HTTP/1.1 502 Bad Gateway" + _END_OF_HEAD)
            return
        writer.write(b"HTTP/1.1 200 OK" + _END_OF_HEAD)
        await _join(reader, writer, *far)


async def carry(door: str, target: str | None, reader: Reader, writer: Writer) -> None:
    """Takes one connection through a door. With no target, the client sends its own CONNECT."""
    with closing(writer), suppress(*_BROKEN):
        far_reader, far_writer = await asyncio.open_unix_connection(door)
        with closing(far_writer):
            if target:
                far_writer.write(f"CONNECT {target} HTTP/1.1".encode() + _END_OF_HEAD)
                if b" 200 " not in await far_reader.readuntil(_END_OF_HEAD):
                    return
            await _join(reader, writer, far_reader, far_writer)


async def _join(reader: Reader, writer: Writer, far_reader: Reader, far_writer: Writer) -> None:
    with closing(far_writer):
        await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))


async def _pump(source: Reader, sink: Writer) -> None:
    try:
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()
        sink.write_eof()  # only this direction has ended: an answer may still come
    except OSError:
        sink.close()
