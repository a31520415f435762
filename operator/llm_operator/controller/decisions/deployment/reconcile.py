"""The decision for an LLMDeployment: inspect, plan, get an engine, roll out."""

from llm_operator.api import LLMDeployment, LLMEngine
from llm_operator.controller.decisions import conditions
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment import (
    adapters,
    gateway_settings,
    inspection,
    planning,
    store_pvc,
)
from llm_operator.controller.decisions.deployment.context import Pass
from llm_operator.controller.decisions.deployment.engine_build import ensure_engine, release_engine
from llm_operator.controller.decisions.deployment.rollout import reconcile
from llm_operator.controller.decisions.snapshot import Decision, Snapshot
from llm_operator.manifests.serving import services


def decide_deployment(deployment: LLMDeployment, snapshot: Snapshot) -> Decision:
    this = Pass(deployment, snapshot, deployment.status)
    unusable = gateway_settings.configure(this)
    stage, state, engine = _prepare(this)
    # Whatever became of the new spec, the revision in service is kept and repaired.
    stage, state = reconcile.roll_out(this, engine, stage, state)
    if deployment.spec.suspend and state.level != "stalled":
        stage, state = "Suspending", _suspension(this)
    if unusable and state.done:
        state = unusable
    own_jobs = snapshot.owned("Job", deployment.metadata.uid)
    this.decision.deletions += [job for job in own_jobs if job["metadata"]["name"] not in this.jobs]
    state = conditions.with_refused_write(state, snapshot)
    this.record(
        observed_generation=deployment.metadata.generation,
        phase=conditions.phase_of(stage, state),
        conditions=conditions.conditions_for(deployment, state, this.conditions.items(), snapshot),
        url=services.url(deployment),
        log=list(state.log),
    )
    this.decision.status = this.status.to_json()
    this.decision.events += conditions.events_for(deployment, state, snapshot)
    return this.decision


def _suspension(this: Pass) -> State:
    if this.servers():
        this.decision.recheck_in(30)
        return State("working", "Suspending", "Waiting for the pods to finish their requests and stop.")
    return State("done", "Suspended", "spec.suspend is true. No pod runs, and the engine is kept.")


def _prepare(this: Pass) -> tuple[str, State, LLMEngine | None]:
    """The stage that the spec has reached, and the engine that it needs, once that is known."""
    stage, state = "Inspecting", inspection.inspect(this)
    if state.done:
        stage, state = "Planning", planning.plan(this)
    this.conditions["Planned"] = state
    if not state.done:
        this.conditions["EngineReady"] = State("working", "NotPlanned", "The spec has no plan yet.")
        release_engine(this)
        return stage, state, None
    store_pvc.ensure_claim(this)
    if not (state := adapters.fetch_adapters(this)).done:
        this.conditions["EngineReady"] = State(
            "working", "WaitingForAdapters", "The adapters are checked first."
        )
        release_engine(this)
        return "Fetching", state, None
    stage, state, engine = ensure_engine(this)
    this.conditions["EngineReady"] = state
    return stage, state, engine
