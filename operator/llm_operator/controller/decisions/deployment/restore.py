"""Recovers a spec's pinned model and plan from existing LLMEngines, so that a restore or a revert builds nothing."""

from llm_operator.api import labels
from llm_operator.api.engine import EngineSpec
from llm_operator.api.facts import INSPECTION_VERSION, InspectedModel
from llm_operator.api.plan import Plan
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.snapshot import lookup
from llm_operator.manifests.llmengine import calibration_uri


def earlier_model(ctx: Context, source: str) -> InspectedModel | None:
    """The pin from before a restore or a reverted edit. The Hugging Face branch may have moved since."""
    engines, status = _made_for(ctx, "source", source), ctx.status
    if status.model is None:
        known = [each for each in engines if _is_restored(each)]
    else:
        in_service = [
            each for each in engines if status.engine and each["metadata"]["name"] == status.engine.name
        ]
        known = in_service or [
            each
            for each in engines
            if each["spec"]["requestedBy"] == ctx.deployment.metadata.name
            and lookup(each, "status", "sizeBytes")
        ]
    spec = _newest(known)
    return spec.model if spec else None


def known_commit(ctx: Context) -> InspectedModel | None:
    """A commit cannot change, so a built engine's inspection of it is reused. Its companions can change."""
    spec = ctx.deployment.spec
    if calibration_uri(spec.engine.quantization) or labels.REPLAN in ctx.deployment.metadata.annotations:
        return None
    if spec.engine.draft:
        return None
    built = [
        each
        for each in ctx.snapshot.all("LLMEngine")
        if lookup(each, "spec", "model", "content") == spec.model.revision
        and lookup(each, "spec", "source", "uri") == spec.model.uri
        and lookup(each, "spec", "model", "version") == INSPECTION_VERSION
        and lookup(each, "status", "sizeBytes")
    ]
    engine = _newest(built)
    return engine.model.replace(calibration=None).with_draft(None) if engine else None


def earlier_plan(ctx: Context, choice: str) -> Plan | None:
    engines = _made_for(ctx, "choice", choice)
    spec = _newest([each for each in engines if _is_restored(each) or lookup(each, "status", "sizeBytes")])
    return spec.plan if spec else None


def _made_for(ctx: Context, part: str, value: str) -> list[Object]:
    return [each for each in ctx.snapshot.all("LLMEngine") if lookup(each, "spec", "origin", part) == value]


def _is_restored(engine: Object) -> bool:
    return not lookup(engine, "status", "fetch")


def _newest(engines: list[Object]) -> EngineSpec | None:
    specs = (EngineSpec.from_json(engine["spec"]) for engine in engines)
    return max(specs, key=lambda spec: spec.origin.planned_at if spec.origin else "", default=None)
