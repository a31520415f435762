"""Fetches and checks each LoRA adapter in its own Job before the build, so a wrong one costs no GPU time."""

from llm_operator.api import labels
from llm_operator.api.adapters import Adapter, AdapterStatus, StoredAdapter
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


def _fetch(ctx: Context, adapter: Adapter) -> tuple[AdapterStatus, State]:
    deployment, platform, model, plan = (
        ctx.deployment,
        ctx.snapshot.platform,
        ctx.status.model,
        ctx.status.plan,
    )
    assert model
    assert plan
    annotations = deployment.metadata.annotations
    store = store_folder(deployment.spec.store, deployment.metadata.namespace, platform)
    # The base model's digest covers the replan annotation.
    source = digest([str(adapter.location), adapter.revision, first_source(ctx.status), store], 16)
    known = (each for each in ctx.status.adapters if (each.name, each.source) == (adapter.name, source))
    status = next(known, AdapterStatus(name=adapter.name, source=source))
    if (
        status.stored
        and status.progress
        and is_adapter_lost(ctx.servers(), status.stored.entry, status.stored_at)
    ):
        again = JobProgress(attempt=status.progress.attempt + 1, settings=status.progress.settings)
        status = status.replace(stored=None, progress=again)
    if status.stored is None:
        settings = job_settings(deployment, platform).to_json()
        task = job_attempts.Task(
            doing=f"Fetching adapter {adapter.name}",
            reason="FetchingAdapter",
            job=lambda number: adapter_job(
                deployment, adapter, model.facts, platform, source, number, plan.node
            ),
            settings=digest([plan.node, adapter.secret_name, settings, annotations.get(labels.RETRY)], 16),
            check=StoredAdapter.from_json,
        )
        attempt = full_store.follow(task, status.progress, store, ctx.snapshot, ctx.decision)
        status = status.replace(progress=attempt.progress)
        if attempt.result is None:
            ctx.jobs.add(attempt.job_name)
            return status, attempt.state
        status = status.replace(
            stored=StoredAdapter.from_json(attempt.result), stored_at=timestamp(ctx.snapshot.now)
        )
    assert status.stored
    return status, _within(plan.engine.lora or deployment.spec.engine.lora, adapter.name, status.stored)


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
