"""Makes room for a Job that found the store full.

The Job's progress names one thing to remove, and the Job runs again once that has gone. So nothing more is
removed than it needs, which no estimate could promise.
"""

from collections.abc import Iterator
from dataclasses import replace

from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.api.status import JobProgress
from llm_operator.controller.decisions import job_attempts
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.engine import kept_for_undo, store_contents, users
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, lookup
from llm_operator.portable.reasons import Reason
from llm_operator.portable.store import FULL

MAKING_ROOM: Reason = "MakingRoom"
# How long even a full store waits for the rest of a restore.
RESTORE_SECONDS = 300
_ORPHANS_OF = "orphans/"


def follow(
    task: job_attempts.Task, progress: JobProgress | None, store: str, snapshot: Snapshot, decision: Decision
) -> job_attempts.Attempt:
    """Like job_attempts.follow, for a Job that writes to the store."""
    sources: list[str] = []
    if progress and progress.room_from:
        if _has_made_room(progress.room_from, snapshot):
            failures = max(progress.failures - 1, 0)
            progress = JobProgress(attempt=progress.attempt + 1, settings=task.settings, failures=failures)
        elif progress.settings == task.settings and (sources := _sources(store, snapshot, decision)):
            return _waiting_for(sources, task, progress)
        else:
            progress = progress.replace(room_from=None)
    attempt = job_attempts.follow(replace(task, writes_to_store=True), progress, snapshot, decision)
    failure = attempt.progress.failure
    if attempt.progress.waiting and failure and failure.reason == FULL:
        sources = _sources(store, snapshot, decision)
    return _waiting_for(sources, task, attempt.progress) if sources else attempt


def _waiting_for(sources: list[str], task: job_attempts.Task, progress: JobProgress) -> job_attempts.Attempt:
    source = progress.room_from if progress.room_from in sources else sources[0]
    what = "orphaned files are" if source.startswith(_ORPHANS_OF) else f"the unused LLMEngine {source} is"
    message = f"The store is full. {task.doing} starts again once {what} removed."
    name = task.job(progress.attempt)["metadata"]["name"]
    return job_attempts.Attempt(
        progress.replace(room_from=source), State("waiting", MAKING_ROOM, message), name
    )


def _has_made_room(source: str, snapshot: Snapshot) -> bool:
    engine = snapshot.get("LLMEngine", source.removeprefix(_ORPHANS_OF))
    if not source.startswith(_ORPHANS_OF):
        return engine is None
    sweep = (engine or {}).get("status", {}).get("sweep", {})
    return bool(sweep.get("removed") and not sweep.get("orphanedAt"))


def _sources(store: str, snapshot: Snapshot, decision: Decision) -> list[str]:
    """What could be removed from the store's volume, in the order to do so."""
    pvc = Location.parse(store).claim
    engines = [
        engine
        for engine in snapshot.all("LLMEngine")
        if pvc and Location.parse(engine["spec"]["store"]).claim == pvc
    ]
    departing, unused = [], []
    for engine in engines:
        name, since = engine["metadata"]["name"], lookup(engine, "status", "unusedSince")
        if not since or users.is_held(name, snapshot):
            continue
        if store_contents.is_evicted(engine):
            departing.append(name)
        elif (left := _seconds_for_its_user(engine, snapshot)) > 0:
            decision.recheck_in(left)
        else:
            is_for_undo = kept_for_undo.keeper(name, snapshot) is not None
            unused.append((is_for_undo, since, engine["metadata"]["creationTimestamp"], name))
    orphans = [
        orphans_of(engine["metadata"]["name"])
        for engine in engines
        if lookup(engine, "status", "sweep", "orphanedAt")
        and not (store_contents.is_evicted(engine) or lookup(engine, "status", "sweep", "job", "failure"))
    ]
    return [*departing, *orphans, *(name for *_, name in sorted(unused))]


def _seconds_for_its_user(engine: Object, snapshot: Snapshot) -> float:
    """An engine may be restored ahead of its deployment."""
    status, created = engine["status"], engine["metadata"]["creationTimestamp"]
    is_restored = "fetch" not in status or status.get("storedAt", created) < created
    return RESTORE_SECONDS - snapshot.seconds_since(created) if is_restored else 0


def orphans_of(sweeper: str) -> str:
    return f"{_ORPHANS_OF}{sweeper}"


def is_removal_requested(source: str, snapshot: Snapshot) -> bool:
    return source in _requested_removals(snapshot)


def _requested_removals(snapshot: Snapshot) -> Iterator[object]:
    for engine in snapshot.all("LLMEngine"):
        steps = (lookup(engine, "status", step, "roomFrom") for step in ("fetch", "quantize", "build"))
        if (sources := [*filter(None, steps)]) and users.needing(engine["metadata"]["name"], snapshot):
            yield from sources
    for deployment in snapshot.all("LLMDeployment"):
        for adapter in deployment.get("status", {}).get("adapters", []):
            yield lookup(adapter, "progress", "roomFrom")
        for adapter in deployment.get("status", {}).get("dependencies", {}).get("adapters", []):
            yield lookup(adapter, "status", "progress", "roomFrom")
