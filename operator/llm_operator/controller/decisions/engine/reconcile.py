"""Reconciles an LLMEngine: builds it while it is needed, and removes it some time after."""

from llm_operator.api import LLMEngine, labels
from llm_operator.api.engine import EngineStatus
from llm_operator.api.sources import Location
from llm_operator.controller.decisions import conditions, pod_status
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.engine import build_steps, eviction, orphaned_files, users
from llm_operator.controller.decisions.engine.damage import losses
from llm_operator.controller.decisions.snapshot import Decision, Snapshot

# One node's bad mount must not cause an intact engine to be verified again and again.
FALSE_ALARM_SECONDS = 600


def decide_engine(engine: LLMEngine, snapshot: Snapshot) -> Decision:
    decision = Decision()
    status = _revalidated_status(engine, snapshot)
    engine = engine.replace(
        status=status.replace(retention_seconds=eviction.retention_seconds(engine, snapshot))
    )
    if users.is_held(engine.metadata.name, snapshot):
        if not users.needing(engine.metadata.name, snapshot):
            decision.recheck_in(600)  # a pod on a lost node ends with no event
        engine = engine.replace(status=eviction.cancel_eviction(engine, snapshot, decision))
        status, state = _make_if_needed(engine, snapshot, decision)
    elif outcome := eviction.evict_when_due(engine, snapshot, decision):
        status, state = outcome
        _stop_jobs(engine, snapshot, decision)
    else:
        return Decision(deletions=[engine.to_json()])
    stage = (
        "Evicting"
        if status.evict
        else build_steps.STAGES.get(str(build_steps.next_step(engine.spec, status)), "")
    )
    state = conditions.with_refused_write(state, snapshot)
    decision.status = status.replace(
        sweep=orphaned_files.sweep_when_due(engine, snapshot, decision),
        observed_generation=engine.metadata.generation,
        phase=conditions.phase_of(stage, state),
        conditions=conditions.conditions_for(engine, state, (), snapshot),
    ).to_json()
    decision.events = conditions.events_for(engine, state, snapshot)
    return decision


def _make_if_needed(engine: LLMEngine, snapshot: Snapshot, decision: Decision) -> tuple[EngineStatus, State]:
    if engine.status.size_bytes is not None or users.needing(engine.metadata.name, snapshot):
        return build_steps.make(engine, snapshot, decision)
    _stop_jobs(engine, snapshot, decision)
    return engine.status, State("waiting", "Suspended", "It is built when a deployment that uses it resumes.")


def _stop_jobs(engine: LLMEngine, snapshot: Snapshot, decision: Decision) -> None:
    decision.deletions += [
        job
        for job in snapshot.owned("Job", engine.metadata.uid)
        if job["metadata"]["labels"].get(labels.COMPONENT) in build_steps.STAGES
        and not pod_status.final_condition(job)
    ]


def _revalidated_status(engine: LLMEngine, snapshot: Snapshot) -> EngineStatus:
    """The engine has to be looked for again if the PVC was recreated, or if a pod found it missing or damaged."""
    status = engine.status
    pvc = snapshot.get("PersistentVolumeClaim", Location.parse(engine.spec.store).claim)
    if pvc and status.claim_uid != pvc["metadata"]["uid"]:
        status = build_steps.reset_steps(status) if status.claim_uid else status
        status = status.replace(claim_uid=pvc["metadata"]["uid"])
    if status.size_bytes is not None and _is_lost(engine, snapshot):
        status = build_steps.reset_steps(status).replace(damaged=True)
    return status


def _is_lost(engine: LLMEngine, snapshot: Snapshot) -> bool:
    status = engine.status
    if (
        status.stored_at
        and snapshot.seconds_since(status.stored_at) < status.false_alarms * FALSE_ALARM_SECONDS
    ):
        return False
    servers = (pod for pod in snapshot.all("Pod") if users.engine_of_server(pod) == engine.metadata.name)
    return any(loss.adapter is None for loss in losses(servers, status.stored_at))
