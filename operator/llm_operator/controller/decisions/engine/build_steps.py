"""How an engine is made: fetch, quantize if that needs calibration, then build."""

import functools

from pydantic import Field

from llm_operator.api import LLMEngine, labels
from llm_operator.api.engine import EngineSpec, EngineStatus
from llm_operator.api.schema import Count, Object, Schema
from llm_operator.api.status import JobProgress
from llm_operator.controller.decisions import earlier_writers, job_attempts, pod_status
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.engine import full_store, users
from llm_operator.controller.decisions.engine.damage import LOST_ENTRY
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, lookup, timestamp
from llm_operator.manifests import jobs
from llm_operator.manifests.pods import containers
from llm_operator.portable.digests import digest
from llm_operator.portable.reasons import Reason

MOST_BUILD_FAILURES = 3
# Each step, with the phase and the reason while it runs.
STAGES: dict[str, Reason] = {"fetch": "Fetching", "quantize": "Quantizing", "build": "Building"}
BUILT = State("done", "Built", "The engine is in the store.")
AFTER_EVICTION: Reason = "WaitingForEviction"


class _Fetched(Schema):
    size_bytes: Count | None = Field(None, description="Set if the engine itself was found.")
    quantized: bool = Field(False, description="The calibrated checkpoint was found.")


class _Built(Schema):
    size_bytes: Count


def next_step(spec: EngineSpec, status: EngineStatus) -> str | None:
    if status.size_bytes is not None:
        return None
    if not status.fetched:
        return "fetch"
    return "quantize" if spec.plan.calibration and not status.quantized else "build"


def make(engine: LLMEngine, snapshot: Snapshot, decision: Decision) -> tuple[EngineStatus, State]:
    """Takes the engine as far as its Jobs' results allow."""
    status, state = engine.status, BUILT
    if next_step(engine.spec, status) == "fetch":
        status, state = _fetch(engine, status, snapshot, decision)
    if next_step(engine.spec, status) == "quantize":
        attempt = _on_gpus(engine, "quantize", snapshot, decision)
        status, state = status.replace(quantize=attempt.progress, quantized=attempt.state.done), attempt.state
    if next_step(engine.spec, status) == "build":
        attempt = _on_gpus(engine, "build", snapshot, decision)
        size = _Built.from_json(attempt.result).size_bytes if attempt.result else None
        status, state = status.replace(build=attempt.progress, size_bytes=size), attempt.state
    step = next_step(engine.spec, status)
    if step is None:
        if engine.status.size_bytes is None:
            found_whole = status.damaged and not engine.status.fetched
            alarms = status.false_alarms + 1 if found_whole else 0
            status = status.replace(stored_at=timestamp(snapshot.now), damaged=False, false_alarms=alarms)
        return status, BUILT
    if step != "fetch" and _just_lost_its_input(getattr(engine.status, step), getattr(status, step)):
        assert status.fetch
        status = status.replace(
            fetched=False, quantized=False, damaged=True, fetch=_next_attempt(status.fetch)
        )
        if step == "build" and status.quantize:
            status = status.replace(quantize=_next_attempt(status.quantize))
    return status, state


def _just_lost_its_input(before: JobProgress | None, after: JobProgress) -> bool:
    ended_now = after.waiting and not (before and before.waiting)
    return bool(ended_now and after.retry_at and after.failure and after.failure.reason in LOST_ENTRY)


def _next_attempt(progress: JobProgress) -> JobProgress:
    return JobProgress(attempt=progress.attempt + 1, settings=progress.settings)


def reset_steps(status: EngineStatus) -> EngineStatus:
    """Forgets all finished steps. The fetch Job will find what is still in the store."""
    attempts_made = {step: progress for step in STAGES if (progress := getattr(status, step))}
    fresh = {step: _next_attempt(progress) for step, progress in attempts_made.items()}
    return status.replace(fetched=False, quantized=False, size_bytes=None, **fresh)


