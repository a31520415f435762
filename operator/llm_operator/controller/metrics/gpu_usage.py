"""The GPUs that tenants' pods hold, and for how long."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.snapshot import timestamp
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.metrics.counters import CounterFromZero
from llm_operator.hardware.nodes import Node
from llm_operator.hardware.offers import RESOURCE, SHARED_KINDS, Offer

TICK_SECONDS = 5
# A replica that paused for longer may have lost leadership, and another has counted that time.
LONGEST_TICK_SECONDS = 10
FORGET_SECONDS = 600

AllocatedTo = Callable[[Object], Iterable[Offer]]


class HeldGpus(NamedTuple):
    pod: Object
    resource: str
    number: int
    # With DRA the resource does not tell, as all MIG profiles have one DeviceClass.
    offer: Offer | None = None


def held(pods: Iterable[Object], allocated_to: AllocatedTo, now: datetime) -> Iterator[HeldGpus]:
    """On a lost node, a deleted pod stops counting with its grace period."""
    moment = timestamp(now)
    for pod in pods:
        spec, ended = pod["spec"], pod["status"].get("phase") in ("Succeeded", "Failed")
        if ended or not spec.get("nodeName") or pod["metadata"].get("deletionTimestamp", "9") <= moment:
            continue
        for offer in allocated_to(pod) if "resourceClaims" in spec else ():
            yield HeldGpus(pod, offer.resource, offer.count, offer)
        # A build for a bucket runs in an init container. No pod of ours gives GPUs to two containers.
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            for resource, amount in container.get("resources", {}).get("limits", {}).items():
                # The API server writes every count below 1,000 in plain digits.
                if "/" in resource and RESOURCE.fullmatch(resource) and str(amount).isdecimal():
                    yield HeldGpus(pod, resource, int(amount))


def offer_for(node: Node | None, resource: str) -> Offer | None:
    return next((offer for offer in node.offers if offer.resource == resource), None) if node else None


def product_of(offer: Offer | None) -> str:
    """As GPU Feature Discovery spells it, since `nvidia.com/gpu` may be a whole GPU, a MIG slice or a shared GPU."""
    if offer is None:
        return ""
    part = f"-MIG-{offer.mig_profile}" if offer.mig_profile else ""
    return offer.product + part + ("-SHARED" if offer.kind in SHARED_KINDS else "")


def by_tenant(holdings: Iterable[HeldGpus], nodes: Mapping[str, Node]) -> Counter[tuple[str, ...]]:
    counts = Counter[tuple[str, ...]]()
    for pod, resource, count, offer in holdings:
        use = "build" if labels.ENGINE in pod["metadata"]["labels"] else "serving"
        product = product_of(offer or offer_for(nodes.get(pod["spec"]["nodeName"]), resource))
        counts[pod["metadata"]["namespace"], use, resource, product] += count
    return counts


class GpuMeter:
    """Counts GPU seconds on the leader. Other replicas export flat series, so a new leader has a baseline."""

    def __init__(self, registry: CollectorRegistry, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._ticked_at = clock, clock()
        self._seconds = CounterFromZero(
            "llm_operator_gpu_seconds_total",
            "Time for which pods held GPUs, slices or shares, each counted as one. `use` is `serving` or `build`.",
            ["namespace", "use", "resource", "product"],
            clock,
        )
        registry.register(self._seconds)

    def tick(self, counts: Mapping[tuple[str, ...], int], *, leading: bool) -> None:
        before, self._ticked_at = self._ticked_at, self._clock()
        seconds = min(self._ticked_at - before, LONGEST_TICK_SECONDS) if leading else 0
        for series, count in counts.items():
            self._seconds.add(series, count * seconds)
        self._seconds.forget_untouched(FORGET_SECONDS)

    async def run(self, cache: Cache, is_leader: Callable[[], bool]) -> None:
        while True:
            holdings = held(cache.all("Pod"), cache.allocated_to, datetime.now(UTC))
            self.tick(by_tenant(holdings, cache.nodes), leading=is_leader())
            await asyncio.sleep(TICK_SECONDS)
