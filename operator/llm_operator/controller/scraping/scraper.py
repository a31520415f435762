"""Scrapes the pods into the SampleStore. A slow pod delays no other namespace."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod

import aiohttp

from llm_operator.api.batch import PROGRESS_PATH, WorkerProgress
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.scraping import parsing, pod_pages
from llm_operator.controller.scraping.samples import SampleStore
from llm_operator.controller.scraping.targets import Target, canary_steps, targets

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 2.0
TIMEOUT_SECONDS = 3.0
LARGEST_PAGE = 64 * 1024
MAX_CONCURRENT, MAX_CONCURRENT_PER_NAMESPACE = 256, 16


class Poller(ABC):
    def __init__(self, port: int, interval: float) -> None:
        self._port, self._interval = port, interval
        self._slots = asyncio.Semaphore(MAX_CONCURRENT)
        self._namespace_slots: dict[str, asyncio.Semaphore] = {}
        self._in_progress: set[str] = set()
        self._targets: dict[str, Target] = {}

    @abstractmethod
    def choose(self) -> dict[str, Target]:
        """The pods of the next round, by uid."""

    @abstractmethod
    def record(self, target: Target, page: bytes) -> None: ...

    async def run(self) -> None:
        session = pod_pages.new_session(TIMEOUT_SECONDS, keep_alive=True)
        async with session, asyncio.TaskGroup() as group:
            while True:
                self._begin_round()
                for uid in self._targets.keys() - self._in_progress:
                    self._in_progress.add(uid)
                    slots = self._namespace_slots[self._targets[uid].namespace]
                    group.create_task(self._scrape(session, uid, slots))
                await asyncio.sleep(self._interval)

    def _begin_round(self) -> None:
        self._targets = self.choose()
        self._namespace_slots = {
            name: self._namespace_slots.get(name) or asyncio.Semaphore(MAX_CONCURRENT_PER_NAMESPACE)
            for name in {each.namespace for each in self._targets.values()}
        }

    async def _scrape(self, session: aiohttp.ClientSession, uid: str, slots: asyncio.Semaphore) -> None:
        try:
            async with slots, self._slots:
                # While this waited, the pod may have gone and left its address to another.
                page = await self._read(session, self._targets[uid]) if uid in self._targets else b""
            if target := self._targets.get(uid):
                self.record(target, page)
        except Exception as error:  # whatever a tenant's port does, the controller goes on
            log.debug("Pod %s gave no metrics: %r", uid, error)
        finally:
            self._in_progress.remove(uid)

    async def _read(self, session: aiohttp.ClientSession, target: Target) -> bytes:
        path = "/metrics" if target.revision else PROGRESS_PATH
        return await pod_pages.read(session, target.address, self._port, path, LARGEST_PAGE)


class Scraper(Poller):
    def __init__(self, cache: Cache, samples: SampleStore, port: int) -> None:
        super().__init__(port, INTERVAL_SECONDS)
        self._cache, self._samples = cache, samples

    def choose(self) -> dict[str, Target]:
        namespaces = self._cache.namespaces()
        chosen = {each.uid: each for objects in namespaces.values() for each in targets(objects)}
        canaries = {name: canary_steps(objects) for name, objects in namespaces.items()}
        self._samples.keep_only(chosen.values(), canaries)
        return chosen

    def record(self, target: Target, page: bytes) -> None:
        if not target.revision:
            self._samples.shares[target.uid] = WorkerProgress.model_validate_json(page)
        elif reading := parsing.parse(page):
            self._samples.record(target, reading, time.monotonic())
