"""Leader election. The client library's cannot release a Lease, or create one under RBAC with resourceNames."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from typing import Any, NamedTuple

from llm_operator.api.schema import Object
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference

log = logging.getLogger(__name__)


class Timing(NamedTuple):
    """In seconds."""

    duration: int = 15
    # A leader stops this long after it began its last successful renewal. The rest is for writes in flight.
    deadline: float = 10
    retry: float = 2
    request: float = 4


class Observer:
    """Judges expiry by how long the Lease was seen unchanged, so that no two clocks are compared."""

    def __init__(self, identity: str) -> None:
        self._identity = identity
        self._seen: Object | None = None
        self._taken_until = float("-inf")

    def may_take(self, spec: Object, now: float) -> bool:
        # A Lease that someone deleted comes back blank, and its holder may still be running.
        if "renewTime" in spec and spec != self._seen:
            foreign = spec.get("holderIdentity") not in (None, "", self._identity)
            self._seen = spec
            self._taken_until = now + spec.get("leaseDurationSeconds", Timing().duration) if foreign else now
        return now >= self._taken_until


def held(spec: Object, identity: str, duration: int, now: datetime) -> Object:
    moment = now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if spec.get("holderIdentity") != identity:
        transitions = spec.get("leaseTransitions", -1) + 1
        spec = {"holderIdentity": identity, "acquireTime": moment, "leaseTransitions": transitions}
    return spec | {"renewTime": moment, "leaseDurationSeconds": duration}


class Election:
    def __init__(
        self,
        client: Client,
        lease: Reference,
        identity: str,
        create: Callable[[Reference], Awaitable[Object]],
        timing: Timing,
    ) -> None:
        self._client, self._lease, self._identity = client, lease, identity
        self._create, self._timing = create, timing
        self._observer = Observer(identity)
        self._clock = asyncio.get_running_loop().time
        self._deadline = float("-inf")

    @property
    def is_leader(self) -> bool:
        return self._clock() < self._deadline

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `lead` during each term, and cancels it at the term's end."""
        while True:
            await self._try()
            if self.is_leader:
                log.info("%s is the leader.", self._identity)
                async with asyncio.TaskGroup() as group:
                    term = group.create_task(lead())
                    await self._renew()
                    term.cancel()
                log.warning("%s could not renew the Lease, and is no longer the leader.", self._identity)
            await asyncio.sleep(self._timing.retry)

    async def _renew(self) -> None:
        while self.is_leader:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._deadline):
                    await asyncio.sleep(self._timing.retry)
                    await self._try()

    async def _try(self) -> None:
        began = self._clock()
        try:
            async with asyncio.timeout(self._timing.request):
                lease = await self._client.get(self._lease) or await self._create(self._lease)
                spec = lease.get("spec", {})
                if not self._observer.may_take(spec, self._clock()):
                    self._deadline = float("-inf")
                    return
                spec = held(spec, self._identity, self._timing.duration, datetime.now(UTC))
                await self._client.replace(lease | {"spec": spec})
            self._deadline = began + self._timing.deadline
        except REQUEST_ERRORS as error:
            log.warning("%s in namespace %s: %r", self._lease, self._lease.namespace, error)

    async def release(self) -> None:
        """Call it after `run` has ended. The next leader then need not wait for the Lease to expire."""
        self._deadline = float("-inf")
        lease = await self._client.get(self._lease)
        if lease and lease.get("spec", {}).get("holderIdentity") == self._identity:
            await self._client.replace(lease | {"spec": lease["spec"] | {"holderIdentity": ""}})
