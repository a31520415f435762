"""Step 3: create the plan's LLMEngine, and report its progress."""

from llm_operator.api import LLMEngine, labels
from llm_operator.api.engine import EngineStatus, Origin
from llm_operator.controller.decisions import pod_refusals, pod_status
from llm_operator.controller.decisions.conditions import Level, State
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.engine.build_steps import AFTER_EVICTION, STAGES, next_step
from llm_operator.controller.decisions.engine.users import planning_on
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.manifests.llmengine import engine_for


def release_engine(ctx: Context) -> None:
    """The spec has no plan now. A running build goes on, as the corrected spec may well need that engine."""
    record = ctx.status.planned
    if record and record.engine:
        pods = ctx.snapshot.labelled("Pod", {labels.ENGINE: record.engine})
        if not any(map(pod_status.is_working, pods)):
            ctx.record(planned=record.replace(engine=None))


def ensure_engine(ctx: Context) -> tuple[str, State, LLMEngine]:
    assert ctx.status.model
    assert ctx.status.plan
    assert ctx.status.planned
    wanted = engine_for(ctx.deployment, ctx.status.model, ctx.status.plan, ctx.snapshot.platform)
    planned, name = ctx.status.planned, wanted.metadata.name
    origin = Origin(source=str(ctx.status.source), choice=planned.choice, planned_at=planned.made_at)
    wanted = wanted.replace(spec=wanted.spec.replace(origin=origin))
    ctx.record(planned=planned.replace(engine=name))
    stored = ctx.snapshot.get("LLMEngine", name)
    status = EngineStatus.from_json(stored.get("status", {}) if stored else {})
    # Only one deployment's settings apply at a time, or two would overwrite each other for ever.
    requester = stored["spec"]["requestedBy"] if stored else None
    is_requester = requester == ctx.deployment.metadata.name or requester not in planning_on(
        name, ctx.snapshot
    )
    if is_requester:
        ctx.decision.objects.append(wanted.to_json())
    if status.size_bytes is not None:
        return "Building", State("done", "Built", f"LLMEngine {name} is in the store."), wanted
    step = str(next_step(wanted.spec, status))
    stage, ready = STAGES[step], status.condition("Ready")
    outdated = stored and (
        status.observed_generation != stored["metadata"]["generation"]
        or (is_requester and stored["spec"] != wanted.spec.to_json())
    )
    if ready is None or outdated or ready.reason in ("Unused", "Evicting", "Suspended"):
        return stage, State("working", stage, f"Waiting for LLMEngine {name}."), wanted
    progress = getattr(status, step)
    log = progress.failure.log if progress and progress.failure else []
    if ready.reason in (stage, AFTER_EVICTION):
        return stage, State("working", ready.reason, ready.message, log), wanted
    note = "" if is_requester else f" The engine's Jobs use the settings of LLMDeployment {requester}."
    level: Level = "stalled" if status.is_true("Stalled") else "waiting"
    insufficient = ready.reason == "Unschedulable" and _lacks_resources(name, ctx.snapshot)
    return stage, State(level, ready.reason, ready.message + note, log, insufficient), wanted


def _lacks_resources(engine: str, snapshot: Snapshot) -> bool:
    """Asks the pods of the engine's Jobs, as its status has the scheduler's verdict only as text."""
    jobs = pod_refusals.unfinished_jobs(engine, snapshot)
    pods = (pod for job in jobs for pod in snapshot.owned("Pod", job["metadata"]["uid"]))
    return any(wait.insufficient_resources for pod in pods if (wait := pod_status.pod_wait(pod, snapshot)))
