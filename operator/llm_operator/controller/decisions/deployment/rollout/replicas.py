"""The replica count of each revision, and the state of its HorizontalPodAutoscaler."""

import math

from llm_operator.api import labels
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.engine.damage import losses
from llm_operator.controller.decisions.load import has_pods_metric
from llm_operator.controller.decisions.snapshot import lookup, timestamp
from llm_operator.manifests.serving import hpa
from llm_operator.manifests.serving.revisions import Revision


def in_service(ctx: Context, revision: Revision) -> int:
    """With autoscaling the HPA owns the count, so it is passed through."""
    spec, before = ctx.deployment.spec, ctx.deployment.status.rollout
    if spec.suspend or not spec.autoscaling:
        return spec.least_replicas
    if ctx.status.idle:
        return 0
    workload = ctx.workload(revision.name)
    # A revision that was stopped for a rollout comes back as large as it was.
    count = (workload and workload["spec"]["replicas"]) or (before.replicas if before else 0)
    return max(int(count), spec.least_replicas)


def for_takeover(ctx: Context, target: Revision, active: Revision | None) -> int:
    """As large as the revision in service, or larger if one of its pods takes fewer requests."""
    spec = ctx.deployment.spec
    if spec.suspend or not spec.autoscaling:
        return spec.least_replicas
    sizes = [spec.least_replicas]
    if active:
        loads = (ctx.snapshot.loads.get(revision.name) for revision in (active, target))
        in_flight = sum(load.in_flight for load in loads if load)
        metrics = hpa.metrics_of(spec.autoscaling, target)
        sizes += [math.ceil(in_flight / each.target) for each in metrics if each.type == "Concurrency"]
        sizes.append(in_service(ctx, active))
    return min(max(sizes), spec.autoscaling.max_replicas)


def with_scale_down_delay(ctx: Context, needed: int) -> int:
    """The new revision has no HPA yet, so it is scaled down only after the HPA's stabilization window."""
    scaling, rollout = ctx.deployment.spec.autoscaling, ctx.rollout
    if scaling and needed < (held := min(rollout.replicas, scaling.max_replicas)):
        since = rollout.lower_since or timestamp(ctx.snapshot.now)
        if (left := scaling.scale_down_seconds - ctx.snapshot.seconds_since(since)) > 0:
            ctx.record_rollout(lower_since=since)
            ctx.decision.recheck_in(left)
            return held
    ctx.record_rollout(replicas=needed, lower_since=None)
    return needed


def pods_with_an_engine(ctx: Context, revision: Revision) -> int:
    """The number of pods that have not found their engine missing or damaged."""
    stored_at = lookup(ctx.snapshot.get("LLMEngine", revision.engine) or {}, "status", "storedAt")
    pods = ctx.snapshot.labelled("Pod", {labels.REVISION: revision.name})
    return sum(not losses([pod], str(stored_at or "")) for pod in pods)


def is_engine_being_repaired(ctx: Context, revision: Revision) -> bool:
    return bool(lookup(ctx.snapshot.get("LLMEngine", revision.engine) or {}, "status", "damaged"))


def autoscaling_state(ctx: Context, revision: Revision) -> State:
    autoscaler = ctx.own("HorizontalPodAutoscaler", revision.name) or {}
    if (outage := ctx.snapshot.metrics_outage) and autoscaler and has_pods_metric(autoscaler):
        return State("waiting", "MetricsApiUnavailable", f"The number of replicas is not adjusted. {outage}")
    active = pod_status.condition_of(autoscaler, "ScalingActive")
    if not active:
        return State("working", "Starting", "The HorizontalPodAutoscaler has not read its metrics yet.")
    if active["status"] == "True":
        return State("done", "MetricFound", "The HorizontalPodAutoscaler reads its metrics.")
    advice = (
        "CPU needs metrics-server."
        if active.get("reason") == "FailedGetResourceMetric"
        else "If this lasts and another adapter serves custom.metrics.k8s.io, give it the operator's rules."
    )
    cause = active.get("message", "").rstrip(".")
    return State("waiting", "NoMetric", f"The number of replicas is not adjusted: {cause}. {advice}")
