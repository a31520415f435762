"""Step 1: pin the model's version, and read its architecture and size."""

from dataclasses import replace

from llm_operator.api import labels
from llm_operator.api.facts import INSPECTION_VERSION, InspectedModel
from llm_operator.api.schema import Object
from llm_operator.controller.decisions import job_attempts
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment import model_pin, restore, store_pvc
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.manifests.jobs import inspect_job, source_digest
from llm_operator.manifests.llmengine import calibration_uri, job_settings
from llm_operator.portable.digests import digest

_INSPECTED = State("done", "Inspecting", "")
# About half an hour of attempts. The source of a model in service may be gone for good.
MOST_FAILED_REPEATS = 12


def inspect(ctx: Context) -> State:
    wanted = source_digest(ctx.deployment)
    pinned = model_pin.pinned_model(ctx)
    known = ctx.status.model if ctx.status.source == wanted else _known_model(ctx, wanted, pinned)
    if known is None:
        found = _run_job(ctx, pinned, only_companions=pinned is not None)
        if isinstance(found, State):
            return found
        known = found
    elif known.version < INSPECTION_VERSION:
        known = _inspected_again(ctx, known)
    else:
        ctx.record(inspection=None)
    ctx.record(source=wanted, model=known, pin=model_pin.next_pin(ctx))
    return _INSPECTED


def _known_model(ctx: Context, source: str, pinned: InspectedModel | None) -> InspectedModel | None:
    earlier = restore.earlier_model(ctx, source)
    if pinned is None:
        return earlier or restore.known_commit(ctx)
    engine = ctx.deployment.spec.engine
    if not (calibration_uri(engine.quantization) or engine.draft):
        return pinned.replace(calibration=None).with_draft(None)
    return earlier if earlier and earlier.content == pinned.content else None


def _inspected_again(ctx: Context, known: InspectedModel) -> InspectedModel:
    """An earlier release may have misread the model and built a wrong engine. That engine serves meanwhile."""
    found = _run_job(ctx, known)
    if isinstance(found, InspectedModel):
        return found.replace(calibration=known.calibration).with_draft(known.facts.draft)
    unchecked = "It is not known yet whether the model's engine needs a rebuild after the operator's upgrade."
    ctx.conditions["ModelInspected"] = replace(found, message=f"{unchecked} {found.message}")
    return known


def _run_job(
    ctx: Context, pinned: InspectedModel | None, *, only_companions: bool = False
) -> InspectedModel | State:
    """With `pinned`, the Job inspects exactly that version of the model."""
    content = pinned.content if pinned else None
    deployment, platform, source = ctx.deployment, ctx.snapshot.platform, ctx.deployment.spec.model
    calibration, draft = calibration_uri(deployment.spec.engine.quantization), deployment.spec.engine.draft
    on_store = store_pvc.is_on_store_pvc(ctx, source.uri, calibration, draft.uri if draft else None)
    node = store_pvc.node_of_users(ctx) if on_store else None
    retry = deployment.metadata.annotations.get(labels.RETRY)
    settings = [
        source_digest(deployment),
        node,
        source.secret_name,
        job_settings(deployment, platform).to_json(),
        retry,
        *([draft.secret_name] if draft else []),
    ]

    def read(result: Object) -> InspectedModel:
        if pinned and only_companions:
            result = pinned.to_json() | {
                "calibration": result.get("calibration", "") if calibration else None,
                "facts": pinned.facts.to_json() | {"draft": result.get("draft")},
            }
        found = InspectedModel.from_json(result)
        if (only_companions or not pinned) and bool(found.facts.draft) != bool(draft):
            raise ValueError("the report and the spec disagree on whether there is a draft model")
        if content not in (None, found.content):
            raise ValueError("the report is about other content")
        # A node may have an older image under the same tag. Taking its report would repeat the Job at once.
        if pinned and not only_companions and found.version < INSPECTION_VERSION:
            raise ValueError("the report is from an earlier release")
        return found

    task = job_attempts.Task(
        doing=f"Inspecting {(draft if draft and only_companions else source).location}",
        reason="Inspecting",
        job=lambda number: inspect_job(
            deployment, platform, number, node, content, only_companions=only_companions
        ),
        settings=digest(settings, 16),
        check=read,
        most_failures=MOST_FAILED_REPEATS if content and not only_companions else None,
        timeout_advice="Check that the namespace's pods can reach the model.",
        done_on_exit=True,
    )
    attempt = job_attempts.follow(task, ctx.status.inspection, ctx.snapshot, ctx.decision)
    if attempt.result is None:
        ctx.record(inspection=attempt.progress)
        ctx.jobs.add(attempt.job_name)
        return attempt.state
    ctx.record(inspection=None)
    return read(attempt.result)
