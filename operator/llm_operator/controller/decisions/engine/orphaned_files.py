"""Orphaned files: an entry that stops being needed without an eviction is removed a while later."""

from llm_operator.api import LLMEngine, labels
from llm_operator.api.engine import Sweep
from llm_operator.api.schema import Count, Object, Schema
from llm_operator.api.sources import Location, Store
from llm_operator.api.status import JobProgress
from llm_operator.controller.decisions import job_attempts, pvc_users
from llm_operator.controller.decisions.engine import full_store, removal_job, store_contents
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, lookup, timestamp
from llm_operator.manifests import jobs
from llm_operator.portable.digests import digest

# Time for a restore to bring back the resources whose files are there already.
GRACE_SECONDS = 3600
# A PVC this new was created for the engine that first finds it.
NEW_PVC_SECONDS = 60


class _Swept(Schema):
    removed: Count


def sweep_when_due(engine: LLMEngine, snapshot: Snapshot, decision: Decision) -> Sweep | None:
    """The engine's next `status.sweep`."""
    store, own_jobs = engine.spec.store, removal_job.jobs_of(engine, "sweep", snapshot)
    sweeper = store_contents.sweeper(store, snapshot)
    if sweeper is None or sweeper["metadata"]["name"] != engine.metadata.name:
        decision.deletions += own_jobs
        # The next sweeper copies the record.
        return None if sweeper and lookup(sweeper, "status", "sweep") else engine.status.sweep
    sweep = _noting_orphans(engine, store_contents.needed_entries(store, snapshot), snapshot)
    if sweep.orphaned_at and removal_job.can_have_files(engine, snapshot):
        grace = grace_seconds(engine, snapshot)
        if (left := grace - snapshot.seconds_since(sweep.orphaned_at)) > 0:
            decision.recheck_in(left)
        elif not own_jobs and removal_job.is_a_fetch_waiting(snapshot):
            decision.recheck_in(5)
        else:
            return _run_job(engine, sweep, grace, snapshot, decision)
    decision.deletions += own_jobs
    return sweep


def grace_seconds(engine: LLMEngine, snapshot: Snapshot) -> int:
    """Files that may belong to someone else are kept as long as an unused engine, unless the store is full."""
    retention = engine.status.retention_seconds
    if retention is None:
        retention = snapshot.platform.store_for(Store.model_construct()).retention_seconds
    if full_store.is_removal_requested(full_store.orphans_of(engine.metadata.name), snapshot):
        return min(retention, full_store.RESTORE_SECONDS)
    # A restored deployment finds its engine only once it has a plan.
    all_planned = all(lookup(each, "status", "planned") for each in snapshot.all("LLMDeployment"))
    return (
        min(retention, GRACE_SECONDS) if all_planned and _is_ours(engine.spec.store, snapshot) else retention
    )


def _is_ours(store: str, snapshot: Snapshot) -> bool:
    """Another cluster of the same name may share a bucket, or a PVC that the operator did not create."""
    pvc = snapshot.get("PersistentVolumeClaim", Location.parse(store).claim) or {}
    return bool(lookup(pvc, "metadata", "labels", labels.MANAGED_BY) == labels.MANAGER)


def _short(entries: set[str]) -> set[str]:
    return {digest(entry, 8) for entry in entries}


def _noting_orphans(engine: LLMEngine, needed: set[str], snapshot: Snapshot) -> Sweep:
    engines, present = store_contents.engines_in(engine.spec.store, snapshot), _short(needed)
    records = (Sweep.from_json(record) for each in engines if (record := lookup(each, "status", "sweep")))
    sweep = engine.status.sweep or next(records, None)
    if sweep is None:
        is_first = len(engines) == 1 and not engine.status.conditions
        sweep, has_orphans = Sweep(), not (is_first and _is_new(engine.spec.store, snapshot))
    else:
        evicted = store_contents.entries_of_engines([*filter(store_contents.is_evicted, engines)])
        has_orphans = bool(set(sweep.needed) - present - _short(evicted))
    if has_orphans:
        sweep = sweep.replace(orphaned_at=timestamp(snapshot.now), job=_next_attempt(sweep.job))
    return sweep.replace(needed=sorted(present))


def _is_new(store: str, snapshot: Snapshot) -> bool:
    if Location.parse(store).is_bucket:
        return False
    pvc = snapshot.get("PersistentVolumeClaim", Location.parse(store).claim)
    return pvc is None or snapshot.seconds_since(pvc["metadata"]["creationTimestamp"]) < NEW_PVC_SECONDS


def _next_attempt(progress: JobProgress | None) -> JobProgress:
    return JobProgress(attempt=progress.attempt + 1 if progress else 1, settings="")


def sweep_job(engine: LLMEngine, attempt: int, grace: int, snapshot: Snapshot) -> Object:
    store = engine.spec.store
    node = pvc_users.node_of_users(Location.parse(store).claim, snapshot)
    # What was written since the orphan appeared may be an adapter whose Job has yet to report.
    idle_seconds = grace - min(grace, GRACE_SECONDS) // 2
    keep = store_contents.needed_entries(store, snapshot)
    return jobs.removal_job("sweep", engine, snapshot.platform, attempt, keep, idle_seconds, node)


def _run_job(engine: LLMEngine, sweep: Sweep, grace: int, snapshot: Snapshot, decision: Decision) -> Sweep:
    task = job_attempts.Task(
        doing="Removing orphaned files from the store",
        reason="Evicting",
        job=lambda number: sweep_job(engine, number, grace, snapshot),
        settings="",
        check=_Swept.from_json,
    )
    own_jobs = removal_job.jobs_of(engine, "sweep", snapshot)
    attempt = removal_job.follow(task, sweep.job or _next_attempt(None), own_jobs, snapshot, decision)
    if attempt.result is None:
        return sweep.replace(job=attempt.progress)
    removed = _Swept.from_json(attempt.result).removed
    return sweep.replace(job=attempt.progress, orphaned_at=None, removed=removed)
