"""Records why a LeaderWorkerSet recreated a group of pods, which its status does not show."""

from llm_operator.api import labels
from llm_operator.api.deployment import GroupCrashes
from llm_operator.api.schema import Object
from llm_operator.api.status import JobFailure
from llm_operator.controller.decisions import pod_status, termination
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.pod_status import revision_of
from llm_operator.controller.decisions.snapshot import is_terminating, timestamp
from llm_operator.manifests.serving.revisions import Revision


def record_crashes(ctx: Context, revision: Revision | None) -> None:
    """A restart deletes the whole group, so the cause is kept until a later group is ready."""
    workload = ctx.workload(revision.name) if revision and revision.worker else None
    if not (revision and workload and workload["spec"]["replicas"]):
        ctx.record(group_crashes=None)
        return
    known = ctx.status.group_crashes
    known = known if known and known.revision == revision.name else None
    # Pods from before the last crash belong to the group that it ended.
    later = [
        pod
        for pod in ctx.servers()
        if revision_of(pod) == revision.name
        and pod["metadata"]["creationTimestamp"] > (known.at if known else "")
    ]
    # A pod that only lost its peer knows less than that peer.
    failures = sorted(filter(None, map(_failure, later)), key=lambda each: each.reason == "GroupIncomplete")
    if failures:
        count = known.count + 1 if known else 1
        known = GroupCrashes(
            revision=revision.name, count=count, at=timestamp(ctx.snapshot.now), failure=failures[0]
        )
    elif any(labels.REVISION in pod["metadata"]["labels"] and pod_status.is_ready(pod) for pod in later):
        known = None
    ctx.record(group_crashes=known)


def _failure(pod: Object) -> JobFailure | None:
    # A pod that is told to stop may end with any code.
    crash = termination.last_crash(pod)
    return crash[1] if crash and (crash[0]["restartCount"] or not is_terminating(pod)) else None


def crash_state(ctx: Context, revision: Revision) -> State | None:
    crashes = ctx.status.group_crashes
    if not (crashes and crashes.revision == revision.name):
        return None
    failure = crashes.failure
    cause = termination.with_last_line(failure)
    message = f"A group of pods was recreated after a crash (crashes: {crashes.count}): {cause}"
    is_permanent = not failure.retry and crashes.count > 1
    return State("stalled" if is_permanent else "waiting", failure.reason, message, failure.log)
