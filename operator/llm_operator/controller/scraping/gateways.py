"""Reads what waits in the gateway's replicas into the SampleStore. One that gives no answer counts as empty."""

import asyncio
import logging
import time
from collections import defaultdict

import aiohttp
from msgspec import DecodeError
from msgspec.json import decode
from yarl import URL

from llm_operator.api import labels
from llm_operator.api.gateway import WAITING_PATH
from llm_operator.controller.decisions.load import has_pods_metric
from llm_operator.controller.helm_release import Release
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.scraping.samples import SampleStore
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference

log = logging.getLogger(__name__)

INTERVAL_SECONDS, TIMEOUT_SECONDS = 2.0, 3.0
LIST_SECONDS = 10.0
# As in the chart.
ADMIN_PORT = 8081
SELECTOR = f"{labels.NAME}={labels.MANAGER},{labels.COMPONENT}=gateway,{labels.INSTANCE}="

Counts = dict[str, dict[str, float]]


class GatewayScraper:
    def __init__(
        self, client: Client, release: Release, cache: Cache, samples: SampleStore, port: int = ADMIN_PORT
    ) -> None:
        self._client, self._release, self._cache = client, release, cache
        self._samples, self._port = samples, port
        self._addresses: list[str] = []
        self._failing: set[str] = set()

    async def run(self) -> None:
        session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS))
        async with session:
            list_at = 0.0
            while True:
                if any(map(has_pods_metric, self._cache.all("HorizontalPodAutoscaler"))):
                    if time.monotonic() >= list_at:
                        await self._list()
                        list_at = time.monotonic() + LIST_SECONDS
                    await self._scrape(session)
                await asyncio.sleep(INTERVAL_SECONDS)

    async def _list(self) -> None:
        """The watch has only the pods that the controller made. A draining replica still has a queue."""
        pods = Reference("Pod", self._release.namespace)
        try:
            pages = self._client.pages(pods, {"labelSelector": SELECTOR + self._release.name})
            statuses = [pod.get("status", {}) async for _, page in pages for pod in page]
        except REQUEST_ERRORS as error:
            log.warning("The gateway's pods cannot be listed: %r", error)
            return
        running = (each for each in statuses if each.get("phase") == "Running")
        self._addresses = sorted({each["podIP"] for each in running if each.get("podIP")})
        self._failing &= set(self._addresses)

    async def _scrape(self, session: aiohttp.ClientSession) -> None:
        totals = defaultdict[tuple[str, str], float](float)
        for counts in await asyncio.gather(*(self._read(session, each) for each in self._addresses)):
            for namespace, revisions in counts.items():
                for revision, count in revisions.items():
                    totals[namespace, revision] += count
        self._samples.record_queued(totals, time.monotonic())

    async def _read(self, session: aiohttp.ClientSession, address: str) -> Counts:
        url = URL.build(scheme="http", host=address, port=self._port, path=WAITING_PATH)
        try:
            async with session.get(url, allow_redirects=False, raise_for_status=True) as response:
                counts = decode(await response.read(), type=Counts)
        except (aiohttp.ClientError, OSError, DecodeError) as error:
            if address not in self._failing:
                log.warning("Autoscalers do not see the queue of the gateway at %s: %r", address, error)
            self._failing.add(address)
            return {}
        self._failing.discard(address)
        return counts
