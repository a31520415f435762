"""Fills the ledger. A pod that is slow to answer holds up no other namespace's."""

import asyncio
import logging
import time

import aiohttp
from yarl import URL

from llm_operator.api.batch import PROGRESS_PATH, Share
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.scraping import parsing
from llm_operator.controller.scraping.samples import Ledger
from llm_operator.controller.scraping.targets import Target, periods, targets

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 2.0
TIMEOUT_SECONDS = 3.0
LARGEST_PAGE = 64 * 1024
AT_ONCE, AT_ONCE_PER_NAMESPACE = 256, 16


class Scraper:
    def __init__(self, cache: Cache, ledger: Ledger, port: int) -> None:
        self._cache, self._ledger, self._port = cache, ledger, port
        self._places = asyncio.Semaphore(AT_ONCE)
        self._shares: dict[str, asyncio.Semaphore] = {}
        self._under_way: set[str] = set()
        self._targets: dict[str, Target] = {}

    async def run(self) -> None:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept-Encoding": "identity"},
            auto_decompress=False,
        )
        async with session, asyncio.TaskGroup() as group:
            while True:
                self._choose()
                for uid in self._targets.keys() - self._under_way:
                    self._under_way.add(uid)
                    share = self._shares[self._targets[uid].namespace]
                    group.create_task(self._visit(session, uid, share))
                await asyncio.sleep(INTERVAL_SECONDS)

    def _choose(self) -> None:
        namespaces = self._cache.namespaces()
        self._targets = {each.uid: each for objects in namespaces.values() for each in targets(objects)}
        canaries = {name: periods(objects) for name, objects in namespaces.items()}
        self._ledger.keep_only(self._targets.values(), canaries)
        self._shares = {
            name: self._shares.get(name) or asyncio.Semaphore(AT_ONCE_PER_NAMESPACE)
            for name in {each.namespace for each in self._targets.values()}
        }

    async def _visit(self, session: aiohttp.ClientSession, uid: str, share: asyncio.Semaphore) -> None:
        try:
            async with share, self._places:
                # While this waited, the pod may have gone and left its address to another.
                page = await self._read(session, self._targets[uid]) if uid in self._targets else b""
            if target := self._targets.get(uid):
                self._record(target, page)
        except Exception as error:  # whatever a tenant's port does, the controller goes on
            log.debug("Pod %s gave no metrics: %r", uid, error)
        finally:
            self._under_way.remove(uid)

    def _record(self, target: Target, page: bytes) -> None:
        if not target.revision:
            self._ledger.shares[target.uid] = Share.model_validate_json(page)
        elif reading := parsing.parse(page):
            self._ledger.record(target, reading, time.monotonic())

    async def _read(self, session: aiohttp.ClientSession, target: Target) -> bytes:
        path = "/metrics" if target.revision else PROGRESS_PATH
        url = URL.build(scheme="http", host=target.address, port=self._port, path=path)
        async with session.get(url, allow_redirects=False) as response:
            if response.status != 200:
                return b""
            try:
                await response.content.readexactly(LARGEST_PAGE + 1)
            except asyncio.IncompleteReadError as whole:
                return whole.partial
            return b""
