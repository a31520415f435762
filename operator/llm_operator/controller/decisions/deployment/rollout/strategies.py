"""A new revision's way into service: room for it, its first pods, the gate, the canary, and its full size."""

from dataclasses import replace
from typing import NamedTuple, cast

from llm_operator.api import labels
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.context import Pass
from llm_operator.controller.decisions.deployment.rollout import accuracy_gate, canary, health, service
from llm_operator.controller.decisions.deployment.rollout import replicas as sizing
from llm_operator.controller.decisions.pod_status import revision_of
from llm_operator.manifests.serving.revisions import Revision
from llm_operator.portable.reasons import Reason

_AGAIN = f"Edit the spec, or give the annotation {labels.RETRY} a new value, to try again."
_MAKE_ROOM = "The revision in service goes on. On a full cluster, set spec.rollout.strategy to Recreate."


class Move(NamedTuple):
    state: State
    # None: the new revision should not exist now.
    replicas: int | None = None
    takes_over: bool = False


def next_move(this: Pass, target: Revision | None, active: Revision | None, engine: State) -> Move:
    """`target` is None until its engine is built, and `engine` says how that fares."""
    recreating = active is not None and this.deployment.spec.rollout.strategy == "Recreate"
    move = Move(engine)
    if not this.rollout.rejection:
        if recreating and active:
            _make_room(this, target, active, engine)
        if target:
            move = _bring_in(this, target, active)
        if recreating and target and move.state.level == "stalled" and not this.rollout.rejection:
            this.reject(move.state.reason, move.state.message, move.state.log)
    if rejection := this.rollout.rejection:
        outcome = "was rolled back" if active else "gets no traffic"
        message = f"Revision {this.rollout.revision} {outcome}. {rejection.message} {_AGAIN}"
        return Move(State("stalled", cast(Reason, rejection.reason), message, rejection.log))
    if active and not recreating and health.lacks_room(move.state):
        return move._replace(state=replace(move.state, message=f"{move.state.message} {_MAKE_ROOM}"))
    return move


def _make_room(this: Pass, target: Revision | None, active: Revision, engine: State) -> None:
    """The old pods serve through a build that has a GPU of its own, and come back if the build fails."""
    gpu_jobs = ({labels.COMPONENT: step} for step in ("quantize", "build"))
    planned = {labels.ENGINE: str(this.status.planned and this.status.planned.engine)}
    held_up = health.lacks_room(engine) and any(
        this.snapshot.labelled("Job", planned | job) for job in gpu_jobs
    )
    stopped = target is not None or held_up or (this.rollout.stopped and engine.level != "stalled")
    if stopped and not this.rollout.stopped:
        this.record_rollout(replicas=sizing.in_service(this, active))
    this.record_rollout(stopped=stopped)


def _bring_in(this: Pass, target: Revision, active: Revision | None) -> Move:
    rollout = this.deployment.spec.rollout
    full = sizing.to_take_over(this, target, active)
    if full == 0:
        idle = State("done", "ScaledToZero", "spec.replicas is 0.")
        # With no pods it can show nothing, so it replaces only a revision that has shown nothing either.
        unopposed = rollout.gate is None and not (active and this.status.proven)
        return Move(idle, 0, takes_over=True) if unopposed else Move(idle)
    if not this.workload(target.name) and (wait := _wait_to_start(this)):
        return Move(wait)
    full = sizing.held_for_a_while(this, full)
    stepwise = rollout.strategy == "Canary" and active is not None and this.status.proven
    size = canary.size(this, full, active) if stepwise and active else full
    if rollout.gate and not this.rollout.gate_passed:
        # A Job under way is followed to its end, as its questions may be what ends the pods.
        if not (this.ready_pods(target.name) or this.rollout.evaluation):
            return Move(health.state_of(this, target, size), size)
        state = accuracy_gate.evaluate(this, rollout.gate, target, active)
        if not this.rollout.gate_passed:
            return Move(state, size)
    if stepwise and active and not (state := canary.advance(this, target, active, full)).done:
        return Move(state, size)
    state = health.state_of(this, target, full)
    # One ready pod of the new revision is better than none of the old.
    lone = this.ready_pods(target.name) > 0 and not this.ready_pods(active.name if active else None)
    return Move(state, full, takes_over=state.done or lone)


def _wait_to_start(this: Pass) -> State | None:
    if service.is_open(this) and not this.rollout.canary:
        return State("working", "Switching", "Taking an earlier canary out of the Service.")
    if this.rollout.stopped and any(revision_of(pod) != this.rollout.revision for pod in this.servers()):
        this.decision.recheck_in(30)
        return State("working", "Stopping", "Waiting for the old pods to finish their requests and stop.")
    return None
