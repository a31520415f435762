"""Keeps a quantity's old spelling (1Gi or 1024Mi), as existing objects are named by digests of it."""

from collections.abc import Iterator

from llm_operator.api import LLMDeployment, LLMEngine
from llm_operator.api.pods import PodSettings
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.deployment.adapters import stored_adapters
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.manifests.serving import revisions
from llm_operator.planning.quantity_spelling import respelled, spelled_like


def as_for_its_engine(deployment: LLMDeployment, snapshot: Snapshot) -> LLMDeployment:
    """Respells spec.build, whose digest decides when Jobs are retried and the plan is checked again."""
    spec, status = deployment.spec, deployment.status
    name = (status.planned and status.planned.engine) or (status.engine and status.engine.name)
    engine = snapshot.get("LLMEngine", name or None)
    build = respelled(spec.build, engine and engine["spec"].get("jobs", {}).get("build"))
    return deployment if build is spec.build else deployment.replace(spec=spec.replace(build=build))


def as_for_its_revision(ctx: Context, engine: LLMEngine) -> LLMDeployment:
    """Respells spec.pod to match an existing revision, if it can. A new revision takes the canonical form."""
    deployment, rollout = ctx.deployment, ctx.status.rollout

    def with_pod(pod: PodSettings) -> LLMDeployment:
        return deployment.replace(spec=deployment.spec.replace(pod=pod))

    for candidate in map(with_pod, _spellings(ctx, engine)):
        name = revisions.revision_name(candidate, engine, stored_adapters(ctx))
        if (
            ctx.own("ControllerRevision", name)
            or ctx.workload(name)
            or (rollout and rollout.revision == name)
        ):
            return candidate
    return with_pod(respelled(deployment.spec.pod))


def _spellings(ctx: Context, engine: LLMEngine) -> Iterator[PodSettings]:
    pod = ctx.deployment.spec.pod
    if not (pod.scratch or pod.resources.to_json()):
        return
    yield from (pod, respelled(pod))
    for record in ctx.snapshot.owned("ControllerRevision", ctx.deployment.metadata.uid):
        if (revision := revisions.from_record(record)).engine == engine.metadata.name:
            yield from spelled_like(pod, _as_settings(revision.template["spec"]))


def _as_settings(pod: Object) -> Object:
    settings: Object = {"resources": {each["name"]: each["resources"] for each in pod["containers"]}}
    for volume in pod["volumes"]:
        if "ephemeral" in volume:
            pvc = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
            settings["scratch"] = {"size": pvc["resources"]["requests"]["storage"]}
    return settings
