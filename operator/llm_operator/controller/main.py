"""Runs one replica of the controller. All replicas watch and scrape; the elected leader also reconciles."""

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
from llm_operator.controller.chargeback.ledger import Ledger
from llm_operator.controller.chargeback.recorder import Recorder
from llm_operator.controller.custom_metrics.registration import Registrar
from llm_operator.controller.custom_metrics.server import Server
from llm_operator.controller.helm_release import Release
from llm_operator.controller.informer.watches import Watches
from llm_operator.controller.metrics import definitions
from llm_operator.controller.metrics.state import StateCollector
from llm_operator.controller.pod_auth.annotator import publish
from llm_operator.controller.pod_auth.signing_key import SigningKeySync
from llm_operator.controller.reconciler import Reconciler
from llm_operator.controller.scraping.gateways import GatewayScraper
from llm_operator.controller.scraping.scraper import Scraper
from llm_operator.controller.spend.folding import Folder
from llm_operator.controller.spend.reporting import Reporter
from llm_operator.controller.starts import prepull
from llm_operator.controller.starts.recorder import StartRecorder
from llm_operator.controller.teams.status_writer import StatusWriter
from llm_operator.controller.teams.watch import Teams
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.credentials import load_configuration
from llm_operator.kube.lease import Election, Timing

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 4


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
        # For the Lease and the Secrets, whose periodic writes would drown out the metric of API writes.
        self._uncounted = Client(configuration, on_write=lambda method: None)
        self._teams = Teams(self._release.namespace)
        self._reconciler = Reconciler(self._client, platform, self._teams)
        cache, samples, port = self._reconciler.cache, self._reconciler.samples, options.metrics_api_port
        self._watches = Watches(self._client, cache, options.watch_namespaces)
        self._team_statuses = StatusWriter(self._client, self._teams, cache, platform)
        self._reconciler.listeners.append(self._team_statuses.note_change)
        self._server = Server(cache, samples, options.address, port) if port else None
        self._registrar = Registrar(self._client, self._uncounted, self._release, cache, self._server)
        create = functools.partial(self._release.create, self._uncounted)
        self._election = Election(self._uncounted, self._release.lease, options.identity, create, Timing())
        self._signing_key = SigningKeySync(self._uncounted, self._release, self._use_gateway_key)
        self._is_cluster_wide = not options.watch_namespaces
        self._spend = Reporter(
            self._teams.all, self._team_statuses.set_fields, lambda: self._election.is_leader
        )
        REGISTRY.register(self._spend)
        self.listed = asyncio.Event()
        definitions.QUEUE_DEPTH.set_function(lambda: len(self._reconciler.queue))
        definitions.LEADER.set_function(lambda: self._election.is_leader)
        REGISTRY.register(StateCollector(cache.all, cache.allocated_to))

    def _use_gateway_key(self, public: str) -> None:
        self._reconciler.platform = self._reconciler.platform.replace(gateway_key=public)

    async def run(self) -> None:
        cache = self._reconciler.cache
        await self._signing_key.sync()
        await self._teams.list_everything(self._client)
        await self._watches.list_everything()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watches.follow(self._configuration))
            group.create_task(self._teams.follow(self._client))
            group.create_task(self._signing_key.run())
            group.create_task(Scraper(cache, self._reconciler.samples, Ports().admin).run())
            if self._server and self._reconciler.platform.has_gateway:
                group.create_task(
                    GatewayScraper(self._client, self._release, cache, self._reconciler.samples).run()
                )
            group.create_task(self._election.run(self._lead))
            group.create_task(definitions.GPU_METER.run(cache, lambda: self._election.is_leader))
            if self._server:
                group.create_task(self._server.run(self._uncounted, self._release))
            self.listed.set()

    async def _lead(self) -> None:
        # A cache that lags behind the last leader's writes would make us create what already exists.
        await self._watches.list_everything()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._reconciler.run())
            group.create_task(self._team_statuses.run())
            group.create_task(self._record_usage())
            group.create_task(self._annotate_pods())
            group.create_task(self._registrar.run())
            source = self._reconciler
            starts = StartRecorder(self._client, source.cache, definitions.POD_START_SECONDS, Ports().admin)
            group.create_task(starts.run(source.listeners))
            group.create_task(prepull.keep(self._client, self._release, source.cache, source.platform))
            group.create_task(generated_secrets.keep(self._uncounted, self._release))

    async def _record_usage(self) -> None:
        source, ledger = self._reconciler, Ledger(self._uncounted, self._release.namespace)
        folder = Folder(self._uncounted, self._release.namespace, [ledger.fold])
        recorder = Recorder(
            ledger, source.cache, source.platform, self._team_of, definitions.COSTS, Ports().admin
        )
        async with asyncio.TaskGroup() as group:
            group.create_task(folder.run(self._spend.report))
            group.create_task(recorder.run())

    def _team_of(self, namespace: str) -> str:
        team = self._teams.of(namespace)
        return team["metadata"]["name"] if team else ""

    async def _annotate_pods(self) -> None:
        source = self._reconciler
        await publish(
            self._client,
            source.cache,
            lambda: source.platform,
            source.listeners,
            is_cluster_wide=self._is_cluster_wide,
        )

    async def close(self) -> None:
        """Deletes the APIService, as this may be the last replica. The next leader registers it again."""
        for step in (self._registrar.withdraw, self._election.release) if self._election.is_leader else ():
            try:
                await asyncio.wait_for(step(), SHUTDOWN_SECONDS)
            except REQUEST_ERRORS as error:
                log.warning("Could not %s during shutdown: %r", step.__name__, error)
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
