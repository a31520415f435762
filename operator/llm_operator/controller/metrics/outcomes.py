"""Counts plans, rollouts and builds from the status writes that record them, so no restart counts one again."""

import itertools
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram

from llm_operator.api import labels
from llm_operator.api.rollout import Rollout
from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.engine.build_steps import STAGES
from llm_operator.controller.metrics.counters import CounterFromZero

BUILD_BUCKETS = (10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400)
_STRATEGY = Rollout.model_fields["strategy"]
# The field of an engine's status that shows each step as done.
_DONE_FIELDS = {"fetch": "fetched", "quantize": "quantized", "build": "sizeBytes"}


def plan_outcome(before: Object, after: Object) -> tuple[str, str] | None:
    """The result and the reason. An inspection's reasons are left out, as a tenant's Job can choose them."""
    was, now = (pod_status.condition_of({"status": each}, "Planned") for each in (before, after))
    if now.get("status") == "True":
        return ("planned", now["reason"]) if _plan_of(before) != _plan_of(after) else None
    is_new = any(was.get(name) != now.get(name) for name in ("reason", "observedGeneration"))
    return ("refused", now["reason"]) if is_new and not after.get("inspection") else None


def _plan_of(status: Object) -> object:
    record = status.get("planned") or {}
    return status.get("plan"), record.get("choice"), record.get("context")


def rollout_outcomes(before: Object, after: Object) -> Iterator[str]:
    was, now = before.get("rollout") or {}, after.get("rollout") or {}
    if (
        was
        and not was.get("rejection")
        and was["revision"] not in (now.get("revision"), after.get("revision"))
    ):
        yield "superseded"
    if now.get("rejection") and not (was.get("rejection") and was["settings"] == now["settings"]):
        yield "rolled_back"
    # A resource that was restored without its status only finds its revision again.
    if after.get("revision") not in (None, before.get("revision")) and before.get("conditions"):
        yield "completed"


def build_outcomes(before: Object, after: Object) -> Iterator[tuple[str, str]]:
    """Each step whose Job has ended, and how."""
    for step, done_field in _DONE_FIELDS.items():
        was, now = before.get(step) or {}, after.get(step) or {}
        if now.get("waiting") and not (was.get("waiting") and was["attempt"] == now["attempt"]):
            yield step, "interrupted" if now["failure"]["reason"] == "Interrupted" else "failed"
        # The fetch Job sets a later step's field too, if it finds that step's output in the store.
        elif (
            after.get(done_field)
            and not before.get(done_field)
            and (step == "fetch" or before.get("fetched"))
        ):
            yield step, "succeeded"


def seconds_taken(engine: str, step: str, pods: Mapping[str, Object]) -> float | None:
    """By the kubelet's clock, so it is right even if the controller was away when the Job ended."""
    wanted = {labels.ENGINE: engine, labels.COMPONENT: step}.items()
    spans = [
        (ended, pod["status"]["startTime"])
        for pod in pods.values()
        if wanted <= pod["metadata"]["labels"].items() and pod["status"].get("phase") == "Succeeded"
        for container in pod_status.container_statuses(pod)
        if (ended := pod_status.last_termination(container).get("finishedAt"))
        and "startTime" in pod["status"]
    ]
    if not spans:
        return None
    end, start = map(datetime.fromisoformat, max(spans))
    return max((end - start).total_seconds(), 0)


class Outcomes:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._plans = CounterFromZero(
            "llm_operator_plans_total",
            "Plans by `result`: `planned` or `refused`. `reason` is that of the `Planned` condition.",
            ["result", "reason"],
        )
        registry.register(self._plans)
        self._rollouts = Counter(
            "llm_operator_rollouts_total",
            "Revisions, first ones included, by `result`: `completed`, `rolled_back`, or `superseded` by an edit.",
            ["strategy", "result"],
            registry=registry,
        )
        self._builds = Counter(
            "llm_operator_builds_total",
            "Attempts at an engine's `fetch`, `quantize` and `build` steps, by `result`:"
            " `succeeded`, `failed`, or `interrupted` by the loss of the pod.",
            ["step", "result"],
            registry=registry,
        )
        self._build_seconds = Histogram(
            "llm_operator_build_seconds",
            "How long the pod of a step that succeeded was on its node.",
            ["step"],
            buckets=BUILD_BUCKETS,
            registry=registry,
        )
        self._plans.add(("planned", "Planned"), 0)
        strategies = get_args(_STRATEGY.annotation)
        for each in itertools.product(strategies, ("completed", "rolled_back", "superseded")):
            self._rollouts.labels(*each)
        for step, result in itertools.product(STAGES, ("succeeded", "failed", "interrupted")):
            self._builds.labels(step, result)
            self._build_seconds.labels(step)

    def count(self, resource: Object, status: Object, pods: Mapping[str, Object]) -> None:
        """`status` has just replaced the resource's. `pods` are those of its namespace."""
        before = resource.get("status", {})
        if status.get("phase") == "Unreadable":
            return
        if resource["kind"] == "LLMDeployment":
            if outcome := plan_outcome(before, status):
                self._plans.add(outcome)
            strategy = resource["spec"].get("rollout", {}).get("strategy", _STRATEGY.default)
            for result in rollout_outcomes(before, status):
                self._rollouts.labels(strategy, result).inc()
        elif resource["kind"] == "LLMEngine":
            for step, result in build_outcomes(before, status):
                self._builds.labels(step, result).inc()
                seconds = seconds_taken(resource["metadata"]["name"], step, pods)
                if result == "succeeded" and seconds is not None:
                    self._build_seconds.labels(step).observe(seconds)
