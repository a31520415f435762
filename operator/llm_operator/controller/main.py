"""Runs one replica of the controller. All of them watch and measure, and the leader also decides."""

import asyncio
import contextlib
import functools
import logging
import signal
from typing import NamedTuple

from aiohttp import web
from kubernetes.client import Configuration
from prometheus_client import REGISTRY

from llm_operator.api.frontend import Ports
from llm_operator.api.settings import Platform
from llm_operator.controller import generated_secrets, probes
from llm_operator.controller.custom_metrics.registration import Registrar
from llm_operator.controller.custom_metrics.server import Server
from llm_operator.controller.helm_release import Release
from llm_operator.controller.informer.watches import Watches
from llm_operator.controller.metrics import definitions
from llm_operator.controller.metrics.state import Census
from llm_operator.controller.pod_auth.annotator import publish
from llm_operator.controller.pod_auth.signing_key import KeyKeeper
from llm_operator.controller.reconciler import Reconciler
from llm_operator.controller.scraping.scraper import Scraper
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.credentials import load_configuration
from llm_operator.kube.lease import Election, Timing

log = logging.getLogger(__name__)

FAREWELL_SECONDS = 4


class Options(NamedTuple):
    release: Release
    identity: str
    address: str
    port: int
    metrics_api_port: int  # 0: off
    watch_namespaces: tuple[str, ...]  # none: all


class Replica:
    def __init__(self, configuration: Configuration, platform: Platform, options: Options) -> None:
        self._configuration, self._release = configuration, options.release
        self._client = Client(configuration, on_write=lambda method: definitions.WRITES.labels(method).inc())
        # For the Lease and the Secrets, which change while nothing else does.
        self._uncounted = Client(configuration, on_write=lambda method: None)
        self._reconciler = Reconciler(self._client, platform)
        cache, ledger, port = self._reconciler.cache, self._reconciler.ledger, options.metrics_api_port
        self._watches = Watches(self._client, cache, options.watch_namespaces)
        self._server = Server(cache, ledger, options.address, port) if port else None
        self._registrar = Registrar(self._client, self._uncounted, self._release, cache, self._server)
        create = functools.partial(self._release.create, self._uncounted)
        self._election = Election(self._uncounted, self._release.lease, options.identity, create, Timing())
        self._keeper = KeyKeeper(self._uncounted, self._release, self._use_gateway_key)
        self._is_cluster_wide = not options.watch_namespaces
        self.listed = asyncio.Event()
        definitions.QUEUE_DEPTH.set_function(lambda: len(self._reconciler.queue))
        definitions.LEADER.set_function(lambda: self._election.is_leader)
        REGISTRY.register(Census(cache.all))

    def _use_gateway_key(self, public: str) -> None:
        self._reconciler.platform = self._reconciler.platform.replace(gateway_key=public)

    async def run(self) -> None:
        cache = self._reconciler.cache
        await self._keeper.look()
        await self._watches.list_everything()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watches.follow(self._configuration))
            group.create_task(self._keeper.run())
            group.create_task(Scraper(cache, self._reconciler.ledger, Ports().admin).run())
            group.create_task(self._election.run(self._lead))
            group.create_task(definitions.GPU_METER.run(cache, lambda: self._election.is_leader))
            if self._server:
                group.create_task(self._server.run(self._uncounted, self._release))
            self.listed.set()

    async def _lead(self) -> None:
        # With a cache that lags behind the last leader's writes, a pass would make again what exists.
        await self._watches.list_everything()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._reconciler.run())
            group.create_task(self._tell_pods_their_callers())
            group.create_task(self._registrar.run())
            group.create_task(generated_secrets.keep(self._uncounted, self._release))

    async def _tell_pods_their_callers(self) -> None:
        source = self._reconciler
        await publish(
            self._client, source.cache, lambda: source.platform, is_cluster_wide=self._is_cluster_wide
        )

    async def close(self) -> None:
        """This may be the last replica, so it leaves no APIService behind. A next leader registers it again."""
        for step in (self._registrar.withdraw, self._election.release) if self._election.is_leader else ():
            try:
                await asyncio.wait_for(step(), FAREWELL_SECONDS)
            except REQUEST_ERRORS as error:
                log.warning("Could not %s on the way out: %r", step.__name__, error)
        await self._client.close()
        await self._uncounted.close()


async def run(platform: Platform, options: Options) -> None:
    """Returns on SIGTERM or SIGINT. If any part fails, the process ends, and the kubelet starts it again."""
    replica = Replica(load_configuration(), platform, options)
    runner = web.AppRunner(probes.application(replica.listed), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, options.address, options.port).start()
        work = asyncio.create_task(replica.run())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await work
    finally:
        await replica.close()
        await runner.cleanup()
