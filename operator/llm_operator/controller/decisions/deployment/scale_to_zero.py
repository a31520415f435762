"""Scale to zero: whether the revision in service is needed now.

The status holds all that cannot be asked of the pods again, so a new leader decides as the last one did.
"""

from dataclasses import replace

from llm_operator.api import labels
from llm_operator.api.deployment import Activity
from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.deployment.rollout import health, replicas
from llm_operator.controller.decisions.load import Load
from llm_operator.controller.decisions.snapshot import lookup, timestamp
from llm_operator.manifests.serving.revisions import Revision
from llm_operator.manifests.serving.server_pod import LONGEST_LOAD_SECONDS
from llm_operator.portable.digests import digest
from llm_operator.portable.reasons import Reason

# Scraped metrics trigger no reconcile, so the controller polls, at most as often as it scrapes.
POLL_SECONDS = 2
WAKING_POLL_SECONDS = 10
# A pod that could not be scraped for this long is reported.
UNREAD_SECONDS = 30
# A woken pod may wait this long for a node to be added or freed, before Ready turns false.
ROOM_SECONDS = 600

IDLE = State("done", "Idle", "No pod runs. The next request through the gateway starts one.")
_NO_GATEWAY = State(
    "waiting",
    "NoGateway",
    "One replica is kept, because only the gateway can wake a deployment, and the chart has it turned off.",
)
_UNMEASURED = State(
    "waiting",
    "IdleUnmeasured",
    "It cannot go idle, as the controller cannot read a pod's idle time. It must reach port 8081.",
)


def sleep_or_wake(ctx: Context, active: Revision | None, target: Revision | None) -> State | None:
    """Records `idle`. Returns what the Autoscaling condition should say of it, if anything."""
    spec, snapshot = ctx.deployment.spec, ctx.snapshot
    wanted = spec.autoscaling if spec.autoscaling and spec.autoscaling.min_replicas == 0 else None
    if not (wanted and snapshot.platform.has_gateway and active) or spec.suspend:
        ctx.record(idle=False, activity=None)
        return _NO_GATEWAY if wanted and not (snapshot.platform.has_gateway or spec.suspend) else None
    asked = _wake_request(ctx)
    if not ctx.status.activity or asked != ctx.status.activity.wake:
        record_activity(ctx)
    if _has_a_batch(ctx) or _is_needed_by_the_rollout(ctx, target):
        if ctx.status.idle:
            record_activity(ctx)
        return None
    if ctx.status.idle:
        return _as_before(ctx, "WakeFailed") or IDLE
    if _is_rolling_out(ctx, target):
        return None
    if ctx.ready_pods(active.name):
        return _sleep_if_quiet(ctx, active, wanted.idle_seconds)
    return _sleep_if_never_ready(ctx, active, wanted.idle_seconds)


def record_activity(ctx: Context) -> None:
    """Wakes the deployment if it is idle, and restarts the idle timer."""
    now, before = timestamp(ctx.snapshot.now), ctx.status.activity
    woken_at = now if ctx.status.idle else (before.woken_at if before else None)
    ctx.record(idle=False, activity=Activity(at=now, wake=_wake_request(ctx), woken_at=woken_at))


def state_in_service(ctx: Context, active: Revision, pods: State) -> State:
    """Scaling to and from zero is what the spec asks for, so neither makes Ready false."""
    if ctx.status.idle:
        return IDLE
    activity = ctx.status.activity
    if not (activity and activity.woken_at) or replicas.is_engine_being_repaired(ctx, active):
        return pods
    if pods.done:
        # Losing the pod from here on is a fault like any other.
        ctx.record(activity=activity.replace(woken_at=None))
        return pods
    left = ROOM_SECONDS - ctx.snapshot.seconds_since(activity.woken_at)
    if not (pods.level == "working" or (pods.reason in ("Unschedulable", "QuotaExceeded") and left > 0)):
        return pods
    # A pod's warning event triggers a reconcile only for deployments that are not Ready.
    ctx.decision.recheck_in(WAKING_POLL_SECONDS)
    return replace(pods, level="done", reason="Waking")


def _wake_request(ctx: Context) -> str | None:
    """Removing the annotation is not a request to wake."""
    value = ctx.deployment.metadata.annotations.get(labels.WAKE)
    if value is None:
        return ctx.status.activity.wake if ctx.status.activity else None
    return digest(value, 16)


