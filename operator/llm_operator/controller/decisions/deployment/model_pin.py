"""Whether the spec still names the pinned model, even if its calibration uri or draft model has changed."""

from llm_operator.api.deployment import DeploymentStatus, Pin
from llm_operator.api.facts import InspectedModel
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.manifests.jobs import model_digest, source_digest
from llm_operator.manifests.llmengine import calibration_uri


def pinned_model(ctx: Context) -> InspectedModel | None:
    return ctx.status.model if _is_same_model(ctx) else None


def _is_same_model(ctx: Context) -> bool:
    deployment, status = ctx.deployment, ctx.status
    if status.pin:
        return status.pin.model == model_digest(deployment)
    # A status from before `pin` existed has its calibration uri in the plan.
    planned = calibration_uri(status.plan.engine.quantization) if status.plan else None
    return status.source in (
        source_digest(deployment),
        model_digest(deployment),
        model_digest(deployment, planned),
    )


def next_pin(ctx: Context) -> Pin | None:
    """The pin for the spec that was just inspected. None if `status.source` is enough."""
    model, source = model_digest(ctx.deployment), source_digest(ctx.deployment)
    first = first_source(ctx.status) if _is_same_model(ctx) else source
    return None if model == source == first else Pin(model=model, source=first)


def first_source(status: DeploymentStatus) -> str:
    """Changes only with the model and the replan annotation."""
    return status.pin.source if status.pin else str(status.source)
