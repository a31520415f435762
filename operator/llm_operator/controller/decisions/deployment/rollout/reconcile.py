"""Step 4: keep the revision in service running, bring in the spec's own, and point the Service."""

from llm_operator.api import LLMEngine, labels
from llm_operator.api.deployment import EngineReference
from llm_operator.api.rollout import RolloutStatus
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment import quantity_spelling, scale_to_zero, served_model
from llm_operator.controller.decisions.deployment.adapters import stored_adapters
from llm_operator.controller.decisions.deployment.context import Pass
from llm_operator.controller.decisions.deployment.rollout import health, leader_worker_set, strategies
from llm_operator.controller.decisions.deployment.rollout import replicas as sizing
from llm_operator.controller.decisions.deployment.rollout import service as routing
from llm_operator.kube import drift
from llm_operator.kube.kinds import Reference
from llm_operator.manifests.serving import revision_objects, revisions, services, workloads
from llm_operator.manifests.serving.revisions import Revision
from llm_operator.portable.digests import digest

SERVING_KINDS = (
    "HorizontalPodAutoscaler",
    "Deployment",
    "LeaderWorkerSet",
    "PodDisruptionBudget",
    "Service",
    "ControllerRevision",
)


def roll_out(this: Pass, engine: LLMEngine | None, stage: str, state: State) -> tuple[str, State]:
    """Takes where the spec's engine has got to, and returns where the whole deployment has."""
    routed = routing.routed_revision(this)
    # After a restore without the status, the Service tells what was in service.
    was_serving = not this.deployment.status.conditions or this.ready_pods(routed)
    active = _existing(this, this.status.revision or (routed if was_serving else None))
    spelled = quantity_spelling.as_for_its_revision(this, engine) if engine else this.deployment
    wanted = revisions.revision_name(spelled, engine, stored_adapters(this)) if engine else None
    target = _existing(this, wanted)
    if engine and state.done and (not target or _is_known_only_as_edited(this, target)):
        target = revisions.new_revision(spelled, engine, this.snapshot.platform, stored_adapters(this))
        active = target if active and active.name == target.name else active
    _begin(this, wanted, active)
    leader_worker_set.note_crashes(this, target)
    about_idleness = scale_to_zero.sleep_or_wake(this, active, target)
    engine_state, sizes = state, {}
    if this.status.rollout:
        state, replicas, takes_over = strategies.next_move(this, target, active, state)
        if target and replicas is not None:
            sizes[target.name] = replicas
        if takes_over:
            active = target
            this.record(served=None, rollout=None)
            if this.status.activity:
                scale_to_zero.note_activity(this)
                about_idleness = None
    elif target:
        # Pods that an autoscaler has just asked for do not make a serving revision unready.
        state = health.state_of(this, target, this.deployment.spec.least_replicas)
        state = scale_to_zero.state_in_service(this, target, state)
    _keep(this, active, target, sizes, _existing(this, routed) if active else None)
    _record_service(this, active)
    if about_idleness:
        this.conditions["Autoscaling"] = about_idleness
    if not target or (not state.done and sizing.is_being_mended(this, target)):
        return stage, engine_state if target else state
    if (
        state.done
        and active
        and active.name == target.name
        and (routed != target.name or routing.is_open(this))
    ):
        state = State("working", "Switching", f"Pointing the Service at revision {target.name}.")
    if active and (active.name != target.name or state.reason == "Switching"):
        return "Updating", state
    return "Degraded" if active and state.level != "working" else "Starting", state


def _begin(this: Pass, wanted: str | None, active: Revision | None) -> None:
    """An edit supersedes the rollout under way, and lifts a rejection."""
    deployment, before = this.deployment, this.status.rollout
    if wanted is None or (active and active.name == wanted):
        this.record(rollout=None, served=None if wanted else this.status.served)
        return
    retry = deployment.metadata.annotations.get(labels.RETRY)
    settings = digest([wanted, active and active.name, deployment.spec.rollout.to_json(), retry], 16)
    if not (before and before.settings == settings):
        this.record(rollout=RolloutStatus(revision=wanted, settings=settings))