def _has_a_batch(ctx: Context) -> bool:
    """A stalled batch does not count: it sends nothing until a person fixes it."""
    return any(
        lookup(batch, "spec", "deployment") == ctx.deployment.metadata.name
        and not lookup(batch, "status", "finishedAt")
        and not pod_status.condition_of(batch, "Stalled")
        for batch in ctx.snapshot.all("LLMBatchJob")
    )


def _is_rolling_out(ctx: Context, target: Revision | None) -> bool:
    """A build does not count, as it may need the idle pods' GPUs. Nor does a stalled rollout."""
    rollout, before = ctx.status.rollout, ctx.deployment.status
    stalled = before.is_true("Stalled") and before.observed_generation == ctx.deployment.metadata.generation
    return bool(rollout and not rollout.rejection and not stalled and (target or rollout.stopped))


def _is_needed_by_the_rollout(ctx: Context, target: Revision | None) -> bool:
    """A gate with maxDrop or a canary needs the old pods. Otherwise they stay at zero and free their GPUs."""
    if not _is_rolling_out(ctx, target):
        return False
    settings = ctx.deployment.spec.rollout
    compared = settings.gate and settings.gate.max_drop is not None and not ctx.rollout.gate_passed
    return bool(compared or (settings.strategy == "Canary" and ctx.status.proven))


def _sleep_if_quiet(ctx: Context, active: Revision, idle_seconds: int) -> State | None:
    assert ctx.status.activity
    snapshot, load = ctx.snapshot, ctx.snapshot.loads.get(active.name, Load())
    since_activity = snapshot.seconds_since(ctx.status.activity.at)
    waits_left, unread = [idle_seconds - since_activity, idle_seconds - load.idle_seconds], []
    for pod in snapshot.labelled("Pod", {labels.REVISION: active.name}):
        is_ready, seconds = _readiness(ctx, pod)
        if is_ready:
            waits_left.append(idle_seconds - seconds)
            if pod["metadata"]["uid"] not in load.timed_pods:
                unread.append(min(seconds, since_activity, snapshot.measured_seconds))
        elif seconds < LONGEST_LOAD_SECONDS and pod["status"].get("phase") not in ("Succeeded", "Failed"):
            waits_left.append(POLL_SECONDS)
    if unread:
        ctx.decision.recheck_in(POLL_SECONDS)
        return _UNMEASURED if max(unread) >= UNREAD_SECONDS else _as_before(ctx, _UNMEASURED.reason)
    if (left := max(waits_left)) > 0:
        ctx.decision.recheck_in(min(max(left, POLL_SECONDS), UNREAD_SECONDS))
        return None
    _sleep(ctx)
    return IDLE


def _readiness(ctx: Context, pod: Object) -> tuple[bool, float]:
    """Whether the pod is ready, and the seconds since that last changed."""
    ready = pod_status.condition_of(pod, "Ready")
    since = ready.get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
    return pod_status.is_ready(pod), ctx.snapshot.seconds_since(since)


def _sleep_if_never_ready(ctx: Context, active: Revision, idle_seconds: int) -> State | None:
    """Without requests, a pod that never gets ready must not hold a GPU or stay Pending for ever."""
    assert ctx.status.activity
    available = ctx.deployment.status.condition("Available")
    lost_at = available.last_transition_time if available and available.status != "True" else None
    since = max(ctx.status.activity.at, lost_at or timestamp(ctx.snapshot.now))
    pods = health.state_of(ctx, active, 1)
    patience = idle_seconds if pods.level == "stalled" else max(idle_seconds, LONGEST_LOAD_SECONDS)
    if (left := patience - ctx.snapshot.seconds_since(since)) > 0:
        ctx.decision.recheck_in(left)
        return None
    _sleep(ctx)
    message = f"No pod became ready, and it went idle. The next request tries again. {pods.message}"
    return State("waiting", "WakeFailed", message)


def _sleep(ctx: Context) -> None:
    assert ctx.status.activity
    ctx.record(idle=True, activity=ctx.status.activity.replace(woken_at=None))


def _as_before(ctx: Context, reason: Reason) -> State | None:
    before = ctx.deployment.status.condition("Autoscaling")
    return State("waiting", reason, before.message) if before and before.reason == reason else None
