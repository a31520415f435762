"""Fetches and checks each LoRA adapter in its own Job before the build, so a wrong one costs no GPU time."""

from llm_operator.api import labels
from llm_operator.api.adapters import Adapter, AdapterStatus, StoredAdapter
from llm_operator.api.engine import EngineSpec
from llm_operator.api.plan import Lora
from llm_operator.api.status import JobProgress
from llm_operator.controller.decisions import job_attempts
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.deployment.model_pin import first_source
from llm_operator.controller.decisions.engine import full_store
from llm_operator.controller.decisions.engine.damage import is_adapter_lost
from llm_operator.controller.decisions.snapshot import timestamp
from llm_operator.manifests.jobs import adapter_job
from llm_operator.manifests.llmengine import job_settings, store_folder
from llm_operator.portable.digests import digest

_STORED = State("done", "FetchingAdapter", "")
_WORST_FIRST = ("stalled", "waiting", "working", "done")


def fetch_adapters(ctx: Context) -> State:
    outcomes = [_fetch(ctx, adapter) for adapter in ctx.deployment.spec.adapters]
    if outcomes or ctx.status.adapters:
        ctx.record(adapters=[status for status, _ in outcomes])
    return min(
        (state for _, state in outcomes), key=lambda state: _WORST_FIRST.index(state.level), default=_STORED
    )


def stored_adapters(ctx: Context) -> list[StoredAdapter]:
    return [status.stored for status in ctx.status.adapters if status.stored]


def source_of(ctx: Context, adapter: Adapter) -> str:
    """The digest in the status of one of the spec's adapters."""
    store = store_folder(ctx.deployment.spec.store, ctx.deployment.metadata.namespace, ctx.snapshot.platform)
    # The base model's digest covers the replan annotation.
    return digest([str(adapter.location), adapter.revision, first_source(ctx.status), store], 16)


def status_of(ctx: Context, name: str, source: str) -> AdapterStatus | None:
    return next((each for each in ctx.status.adapters if (each.name, each.source) == (name, source)), None)


def _fetch(ctx: Context, adapter: Adapter) -> tuple[AdapterStatus, State]:
    assert ctx.status.plan
    source = source_of(ctx, adapter)
    known = status_of(ctx, adapter.name, source) or AdapterStatus(name=adapter.name, source=source)
    status, state = keep_stored(ctx, adapter, known)
    if status.stored is None:
        return status, state
    limits = ctx.status.plan.engine.lora or ctx.deployment.spec.engine.lora
    return status, _within(limits, adapter.name, status.stored)


def keep_stored(
    ctx: Context, adapter: Adapter, status: AdapterStatus, served: EngineSpec | None = None
) -> tuple[AdapterStatus, State]:
    """Runs the Job until it is stored, and again if a pod misses it. For `served`, or else for the spec."""
    deployment, platform = ctx.deployment, ctx.snapshot.platform
    model, plan = (served.model, served.plan) if served else (ctx.status.model, ctx.status.plan)
    assert model
    assert plan
    if (
        status.stored
        and status.progress
        and is_adapter_lost(ctx.servers(), status.stored.entry, status.stored_at)
    ):
        again = JobProgress(attempt=status.progress.attempt + 1, settings=status.progress.settings)
        status = status.replace(stored=None, progress=again)
    ctx.adapters.add((status.name, status.source))
    if status.stored:
        return status, _STORED
    store = (
        served.store
        if served
        else store_folder(deployment.spec.store, deployment.metadata.namespace, platform)
    )
    settings = served.jobs if served else job_settings(deployment, platform)
    retry = deployment.metadata.annotations.get(labels.RETRY)
    task = job_attempts.Task(
        doing=f"Fetching adapter {adapter.name}",
        reason="FetchingAdapter",
        job=lambda number: adapter_job(
            deployment, adapter, model.facts, platform, status.source, number, plan.node, served=served
        ),
        settings=digest([plan.node, adapter.secret_name, settings.to_json(), retry], 16),
        check=StoredAdapter.from_json,
    )
    attempt = full_store.follow(task, status.progress, store, ctx.snapshot, ctx.decision)
    status = status.replace(progress=attempt.progress)
    if attempt.result is None:
        ctx.jobs.add(attempt.job_name)
        return status, attempt.state
    stored = StoredAdapter.from_json(attempt.result)
    return status.replace(stored=stored, stored_at=timestamp(ctx.snapshot.now)), _STORED


def _within(limits: Lora | None, name: str, adapter: StoredAdapter) -> State:
    if limits and adapter.rank > limits.max_rank:
        cause = (
            f"has rank {adapter.rank}, above the engine's {limits.max_rank}. Raise spec.engine.lora.maxRank"
        )
    elif limits and (others := sorted(set(adapter.modules) - set(limits.modules))):
        cause = f"changes {', '.join(others)}. Add that to spec.engine.lora.targetModules"
    else:
        return _STORED
    return State("stalled", "AdapterTooLarge", f"Adapter {name} {cause}, which builds a new engine.")