def _existing(this: Pass, name: str | None) -> Revision | None:
    if record := this.own("ControllerRevision", name):
        return revisions.from_record(record)
    workload = this.workload(name)
    return workloads.revision_of(workload) if workload else None


def _is_known_only_as_edited(this: Pass, revision: Revision) -> bool:
    """Its record is lost, and one made from its Deployment would keep a hand edit for ever."""
    workload = None if this.own("ControllerRevision", revision.name) else this.workload(revision.name)
    return workload is not None and drift.has_kubectl_edits(workload)


def _keep(
    this: Pass,
    active: Revision | None,
    target: Revision | None,
    sizes: dict[str, int],
    routed: Revision | None,
) -> None:
    """`sizes` holds the target's, if it should exist. The routed revision stays until the switch is seen."""
    deployment, rollout = this.deployment, this.status.rollout
    kept = {each.name: each for each in (routed, active) if each}
    if target and target.name in sizes:
        kept[target.name] = target
    for name, revision in kept.items():
        in_service = active is not None and name == active.name
        replicas = sizes.get(name, 0 if rollout and rollout.stopped else sizing.in_service(this, revision))
        if not (in_service or name in sizes) and (retiring := this.workload(name)):
            replicas = retiring["spec"]["replicas"]
        # Only the revision in service is autoscaled: one without traffic would be shrunk.
        autoscaled = in_service and replicas > 0
        if sizing.is_being_mended(this, revision):
            # Pods that cannot load their engine would hold the GPUs that its rebuild needs.
            replicas, autoscaled = min(replicas, sizing.pods_with_an_engine(this, revision)), False
        this.decision.objects += revision_objects.revision_objects(
            deployment, revision, replicas, autoscaled=autoscaled
        )
        if autoscaled and deployment.spec.autoscaling:
            this.conditions["Autoscaling"] = sizing.autoscaling_state(this, revision)
    if kept or this.own("Service", deployment.metadata.name):
        # A first revision needs no switch, as only pods that have answered are ready.
        public = active or (None if deployment.spec.rollout.gate else target)
        with_canary = bool(rollout and rollout.canary and rollout.canary.opened_at)
        service = services.public_service(
            deployment, public.name if public else None, with_canary=with_canary
        )
        this.decision.objects.append(service)
    _retire_the_rest(this)


def _retire_the_rest(this: Pass) -> None:
    wanted = {Reference.to(item) for item in this.decision.objects}
    for kind in SERVING_KINDS:
        owned = this.snapshot.owned(kind, this.deployment.metadata.uid)
        this.decision.deletions += [item for item in owned if Reference.to(item) not in wanted]


def _record_service(this: Pass, active: Revision | None) -> None:
    name = this.deployment.metadata.name
    workload = active and this.workload(active.name)
    counts = workload.get("status", {}) if workload else {}
    pods = {labels.DEPLOYMENT: name, labels.COMPONENT: revisions.COMPONENT}
    pods |= {labels.REVISION: active.name} if active else {}
    same = active is not None and this.status.revision == active.name
    this.record(
        proven=bool(counts.get("readyReplicas")) or (same and this.status.proven),
        revision=active and active.name,
        engine=active and EngineReference(name=active.engine),
        offer=active and served_model.offer_of(active, this.snapshot),
        replicas=counts.get("replicas", 0),
        ready_replicas=counts.get("readyReplicas", 0),
        selector=",".join(f"{key}={value}" for key, value in pods.items()),
    )
    if active and this.status.ready_replicas:
        this.conditions["Available"] = State("done", "Serving", f"Revision {active.name} takes requests.")
    else:
        this.conditions["Available"] = State("waiting", "NoReadyPod", "No pod takes requests.")
