"""The leader registers the APIService only while it is needed and reachable: a dead one blocks namespace deletion."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from llm_operator.api.schema import Object
from llm_operator.controller.custom_metrics import GROUP, VERSION, availability, certificates
from llm_operator.controller.custom_metrics.server import Server
from llm_operator.controller.decisions.load import has_pods_metric
from llm_operator.controller.generated_secrets import Data, fill
from llm_operator.controller.helm_release import Release
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference

log = logging.getLogger(__name__)

API_SERVICE = Reference("APIService", name=f"{VERSION}.{GROUP}")
POLL_SECONDS, POLLS_PER_READ = 0.5, 10


class Change(NamedTuple):
    create: Object | None = None  # a spec
    replace: Object | None = None
    delete: Object | None = None


def _is_ours(item: Object, release: Release) -> bool:
    service = item["spec"].get("service") or {}
    leads_to = Reference("Service", service.get("namespace", ""), service.get("name", ""))
    return Reference.to(item) == API_SERVICE and leads_to == release.service


def decide(existing: Sequence[Object], release: Release, bundle: str | None) -> Change:
    """`bundle` is None while the API is not needed."""
    of_group = [item for item in existing if item["spec"].get("group") == GROUP]
    ours = next((item for item in of_group if _is_ours(item, release)), None)
    foreign = [item for item in of_group if item is not ours]
    for item in foreign:
        # Another metrics adapter took over our APIService, and must survive our chart's uninstall.
        owners = item["metadata"].get("ownerReferences", [])
        others = [each for each in owners if (each["kind"], each["name"]) != ("ClusterRole", release.name)]
        if others != owners:
            return Change(replace=item | {"metadata": item["metadata"] | {"ownerReferences": others}})
    if foreign or bundle is None:
        return Change(delete=ours)
    spec = {
        "group": GROUP,
        "version": VERSION,
        "service": {"namespace": release.namespace, "name": release.service.name, "port": 443},
        "caBundle": bundle,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    if ours is None:
        return Change(create=spec)
    return Change() if ours["spec"] == spec else Change(replace=ours | {"spec": spec})


class Registrar:
    def __init__(
        self, client: Client, uncounted: Client, release: Release, cache: Cache, server: Server | None
    ) -> None:
        self._client, self._uncounted, self._release = client, uncounted, release
        self._cache, self._server = cache, server
        self._outage: availability.Outage | None = None

    def _is_needed(self) -> bool:
        can_answer = self._server is not None and self._server.is_listening
        return can_answer and any(map(has_pods_metric, self._cache.all("HorizontalPodAutoscaler")))

    async def run(self) -> None:
        while True:
            needed = self._is_needed()
            try:
                bundle = await self._keep_certificates() if self._server else None
                await self._register(bundle if needed else None)
            except REQUEST_ERRORS as error:
                log.warning("The metrics API cannot be registered: %r", error)
            for _ in range(POLLS_PER_READ):
                await asyncio.sleep(POLL_SECONDS)
                if needed != self._is_needed():
                    break

    async def withdraw(self) -> None:
        await self._register(None)

    async def _keep_certificates(self) -> str:
        release, now = self._release, datetime.now(UTC)
        host = f"{release.service.name}.{release.namespace}.svc"

        def renewed(data: Data) -> Data:
            return certificates.to_secret(
                certificates.renewed(certificates.from_secret(data, now), host, now)
            )

        data, _ = await fill(self._uncounted, release, release.secret, renewed)
        return certificates.bundle(certificates.from_secret(data, now))

    def _watch_availability(self, existing: Sequence[Object]) -> bool:
        """True while the APIService must not be registered."""
        of_group, now = [item for item in existing if item["spec"].get("group") == GROUP], datetime.now(UTC)
        if self._server is None or not all(_is_ours(item, self._release) for item in of_group):
            self._outage = explanation = None  # another adapter's health is not ours to report
        else:
            self._outage = availability.observe(self._outage, next(iter(of_group), None), now)
            explanation = availability.explain(self._outage, self._server.port) if self._outage else None
        if explanation and explanation != self._cache.metrics_outage:
            log.warning("%s", explanation)
        self._cache.note_metrics_outage(explanation)
        return self._outage is not None and self._outage.blocks(now)

    async def _register(self, bundle: str | None) -> None:
        pages = self._client.pages(Reference("APIService"), {})
        existing = [item async for _, page in pages for item in page]
        is_blocked = self._watch_availability(existing)
        change = decide(existing, self._release, None if is_blocked else bundle)
        if change.create:
            await self._release.create(self._client, API_SERVICE, change.create)
            log.info("%s is registered.", API_SERVICE)
        if change.replace:
            await self._client.replace(change.replace)
        if change.delete:
            await self._client.delete(change.delete)
            log.info("%s is withdrawn.", API_SERVICE)
