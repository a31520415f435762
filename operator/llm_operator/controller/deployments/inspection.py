"""Step 1: pin the model and learn its shape."""

from dataclasses import replace

from llm_operator.api import labels
from llm_operator.api.facts import INSPECTION_VERSION, InspectedModel
from llm_operator.api.schema import Object
from llm_operator.controller import attempts
from llm_operator.controller.conditions import State
from llm_operator.controller.deployments import origins, storage
from llm_operator.controller.deployments.passes import Pass
from llm_operator.manifests.engines import calibration_uri, job_settings
from llm_operator.manifests.jobs import inspect_job, source_digest
from llm_operator.portable.digests import digest

_INSPECTED = State("done", "Inspected", "")
# About half an hour of attempts. The source of a model in service may be gone for good.
MOST_FAILED_REPEATS = 12


def inspect(this: Pass) -> State:
    wanted = source_digest(this.deployment)
    known = this.status.model if this.status.source == wanted else origins.earlier_model(this, wanted)
    known = known or origins.known_commit(this)
    if known is None:
        found = _run_job(this)
        if isinstance(found, State):
            return found
        known = found
    elif known.version < INSPECTION_VERSION:
        known = _inspected_again(this, known)
    else:
        this.record(inspection=None)
    this.record(source=wanted, model=known)
    return _INSPECTED


def _inspected_again(this: Pass, known: InspectedModel) -> InspectedModel:
    """An earlier release may have missed what makes its engine wrong. That engine serves meanwhile."""
    found = _run_job(this, known.content)
    if isinstance(found, InspectedModel):
        return found.replace(calibration=known.calibration)
    unchecked = "It is not known yet whether the model's engine needs a rebuild after the operator's upgrade."
    this.conditions["ModelInspected"] = replace(found, message=f"{unchecked} {found.message}")
    return known


def _run_job(this: Pass, content: str | None = None) -> InspectedModel | State:
    """`content` keeps the Job to a model that is pinned already."""
    deployment, platform, source = this.deployment, this.snapshot.platform, this.deployment.spec.model
    on_store = storage.is_on_the_claim(this, source.uri, calibration_uri(deployment.spec.engine.quantization))
    node = storage.node_of_users(this) if on_store else None
    retry = deployment.metadata.annotations.get(labels.RETRY)
    settings = [
        source_digest(deployment),
        node,
        source.secret_name,
        job_settings(deployment, platform).to_json(),
        retry,
    ]

    def check(result: Object) -> None:
        if content not in (None, InspectedModel.from_json(result).content):
            raise ValueError("the report is about other content")

    task = attempts.Task(
        doing=f"Inspecting {source.location}",
        reason="Inspecting",
        job=lambda number: inspect_job(deployment, platform, number, node, content),
        settings=digest(settings, 16),
        check=check,
        most_failures=MOST_FAILED_REPEATS if content else None,
        timeout_advice="Check that the namespace's pods can reach the model.",
        done_on_exit=True,
    )
    attempt = attempts.follow(task, this.status.inspection, this.snapshot, this.decision)
    if attempt.result is None:
        this.record(inspection=attempt.progress)
        this.jobs.add(attempt.job_name)
        return attempt.state
    this.record(inspection=None)
    return InspectedModel.from_json(attempt.result)
