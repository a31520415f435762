"""Sweeps a store whose last LLMEngine was deleted, and which so has no resource left to do that.

Only the leader's memory knows of it. What a restart forgets is swept once the store has an engine again.
"""

from datetime import datetime

from pydantic import ValidationError

from llm_operator.api import LLMEngine
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.engine import orphaned_files, removal_job, store_contents
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, lookup
from llm_operator.manifests import jobs

# The Job has no owner to delete it, and must not block the PVC's deletion.
KEEP_FINISHED_SECONDS = 10


class AbandonedStores:
    def __init__(self) -> None:
        # By the store's folder: the engine that was deleted last, and when.
        self._deleted: dict[str, tuple[LLMEngine, datetime]] = {}

    def note_deletion(self, stored: Object, now: datetime) -> None:
        if lookup(stored, "status", "evict") and not lookup(stored, "status", "sweep", "orphanedAt"):
            return
        try:
            engine = LLMEngine.from_json(stored)
        except ValidationError:
            return
        self._deleted[engine.spec.store] = engine.replace(metadata=engine.metadata.replace(uid=None)), now

    def decide(self, namespace: str, name: str, snapshot: Snapshot) -> Decision:
        """Decides for a deleted engine. The sweep Job is returned only once."""
        decision = Decision()
        for store, (engine, deleted_at) in list(self._deleted.items()):
            if (engine.metadata.namespace, engine.metadata.name) != (namespace, name):
                continue
            grace = orphaned_files.grace_seconds(engine, snapshot)
            left = grace - (snapshot.now - deleted_at).total_seconds()
            is_abandoned = removal_job.can_have_files(engine, snapshot) and not store_contents.sweeper(
                store, snapshot
            )
            if is_abandoned and left > 0:
                decision.recheck_in(left)
                continue
            if is_abandoned:
                decision.objects.append(_job(engine, grace, snapshot))
            del self._deleted[store]
        return decision


def _job(engine: LLMEngine, grace: int, snapshot: Snapshot) -> Object:
    job = orphaned_files.sweep_job(engine, 1, grace, snapshot)
    job["spec"] |= {
        "ttlSecondsAfterFinished": KEEP_FINISHED_SECONDS,
        "activeDeadlineSeconds": jobs.LONGEST_EVICTION_SECONDS,
    }
    return job
