"""Follows a Job that removes entries from the store, while no fetch could be adding one."""

from llm_operator.api import LLMEngine, labels
from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.api.status import JobProgress
from llm_operator.controller.decisions import job_attempts, pod_status
from llm_operator.controller.decisions.engine import build_steps
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, lookup

# After this, a Job that cannot start is made again, for the node and the account of that time.
STUCK_SECONDS = 15


def can_have_files(engine: LLMEngine, snapshot: Snapshot) -> bool:
    """A Job to remove them from a store that could never be reached would wait for ever."""
    store, status = Location.parse(engine.spec.store), engine.status
    if store.is_bucket:
        return bool(status.fetched or status.stored_at or status.evict)
    return lookup(snapshot.get("PersistentVolumeClaim", store.claim) or {}, "status", "phase") == "Bound"


def jobs_of(engine: LLMEngine, step: str, snapshot: Snapshot) -> list[Object]:
    return snapshot.labelled("Job", {labels.ENGINE: engine.metadata.name, labels.COMPONENT: step})


def is_a_fetch_waiting(snapshot: Snapshot) -> bool:
    reasons = (pod_status.condition_of(engine, "Ready").get("reason") for engine in snapshot.all("LLMEngine"))
    return build_steps.AFTER_EVICTION in reasons


def follow(
    task: job_attempts.Task,
    progress: JobProgress,
    own_jobs: list[Object],
    snapshot: Snapshot,
    decision: Decision,
) -> job_attempts.Attempt:
    patience = min(STUCK_SECONDS * progress.attempt, job_attempts.LONGEST_DELAY_SECONDS)
    for job in (job for job in own_jobs if pod_status.is_stuck(job, snapshot)):
        if (left := patience - snapshot.seconds_since(job["metadata"]["creationTimestamp"])) > 0:
            decision.recheck_in(left)
        elif job["metadata"]["name"].endswith(f"-{progress.attempt}"):
            progress = progress.replace(attempt=progress.attempt + 1)
    attempt = job_attempts.follow(task, progress, snapshot, decision)
    decision.deletions += [job for job in own_jobs if job["metadata"]["name"] != attempt.job_name]
    return attempt
