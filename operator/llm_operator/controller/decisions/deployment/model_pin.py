"""Whether the spec still names the model that is pinned, whatever became of its calibration uri."""

from llm_operator.api.deployment import DeploymentStatus, Pin
from llm_operator.api.facts import InspectedModel
from llm_operator.controller.decisions.deployment.context import Pass
from llm_operator.manifests.jobs import model_digest, source_digest
from llm_operator.manifests.llmengine import calibration_uri


def pinned_model(this: Pass) -> InspectedModel | None:
    return this.status.model if _is_same_model(this) else None


def _is_same_model(this: Pass) -> bool:
    deployment, status = this.deployment, this.status
    if status.pin:
        return status.pin.model == model_digest(deployment)
    # A status from before `pin` existed has its calibration uri in the plan.
    planned = calibration_uri(status.plan.engine.quantization) if status.plan else None
    return status.source in (
        source_digest(deployment),
        model_digest(deployment),
        model_digest(deployment, planned),
    )


def next_pin(this: Pass) -> Pin | None:
    """For the spec that has just been inspected. None where `status.source` says it all."""
    model, source = model_digest(this.deployment), source_digest(this.deployment)
    first = first_source(this.status) if _is_same_model(this) else source
    return None if model == source == first else Pin(model=model, source=first)


def first_source(status: DeploymentStatus) -> str:
    """Changes only with the model and the replan annotation."""
    return status.pin.source if status.pin else str(status.source)
