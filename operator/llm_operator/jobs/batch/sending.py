"""Gets one request answered, however long the deployment has no room for it."""

import asyncio
import random
import time

import aiohttp

from llm_operator.api.frontend import PRIORITY_HEADER
from llm_operator.jobs.batch.lines import Request

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 5.0
CONNECT_SECONDS = 5
# For a replica that vanished without a word. It doubles, so that a slow answer gets through in the end.
ANSWER_SECONDS = 600
CUT_OFF_SECONDS = 60
# These say nothing about the request. A service mesh gives 502 and 504 for a connection's errors,
# and a pod gives 403 until the controller has told it this worker's address.
_NOT_NOW = (403, 429, 502, 503, 504)
# A 500 may be the request's doing, or that of a replica on its way down.
MOST_SERVER_ERRORS, SERVER_ERROR_PAUSE_SECONDS = 4, 1.0


def new_session() -> aiohttp.ClientSession:
    # A proxy that the worker is given for buckets must not see the requests.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={PRIORITY_HEADER: "batch", "Content-Type": "application/json"},
        trust_env=False,
    )


class Sender:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url
        self._failing_since: float | None = None

    @property
    def is_cut_off(self) -> bool:
        return self._failing_since is not None and time.monotonic() - self._failing_since > CUT_OFF_SECONDS

    async def send(self, request: Request) -> tuple[int, bytes]:
        pause, patience, server_errors = FIRST_PAUSE_SECONDS, ANSWER_SECONDS, 0
        while True:
            try:
                status, answer = await self._post(request.url, request.body, patience)
            except aiohttp.ClientError as error:
                if self._failing_since is None:
                    self._failing_since = time.monotonic()
                    print(f"Waiting for {self._url}: {error!r}", flush=True)
            except TimeoutError:
                patience *= 2
            else:
                self._failing_since = None
                if status == 500 and (server_errors := server_errors + 1) < MOST_SERVER_ERRORS:
                    pause = max(pause, SERVER_ERROR_PAUSE_SECONDS)
                elif status not in _NOT_NOW:
                    return status, answer
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _post(self, path: str, data: bytes, patience: float) -> tuple[int, bytes]:
        timeout = aiohttp.ClientTimeout(total=patience, connect=CONNECT_SECONDS)
        async with self._session.post(
            self._url + path, data=data, timeout=timeout, allow_redirects=False
        ) as reply:
            return reply.status, await reply.read()