def _settings(engine: LLMEngine, snapshot: Snapshot) -> str:
    spec = engine.spec
    placement = [
        spec.plan.node,
        *(gpus and gpus.placement for gpus in (spec.plan.gpu, spec.plan.calibration)),
    ]
    retries = [
        lookup(user, "metadata", "annotations", labels.RETRY)
        for user in users.needing(engine.metadata.name, snapshot)
    ]
    own = [
        spec.jobs.to_json(),
        spec.source.secret_name,
        spec.plan.image,
        placement,
        _shared_settings(snapshot),
        *filter(None, [spec.plan.host.build_cpu_limit_factor]),
        *([draft.secret_name] if (draft := spec.plan.engine.draft) else []),
    ]
    return digest([own, list(filter(None, retries))], 16)


def _shared_settings(snapshot: Snapshot) -> object:
    return snapshot.platform.image_registry, snapshot.platform.transfers.to_json()


def _follow(
    engine: LLMEngine, step: str, task: job_attempts.Task, snapshot: Snapshot, decision: Decision
) -> job_attempts.Attempt:
    attempt = full_store.follow(task, getattr(engine.status, step), engine.spec.store, snapshot, decision)
    decision.deletions += [
        job
        for job in snapshot.owned("Job", engine.metadata.uid)
        if job["metadata"]["labels"].get(labels.COMPONENT) == step
        and job["metadata"]["name"] != attempt.job_name
    ]
    return attempt


def _fetch(
    engine: LLMEngine, status: EngineStatus, snapshot: Snapshot, decision: Decision
) -> tuple[EngineStatus, State]:
    source = engine.spec.source.location
    if status.fetch is None and (
        other := earlier_writers.running_fetch(jobs.weights_label(engine), engine.metadata.uid, snapshot)
    ):
        return status, State("working", "Fetching", f"Waiting for Job {other}, which fetches {source} too.")
    task = job_attempts.Task(
        doing=f"Fetching {source}",
        reason="Fetching",
        job=lambda number: jobs.fetch_job(engine, snapshot.platform, number),
        settings=_settings(engine, snapshot),
        check=_Fetched.from_json,
    )
    started = status.fetch and snapshot.get("Job", task.job(status.fetch.attempt)["metadata"]["name"])
    if not started and (wait := _wait_for_eviction(snapshot, decision)):
        return status, wait
    attempt = _follow(engine, "fetch", task, snapshot, decision)
    status = status.replace(fetch=attempt.progress)
    if attempt.result is not None:
        found = _Fetched.from_json(attempt.result)
        status = status.replace(fetched=True, quantized=found.quantized, size_bytes=found.size_bytes)
    return status, attempt.state


def _wait_for_eviction(snapshot: Snapshot, decision: Decision) -> State | None:
    """An evict or sweep Job keeps only what was needed when it was created. A stuck one is deleted."""
    live = [job for job in snapshot.all("Job") if _removes(job) and not pod_status.final_condition(job)]
    decision.deletions += [job for job in live if pod_status.is_stuck(job, snapshot)]
    if not (live or any(map(_removes, snapshot.unfinished_pods()))):
        return None
    decision.recheck_in(2)
    return State("working", AFTER_EVICTION, "Waiting while unused files are removed from the store.")


def _removes(item: Object) -> bool:
    return lookup(item, "metadata", "labels", labels.COMPONENT) in ("evict", "sweep")


def _on_gpus(engine: LLMEngine, step: str, snapshot: Snapshot, decision: Decision) -> job_attempts.Attempt:
    spec, building = engine.spec, step == "build"
    planned = spec.plan.host.build_memory_mib if building else spec.plan.host.quantize_memory_mib or 0
    limits = containers.resources(1, planned, spec.jobs.build.resources)["limits"]
    setting = f"spec.build.resources.requests.memory of LLMDeployment {spec.requested_by}"
    task = job_attempts.Task(
        doing="Building the engine" if building else "Calibrating and quantizing the model",
        reason="Building" if building else "Quantizing",
        job=functools.partial(jobs.build_job if building else jobs.quantize_job, engine, snapshot.platform),
        settings=_settings(engine, snapshot),
        check=_Built.from_json,
        most_failures=MOST_BUILD_FAILURES,
        memory_advice=f"Raise {setting} above {limits['memory']}.",
    )
    return _follow(engine, step, task, snapshot, decision)
