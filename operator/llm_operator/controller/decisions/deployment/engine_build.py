"""Step 3: ask for the plan's engine, and pass on how it fares."""

from typing import cast

from llm_operator.api import LLMEngine, labels
from llm_operator.api.engine import EngineStatus, Origin
from llm_operator.controller.decisions import pod_refusals, pod_status
from llm_operator.controller.decisions.conditions import Level, State
from llm_operator.controller.decisions.deployment.context import Pass
from llm_operator.controller.decisions.engine.build_steps import AFTER_EVICTION, STAGES, next_step
from llm_operator.controller.decisions.engine.users import planning_on
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.manifests.llmengine import engine_for
from llm_operator.portable.reasons import Reason


def release_engine(this: Pass) -> None:
    """The spec has no plan now. A build under way goes on, as the mended spec may well need that engine."""
    record = this.status.planned
    if record and record.engine:
        pods = this.snapshot.labelled("Pod", {labels.ENGINE: record.engine})
        if not any(pod["status"].get("phase") == "Running" for pod in pods):
            this.record(planned=record.replace(engine=None))


def ensure_engine(this: Pass) -> tuple[str, State, LLMEngine]:
    assert this.status.model
    assert this.status.plan
    assert this.status.planned
    wanted = engine_for(this.deployment, this.status.model, this.status.plan, this.snapshot.platform)
    planned, name = this.status.planned, wanted.metadata.name
    origin = Origin(source=str(this.status.source), choice=planned.choice, planned_at=planned.made_at)
    wanted = wanted.replace(spec=wanted.spec.replace(origin=origin))
    this.record(planned=planned.replace(engine=name))
    stored = this.snapshot.get("LLMEngine", name)
    status = EngineStatus.from_json(stored.get("status", {}) if stored else {})
    # One user's settings count at a time, or two would overwrite each other for ever.
    requester = stored["spec"]["requestedBy"] if stored else None
    in_charge = requester == this.deployment.metadata.name or requester not in planning_on(
        name, this.snapshot
    )
    if in_charge:
        this.decision.objects.append(wanted.to_json())
    if status.size_bytes is not None:
        return "Building", State("done", "Built", f"LLMEngine {name} is in the store."), wanted
    step = str(next_step(wanted.spec, status))
    stage, ready = STAGES[step], status.condition("Ready")
    outdated = stored and (
        status.observed_generation != stored["metadata"]["generation"]
        or (in_charge and stored["spec"] != wanted.spec.to_json())
    )
    if ready is None or outdated or ready.reason in ("Unused", "Evicting", "Suspended"):
        return stage, State("working", stage, f"Waiting for LLMEngine {name}."), wanted
    progress = getattr(status, step)
    log = progress.failure.log if progress and progress.failure else []
    if ready.reason in (stage, AFTER_EVICTION):
        return stage, State("working", ready.reason, ready.message, log), wanted
    note = "" if in_charge else f" The engine's Jobs use the settings of LLMDeployment {requester}."
    level: Level = "stalled" if status.is_true("Stalled") else "waiting"
    insufficient = ready.reason == "Unschedulable" and _lacks_resources(name, this.snapshot)
    return stage, State(level, cast(Reason, ready.reason), ready.message + note, log, insufficient), wanted


def _lacks_resources(engine: str, snapshot: Snapshot) -> bool:
    """Asks the pods of the engine's Jobs, as its status has the scheduler's verdict only as text."""
    jobs = pod_refusals.unfinished_jobs(engine, snapshot)
    pods = (pod for job in jobs for pod in snapshot.owned("Pod", job["metadata"]["uid"]))
    return any(wait.insufficient_resources for pod in pods if (wait := pod_status.pod_wait(pod, snapshot)))
