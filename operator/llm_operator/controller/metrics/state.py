"""Gauges for each deployment and build, read from the cache at scrape time. Deleted resources leave no series."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.engine.build_steps import STAGES
from llm_operator.controller.metrics import gpu_usage

_STEPS = {stage: step for step, stage in STAGES.items()}


def _per_deployment(name: str, help_text: str, *more: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(
        f"llm_operator_deployment_{name}", help_text, labels=["namespace", "deployment", *more]
    )


def _name(item: Object, label: str | None = None) -> tuple[str, str]:
    """Its own namespace and name, or those of the resource that a label of it names."""
    metadata = item["metadata"]
    return metadata["namespace"], metadata["labels"].get(label, "") if label else metadata["name"]


class StateCollector(Collector):
    def __init__(
        self,
        all_of: Callable[[str], list[Object]],
        allocated_to: gpu_usage.AllocatedTo,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._all, self._allocated_to, self._now = all_of, allocated_to, now

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._deployments()
        yield self._builds()

    def _deployments(self) -> Iterator[GaugeMetricFamily]:
        phase = _per_deployment("phase", "1 for its `status.phase`, or `Pending` before it has one.", "phase")
        replicas = _per_deployment("replicas", "Replicas of the revision in service.")
        ready = _per_deployment("ready_replicas", "Ready replicas of the revision in service.")
        held = _per_deployment("gpus", "GPUs, slices or shares that the pods of all its revisions hold.")
        counts = Counter[tuple[str, str]]()
        for pod, _, count, _ in gpu_usage.held(self._all("Pod"), self._allocated_to, self._now()):
            counts[_name(pod, labels.DEPLOYMENT)] += count
        for deployment in self._all("LLMDeployment"):
            series, status = _name(deployment), deployment.get("status", {})
            phase.add_metric([*series, status.get("phase", "Pending")], 1)
            replicas.add_metric(series, status.get("replicas", 0))
            ready.add_metric(series, status.get("readyReplicas", 0))
            held.add_metric(series, counts[series])
        yield from (phase, replicas, ready, held)

    def _builds(self) -> GaugeMetricFamily:
        ages = GaugeMetricFamily(
            "llm_operator_build_age_seconds",
            "For each engine that is being made, the age of its present step's Job, waiting included.",
            labels=["namespace", "engine", "step"],
        )
        made_at: dict[tuple[str, ...], str] = {}
        for job in self._all("Job"):
            series = *_name(job, labels.ENGINE), job["metadata"]["labels"].get(labels.COMPONENT)
            made_at[series] = max(made_at.get(series, ""), job["metadata"]["creationTimestamp"])
        for engine in self._all("LLMEngine"):
            if step := _STEPS.get(engine.get("status", {}).get("phase")):
                since = made_at.get(series := (*_name(engine), step))
                age = (self._now() - datetime.fromisoformat(since)).total_seconds() if since else 0
                ages.add_metric(series, max(age, 0))
        return ages
