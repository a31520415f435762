"""Reads a page from a tenant's pod, which is not trusted: no redirect, cookie, compression or large body."""

import asyncio
from http import HTTPStatus

import aiohttp
from yarl import URL


def new_session(timeout_seconds: float, *, keep_alive: bool) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=not keep_alive),
        timeout=aiohttp.ClientTimeout(total=timeout_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Accept-Encoding": "identity"},
        auto_decompress=False,
    )


async def read(session: aiohttp.ClientSession, address: str, port: int, path: str, most_bytes: int) -> bytes:
    """Empty unless the answer is a 200 within the limit."""
    url = URL.build(scheme="http", host=address, port=port, path=path)
    async with session.get(url, allow_redirects=False) as response:
        if response.status == HTTPStatus.OK:
            try:
                await response.content.readexactly(most_bytes + 1)
            except asyncio.IncompleteReadError as whole:
                return whole.partial
    return b""
