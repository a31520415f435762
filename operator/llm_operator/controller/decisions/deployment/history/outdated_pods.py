"""The condition PodsUpToDate: whether the revision in service differs from what would be rendered now."""

from llm_operator.api import LLMEngine, labels
from llm_operator.api.plan import Plan
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.adapters import stored_adapters
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.deployment.rollout import isolation, triton_revisions
from llm_operator.manifests.serving import revisions, template_differences
from llm_operator.manifests.serving.revisions import Revision

MOST_NAMED = 8
_IN_TRITON = State(
    "waiting",
    "RunsInTriton",
    "The pods run this backend in Triton, and new ones would run its own server. Read docs/how-to/upgrade.md,"
    " then name this deployment to llm-operator renew.",
)


def check(ctx: Context, engine: LLMEngine | None) -> None:
    """Rendering is costly, and what it gives changes only with a new controller process or a new spec."""
    before, status = ctx.deployment.status, ctx.status
    known = before.condition("PodsUpToDate") if before.revision == status.revision else None
    state = State("waiting", known.reason, known.message) if known else None
    is_settled = (
        ctx.snapshot.was_reconciled
        and before.revision == status.revision
        and before.observed_generation == ctx.deployment.metadata.generation
        and before.is_true("EngineReady")
        and not before.rollout
        and before.phase != "Paused"
    )
    if not is_settled and (active := ctx.revision(status.revision)):
        if engine and not status.rollout:
            state = _compared(ctx, active, engine)
        elif not state:
            # The spec may have moved on, so only what does not depend on it can be compared.
            state = _state(template_differences.of_frontend_image(active, ctx.snapshot.platform))
    if state:
        ctx.conditions["PodsUpToDate"] = state


def _compared(ctx: Context, active: Revision, engine: LLMEngine) -> State | None:
    if triton_revisions.is_outdated(engine.spec.plan):
        return _IN_TRITON
    served = isolation.as_served(ctx, engine)
    fresh = revisions.new_revision(served, engine, ctx.snapshot.platform, stored_adapters(ctx))
    return _state(template_differences.between(active, fresh)) or _of_runtime_image(ctx, engine.spec.plan)


def _of_runtime_image(ctx: Context, plan: Plan) -> State | None:
    """A plan keeps its image, so renewed pods would have the old one too."""
    listed = [each.image for each in ctx.snapshot.platform.runtime_images if each.backend == plan.backend]
    if ctx.deployment.spec.image or not listed or plan.image in listed:
        return None
    cause = f"The pods run {plan.image}, and the chart now lists {listed[0]}."
    fix = (
        f"Give the annotation {labels.REPLAN} a new value, which pins the model anew and rebuilds the engine."
    )
    return State("waiting", "RuntimeImageOutdated", f"{cause} {fix}")


def _state(differences: list[str]) -> State | None:
    if not differences:
        return None
    more = len(differences) - MOST_NAMED
    named = "; ".join([*differences[:MOST_NAMED], *([f"and {more} more"] if more > 0 else [])])
    return State(
        "waiting", "PodsOutdated", f"New pods would differ in: {named}. llm-operator renew replaces them."
    )
