"""Records each serving pod's start once: in an annotation of the pod, and in a histogram."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Callable

import aiohttp
from prometheus_client import Histogram

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.snapshot import is_terminating
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.scraping import pod_pages
from llm_operator.controller.scraping.targets import is_reachable
from llm_operator.controller.starts import phases
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference
from llm_operator.manifests.serving.revisions import COMPONENT
from llm_operator.portable import start_times

log = logging.getLogger(__name__)

# Older starts are left alone, so that an upgrade does not write to every pod.
RECENT_SECONDS = 300
TIMEOUT_SECONDS = 2
MAX_CONCURRENT = 32


def is_due(pod: Object, now: float) -> bool:
    metadata = pod["metadata"]
    if metadata.get("labels", {}).get(labels.COMPONENT) != COMPONENT or is_terminating(pod):
        return False
    if labels.START in metadata.get("annotations", {}):
        return False
    ready = phases.ready_at(pod)
    return ready is not None and now - ready < RECENT_SECONDS and "server" in phases.observed(pod)


class StartRecorder:
    def __init__(self, client: Client, cache: Cache, histogram: Histogram, port: int) -> None:
        self._client, self._cache, self._histogram, self._port = client, cache, histogram, port
        self._queue: asyncio.Queue[Reference] = asyncio.Queue()
        self._pending: set[Reference] = set()

    def _note_change(self, item: Object) -> None:
        if item["kind"] == "Pod" and is_due(item, time.time()) and Reference.to(item) not in self._pending:
            self._pending.add(Reference.to(item))
            self._queue.put_nowait(Reference.to(item))

    async def run(self, listeners: list[Callable[[Object], None]]) -> None:
        session = pod_pages.new_session(TIMEOUT_SECONDS, keep_alive=False)
        listeners.append(self._note_change)
        try:
            for pod in self._cache.all("Pod"):
                self._note_change(pod)
            async with session, asyncio.TaskGroup() as group:
                for _ in range(MAX_CONCURRENT):
                    group.create_task(self._work(session))
        finally:
            listeners.remove(self._note_change)

    async def _work(self, session: aiohttp.ClientSession) -> None:
        while True:
            reference = await self._queue.get()
            try:
                if (pod := self._cache.get(reference)) and is_due(pod, time.time()):
                    await self._record(session, pod)
            except REQUEST_ERRORS as error:
                log.info("%s/%s: its start was not recorded: %r", reference.namespace, reference.name, error)
            finally:
                self._pending.remove(reference)

    async def _record(self, session: aiohttp.ClientSession, pod: Object) -> None:
        split = phases.with_report(phases.observed(pod), phases.parse(await self._report(session, pod)))
        # With the uid, the patch fails on another pod that has taken the name.
        changes = {"uid": pod["metadata"]["uid"], "annotations": {labels.START: json.dumps(split)}}
        self._cache.put(await self._client.patch(Reference.to(pod), {"metadata": changes}))
        for name, seconds in split.items():
            self._histogram.labels(name).observe(seconds)

    async def _report(self, session: aiohttp.ClientSession, pod: Object) -> bytes:
        # Whatever a tenant's port does, the controller goes on.
        with contextlib.suppress(Exception):
            if is_reachable(pod):
                address = pod["status"]["podIP"]
                return await pod_pages.read(
                    session, address, self._port, start_times.PATH, phases.LARGEST_REPORT
                )
        return b""
