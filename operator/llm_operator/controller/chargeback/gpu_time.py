"""Turns the pods that hold GPUs into priced GPU time, by deployment and use."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from statistics import fmean

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.controller.chargeback.activity import Work
from llm_operator.controller.chargeback.day import (
    DAY_SECONDS,
    GpuPeriod,
    GpuUse,
    Held,
    Holder,
    Served,
    day_of,
    summed,
)
from llm_operator.controller.chargeback.split import DEFAULT_PROMPT_WEIGHT, prompt_weight
from llm_operator.controller.decisions.snapshot import lookup
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.metrics.gpu_usage import HeldGpus, held, offer_for, product_of
from llm_operator.hardware.catalogue import Catalogue
from llm_operator.hardware.nodes import Node
from llm_operator.hardware.offers import Offer, with_catalogue_data
from llm_operator.hardware.pools import catalogue_of, pool_as_node
from llm_operator.kube.kinds import Reference


def hourly_price(offer: Offer, catalogue: Catalogue) -> float | None:
    """The planner's default prices only rank GPUs, so they are not money."""
    product = catalogue.resembling(offer.product)
    if product is None or product.price is None or not offer.shares:
        return None
    return with_catalogue_data(offer, catalogue).price


def _scheduled_at(pod: Object) -> float:
    conditions = (each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled")
    moment = (
        next((each.get("lastTransitionTime") for each in conditions), None)
        or pod["metadata"]["creationTimestamp"]
    )
    return datetime.fromisoformat(moment).timestamp()


def _days(since: float, until: float) -> Iterator[tuple[float, float]]:
    while since < until:
        midnight = (since // DAY_SECONDS + 1) * DAY_SECONDS
        yield since, min(until, midnight)
        since = midnight


class GpuTime:
    """Counts from `since`, which may be past: a new leader makes up the time since the last stored total."""

    def __init__(
        self,
        cache: Cache,
        platform: Platform,
        team_of: Callable[[str], str],
        work_of: Callable[[str, float], Work],
        since: float,
    ) -> None:
        self._cache, self._team_of, self._work_of, self._until = cache, team_of, work_of, since
        self._pools, self._catalogue = platform.gpu_pools, catalogue_of(platform)
        self._prices: dict[Offer, float | None] = {}
        self._periods: dict[str, GpuPeriod] = {}

    def tick(self, now: float) -> None:
        pods = [*held(self._cache.all("Pod"), self._cache.allocated_to, datetime.fromtimestamp(now, UTC))]
        for since, until in _days(self._until, now):
            period = self._periods.setdefault(day_of(since), GpuPeriod(since, until))
            self._count(period, pods, since, until)
            period.until = self._until = until

    def take(self) -> list[GpuPeriod]:
        periods, self._periods = [each for each in self._periods.values() if each.gpus], {}
        for period in periods:
            period.served = [(name, self._weighed(name, served)) for name, served in period.served]
        return periods

    def _weighed(self, name: tuple[str, str], served: Served) -> Served:
        deployment = self._cache.get(Reference("LLMDeployment", *name))
        return served._replace(prompt_weight=prompt_weight(deployment or {}))

    def _count(self, period: GpuPeriod, pods: list[HeldGpus], since: float, until: float) -> None:
        busy_shares: dict[tuple[str, str], list[float]] = defaultdict(list)
        # A multi-node replica's workers have no metrics. They are as busy as their revision's first pods.
        for pod, resource, count, allocated in sorted(
            pods, key=lambda each: labels.WORKER_OF in each.pod["metadata"]["labels"]
        ):
            if (seconds := until - max(since, _scheduled_at(pod))) <= 0:
                continue
            namespace, marks = pod["metadata"]["namespace"], pod["metadata"]["labels"]
            deployment = self._deployment_of(namespace, marks)
            shares: dict[GpuUse, float] = {"build": 1}
            if labels.WORKER_OF in marks:
                busy = fmean(busy_shares[namespace, marks[labels.WORKER_OF]] or [0])
                shares = {"busy": busy, "idle": 1 - busy}
            elif labels.ENGINE not in marks:
                busy_seconds, prompt, output = self._work_of(pod["metadata"]["uid"], seconds)
                shares = {"busy": busy_seconds / seconds, "idle": 1 - busy_seconds / seconds}
                busy_shares[namespace, marks.get(labels.REVISION, "")].append(shares["busy"])
                period.served.append(((namespace, deployment), Served(prompt, output, DEFAULT_PROMPT_WEIGHT)))
            offer = allocated or self._offer_for(self._cache.nodes.get(pod["spec"]["nodeName"]), resource)
            gpu = product_of(offer), self._price(offer) if offer else None
            for use, share in shares.items():
                if milliseconds := round(1000 * count * seconds * share):
                    holder = Holder(self._team_of(namespace), namespace, deployment, use, *gpu)
                    period.gpus.append((holder, Held(milliseconds)))
        period.gpus, period.served = summed(period.gpus), summed(period.served)

    def _deployment_of(self, namespace: str, marks: Mapping[str, str]) -> str:
        if labels.ENGINE not in marks:
            return marks.get(labels.DEPLOYMENT, "")
        engine = self._cache.get(Reference("LLMEngine", namespace, marks[labels.ENGINE]))
        return str(lookup(engine or {}, "spec", "requestedBy") or "")

    def _offer_for(self, node: Node | None, resource: str) -> Offer | None:
        """A pool names the GPUs of nodes that have no labels for that."""
        if product_of(own := offer_for(node, resource)) or node is None:
            return own
        pools = (pool for pool in self._pools if pool.node_selector.items() <= node.labels.items())
        return next(filter(None, (offer_for(pool_as_node(pool, ()), resource) for pool in pools)), None)

    def _price(self, offer: Offer) -> float | None:
        if offer not in self._prices:
            self._prices[offer] = hourly_price(offer, self._catalogue)
        return self._prices[offer]
