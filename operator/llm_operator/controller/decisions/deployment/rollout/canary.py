"""A canary: the Service selects both revisions, and the new one grows step by step while it stays healthy."""

import math

from llm_operator.api import labels
from llm_operator.api.rollout import Canary, CanaryStatus
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.deployment.rollout import health, service
from llm_operator.controller.decisions.load import Load, RequestStats
from llm_operator.controller.decisions.pod_status import revision_of
from llm_operator.controller.decisions.snapshot import is_terminating, timestamp
from llm_operator.manifests.serving.revisions import Revision

POLL_SECONDS = 2
# Fewer requests count as this many, so that one early error is not a rate of 100%.
FEWEST_REQUESTS = 20
FEWEST_TIMINGS = 5


def size(ctx: Context, full: int, active: Revision) -> int:
    """Enough pods for the gateway's exact share, and as near to that share of the Service as pods allow.

    The old revision is never shrunk, so that a rollback is instant. Hence the Service gives at most half.
    """
    steps, progress = ctx.deployment.spec.rollout.canary.resolved_steps, ctx.rollout.canary
    index = progress.step - 1 if progress else 0
    if index >= len(steps) or not ctx.ready_pods(active.name):
        return full
    weight = steps[index].weight
    return min(max(round(full * weight / (100 - weight)), math.ceil(full * weight / 100)), full)


def advance(ctx: Context, target: Revision, active: Revision, full: int) -> State:
    """Done once the last step has passed. Rejects the revision if it fails a check."""
    settings, snapshot = ctx.deployment.spec.rollout.canary, ctx.snapshot
    steps, progress = settings.resolved_steps, ctx.rollout.canary or CanaryStatus(step=1)
    ctx.decision.recheck_in(POLL_SECONDS)
    if progress.opened_at and (fault := _fault(ctx, target, active, progress.opened_at)):
        ctx.reject("CanaryFailed", fault)
        return State("stalled", "CanaryFailed", fault)
    if progress.step > len(steps):
        return State("done", "Canary", "")
    where, pods = f"Canary step {progress.step} of {len(steps)}", size(ctx, full, active)
    # With no old pod ready, the first new one gets traffic at once.
    state = health.state_of(ctx, target, pods if ctx.ready_pods(active.name) else 1)
    if not state.done:
        return state.prefixed(f"{where}:")
    if progress.since is None:
        if _has_other_revisions(ctx, {target.name, active.name}):
            return State(
                "working", "Canary", f"{where}: waiting for the pods of an earlier revision to stop."
            )
        now, weight = timestamp(snapshot.now), steps[progress.step - 1].weight
        progress = progress.replace(since=now, weight=weight, opened_at=progress.opened_at or now)
    elif snapshot.seconds_since(progress.since) >= steps[progress.step - 1].pause_seconds:
        if not (service.selects_all_revisions(ctx) and target.name in snapshot.loads):
            cause = "the controller has not read the new pods' metrics. It must reach their port 8081."
            return State("waiting", "CanaryUnmeasured", f"{where}: {cause}")
        progress = progress.replace(step=progress.step + 1, since=None)
    ctx.record_rollout(canary=progress)
    share = f"{pods} of the {pods + ctx.ready_pods(active.name)} pods in service"
    return State("working", "Canary", f"{where}: revision {target.name} has {share}.")


def _has_other_revisions(ctx: Context, revisions: set[str]) -> bool:
    """Pods of a third revision, which the canary's Service would select too."""
    pods = (pod for pod in ctx.servers() if not is_terminating(pod))
    return any(revision_of(pod) not in revisions for pod in pods)


def _fault(ctx: Context, target: Revision, active: Revision, opened_at: str) -> str | None:
    if (crashes := ctx.status.group_crashes) and crashes.at > opened_at:
        return f"A group of pods was recreated after a crash: {crashes.failure.message}"
    for pod in ctx.snapshot.labelled("Pod", {labels.REVISION: target.name}):
        for container in pod["status"].get("containerStatuses", []):
            ending = pod_status.last_termination(container)
            # A node that shuts down ends containers too.
            if (ending.get("finishedAt") or "") > opened_at and container.get("restartCount"):
                return f"Container {container['name']} of pod {pod['metadata']['name']} was restarted."
    new, old = (ctx.snapshot.loads.get(each.name, Load()).stats for each in (target, active))
    return judge(ctx.deployment.spec.rollout.canary, new, old)


def judge(bounds: Canary, new: RequestStats, old: RequestStats) -> str | None:
    """A 4xx counts as the client's fault, unless the revision in service returns almost none."""
    clients_behave = (
        old.requests >= FEWEST_REQUESTS and old.refused <= old.requests * bounds.max_error_rate / 2
    )
    errors = new.failed + (new.refused if clients_behave else 0)
    if errors > bounds.max_error_rate * max(new.requests, FEWEST_REQUESTS):
        return f"{errors:.0f} of its {new.requests:.0f} requests failed; maxErrorRate is {bounds.max_error_rate:g}."
    timings = (
        (
            "to the first token",
            "maxTtftMs",
            bounds.max_ttft_ms,
            new.first_token_seconds,
            new.first_token_count,
        ),
        ("per output token", "maxTpotMs", bounds.max_tpot_ms, new.per_token_seconds, new.per_token_count),
    )
    for what, field, bound, seconds, count in timings:
        if bound and count >= FEWEST_TIMINGS and (mean := 1000 * seconds / count) > bound:
            return f"Its mean time {what} was {mean:,.0f} ms over {count:.0f} requests; {field} is {bound:g}."
    return None
