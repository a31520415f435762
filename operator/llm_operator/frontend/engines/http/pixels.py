"""Limits the pixels that the server decodes at once. A small file can hold more than its memory does.

Only headers are read, and in Python, so that no native image decoder in the frontend sees a client's bytes.
"""

import asyncio
import contextlib
import re
import struct
from collections.abc import AsyncIterator, Iterator

# Of all the images in a request, and of all that a worker has the server decode at once.
MAX_PIXELS = 100_000_000
# Before the pixel data. Real files have a few dozen.
MAX_SEGMENTS = 1000
JPEG_MARKER = re.compile(rb"\xff([^\x00\xff])")
JPEG_FRAMES = {*range(0xC0, 0xD0), 0xDE} - {0xC4, 0xC8, 0xCC}
JPEG_WITHOUT_LENGTH = {0xC8, *range(0xD0, 0xDA), *range(0xF0, 0xFE)}
JPEG_SCAN = 0xDA

Sizes = Iterator[tuple[int, int]]


def count_pixels(kind: str, file: bytes) -> int | None:
    """The largest size that the file declares. None if its header is damaged."""
    try:
        return max(width * height for width, height in _READERS[kind](file)) or None
    except (ValueError, IndexError, struct.error):
        return None


def _png(file: bytes) -> Sizes:
    at = 8
    for _ in range(MAX_SEGMENTS):
        length, name = struct.unpack_from(">I4s", file, at)
        if name == b"IDAT":
            return
        if name == b"IHDR":
            yield struct.unpack_from(">II", file, at + 8)
        at += length + 12
    raise ValueError


def _jpeg(file: bytes) -> Sizes:
    at = 2
    for _ in range(MAX_SEGMENTS):
        if not (found := JPEG_MARKER.search(file, at)):
            break
        marker, at = found[1][0], found.end()
        if marker == JPEG_SCAN:
            return
        if marker in JPEG_FRAMES:
            yield struct.unpack_from(">HH", file, at + 3)
        if marker not in JPEG_WITHOUT_LENGTH:
            at += struct.unpack_from(">H", file, at)[0]
    raise ValueError


def _gif(file: bytes) -> Sizes:
    """The first frame may reach beyond the screen."""
    width, height, flags = struct.unpack_from("<HHB", file, 6)
    at = 13 + (3 << (flags & 7) + 1 if flags & 0x80 else 0)
    while file[at : at + 1] == b"!":
        at += 2
        while file[at]:
            at += file[at] + 1
        at += 1
    separator, left, top, across, down = struct.unpack_from("<cHHHH", file, at)
    if separator == b",":
        yield max(width, left + across), max(height, top + down)


def _webp(file: bytes) -> Sizes:
    if (name := file[12:16]) == b"VP8X":
        across, down = struct.unpack_from("3s3s", file, 24)
        yield int.from_bytes(across, "little") + 1, int.from_bytes(down, "little") + 1
    elif name == b"VP8L":
        [bits] = struct.unpack_from("<I", file, 21)
        yield (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    elif name == b"VP8 ":
        width, height = struct.unpack_from("<HH", file, 26)
        yield width & 0x3FFF, height & 0x3FFF


_READERS = {"png": _png, "jpeg": _jpeg, "gif": _gif, "webp": _webp}


class PixelBudget:
    """Requests wait their turn in order. A server has resized its images by the time it sends its headers."""

    def __init__(self) -> None:
        self._held = 0
        self._turn, self._freed = asyncio.Lock(), asyncio.Event()

    @contextlib.asynccontextmanager
    async def hold(self, pixels: int) -> AsyncIterator[None]:
        if pixels:
            async with self._turn:
                while self._held + pixels > MAX_PIXELS:
                    self._freed.clear()
                    await self._freed.wait()
        self._held += pixels
        try:
            yield
        finally:
            self._held -= pixels
            self._freed.set()
