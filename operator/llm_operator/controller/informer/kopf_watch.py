"""Runs kopf, only to watch the resources that users apply. It has no change handler, so it writes nothing.

It has a thread and an event loop of its own, because it takes over the signals of the main thread and, when an
error ends it, cancels every task that its loop started after it.
"""

import asyncio
import itertools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, cast

import aiohttp
import kopf
import uvloop
from kopf._core.reactor.inventory import ResourceMemories, ResourceMemory
from kubernetes.client import Configuration
from yarl import URL

from llm_operator.api.schema import Object
from llm_operator.kube.credentials import authorization, tls
from llm_operator.kube.kinds import KINDS, Reference
from llm_operator.kube.watch import RETRY_SECONDS

log = logging.getLogger(__name__)

# The server ends each watch after this long, with a bookmark, so a longer silence means a dead connection.
WATCH_SECONDS, SILENCE_SECONDS = 25, 30
# kopf runs API discovery once, and never watches a kind that a starting API server did not yet serve.
UNWATCHED_SECONDS = 75
# kopf has a task for each changed object, which holds its last event, untrimmed, until it ends.
WORKER_IDLE_SECONDS = 0.1
_MATCH_NOTHING = "metadata.name=."  # no object may have this name


class _NoHistory(kopf.DiffBaseStorage):
    """By default kopf copies each event's object four times over, for change handlers, of which there are none."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        pass


class _NoMemories(ResourceMemories):
    """By default kopf keeps 1 KiB for each object, for its daemons and indexes, of which there are none."""

    async def recall(self, raw_body: kopf.RawBody, **_: Any) -> ResourceMemory:
        return ResourceMemory()


class KopfWatcher:
    """The callbacks run on kopf's thread. kopf is restarted when `wanted` returns other collections."""

    def __init__(
        self,
        configuration: Configuration,
        wanted: Callable[[], Sequence[Reference]],
        on_event: Callable[[str | None, Object], object],
        on_gap: Callable[[Reference], object],
    ) -> None:
        self._configuration = configuration
        self._wanted, self._on_event, self._on_gap = wanted, on_event, on_gap
        self._root = URL(configuration.host).path.rstrip("/")
        self._stopping = threading.Event()
        self._by_path: dict[str, Reference] = {}
        self._requested_at: dict[Reference, float] = {}

    async def run(self) -> None:
        try:
            while True:
                try:
                    await asyncio.to_thread(lambda: uvloop.run(self._watch()))
                except Exception as error:
                    log.warning("The watches failed and will restart: %r", error)
                await asyncio.sleep(RETRY_SECONDS)
        finally:
            self._stopping.set()

    async def _watch(self) -> None:
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.persistence.diffbase_storage = _NoHistory()
        settings.queueing.idle_timeout = WORKER_IDLE_SECONDS
        settings.process.ultimate_exiting_timeout = None  # or it would kill the process
        settings.networking.request_timeout = SILENCE_SECONDS
        settings.networking.error_backoffs = itertools.repeat(RETRY_SECONDS)
        settings.watching.server_timeout = WATCH_SECONDS
        settings.watching.inactivity_timeout = SILENCE_SECONDS

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            # No pooling: an idle connection may be as dead as the one that it replaces.
            connector = aiohttp.TCPConnector(ssl=tls(self._configuration), force_close=True, limit=0)
            session = aiohttp.ClientSession(connector=connector, middlewares=[self._send])
            return kopf.AiohttpSession(server=self._configuration.host, aiohttp_session=session)

        async def observe(event: Any, **_: Any) -> None:
            self._on_event(event["type"], event["object"])

        if not (collections := self._wanted()):
            return
        for kind in {each.kind for each in collections}:
            group, _slash, version = KINDS[kind].api_version.rpartition("/")
            kopf.on.event(group, version, KINDS[kind].plural, id=kind, registry=registry)(observe)
        self._by_path = {each.path: each for each in collections}
        self._requested_at = dict.fromkeys(collections, time.monotonic())
        namespaces = {each.namespace for each in collections if each.namespace}
        stop = asyncio.create_task(self._until_stopped_or_stuck())
        await kopf.operator(
            registry=registry,
            settings=settings,
            memories=_NoMemories(),
            clusterwide=not namespaces,
            namespaces=namespaces,
            standalone=True,
            # Unused without peering. By default kopf looks the user up, and an assigned id has no name.
            identity=cast(Any, "llm-operator"),
            stop_flag=stop,
        )

    async def _until_stopped_or_stuck(self) -> None:
        while not self._stopping.is_set() and self._requested_at.keys() == set(self._wanted()):
            stalest = min(self._requested_at, key=self._requested_at.__getitem__)
            if time.monotonic() > self._requested_at[stalest] + UNWATCHED_SECONDS:
                log.warning("%s is not being watched, so the watches will restart.", stalest.path)
                return
            await asyncio.sleep(0.25)

    async def _send(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Intercepts each of kopf's requests. It relies on their URLs, so pyproject.toml bounds kopf's version."""
        if credentials := authorization(self._configuration):
            request.headers["Authorization"] = credentials
        # A proxy's URL may have a path prefix.
        collection = self._by_path.get(request.url.path.removeprefix(self._root))
        if collection:
            self._requested_at[collection] = time.monotonic()
        # kopf lists when it cannot resume a watch, and does not report what was deleted meanwhile. So it gets
        # only the version to watch from, and the list is left to `on_gap`.
        is_list = collection and "watch" not in request.url.query
        if is_list:
            request.url = request.url.update_query(fieldSelector=_MATCH_NOTHING)
        response = await send(request)
        if collection and is_list and response.ok:
            self._on_gap(collection)
        return response
