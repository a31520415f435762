"""Formats the text output of `plan`."""

import re
from collections.abc import Iterator

import click

from llm_operator.api.deployment import LLMDeployment, Objective
from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import MemoryPlan, Plan
from llm_operator.cli.common.tables import gib, table
from llm_operator.cli.plan.evaluate import Evaluation
from llm_operator.cli.plan.render_estimate import estimate_rows, requests
from llm_operator.planning.placement.options import describe, describe_choice

BAR_WIDTH = 48
MAX_ASSUMED_CANDIDATES = 6
# A status has only its message. Here the memory bar and the list of rejected candidates replace these parts of it.
_BREAKDOWN = re.compile(r" \(weights [^)]*\)")
_CHANGES = {
    "Create": "New: an engine is built, unless the namespace has one like it.",
    "Rebuild": "Rebuilds the engine, then starts new pods.",
    "Restart": "Starts new pods on the same engine.",
    "Scale": "Only scales.",
    "None": "Changes nothing that runs.",
}
_CHANGES_WITHOUT_A_BUILD = {
    "Create": "New: the model is fetched, unless the namespace has it.",
    "Rebuild": "Fetches the model if it is another, then starts new pods. Nothing is built.",
}


def render(evaluation: Evaluation) -> str:
    name, outcome = _title(evaluation.deployment), evaluation.outcome
    rows = _edit_rows(evaluation)
    rows += [("Model", _model(evaluation.model.facts))] if evaluation.model else []
    if isinstance(outcome, Plan):
        rows += _task_rows(evaluation.model.facts) if evaluation.model else []
        headline = f"{click.style('fits', fg='green', bold=True)}: {describe_choice(outcome)}"
        rows += _plan_rows(outcome, evaluation.deployment.spec.objective)
        rows += [("Lacks", ", ".join(lacking))] if (lacking := evaluation.unsupported_features) else []
    else:
        headline = f"{click.style('refused', fg='red', bold=True)} ({outcome.reason})"
        rows.append(("Why", outcome.message.removesuffix(evaluation.left_out_note).rstrip()))
    rows += [("Faster", suggestion) for suggestion in evaluation.suggestions]
    rows += [("Note", note) for note in evaluation.notes]
    parts = [
        f"{name} {headline}",
        table([(click.style(label, dim=True), text) for label, text in rows], "  "),
    ]
    if rejected := _rejected_rows(evaluation):
        heading = "Not chosen" if isinstance(outcome, Plan) else "Considered"
        parts.append(f"  {click.style(heading, dim=True)}\n{table(rejected, '    ')}")
    return "\n\n".join(parts) + "\n"


def render_removal(deployment: LLMDeployment) -> str:
    removed = click.style("is removed", fg="yellow", bold=True)
    return f"{_title(deployment)} {removed}: its pods stop, and its engine stays in the store."


def _title(deployment: LLMDeployment) -> str:
    metadata = deployment.metadata
    return click.style("/".join(filter(None, (metadata.namespace, metadata.name))), bold=True)


def _edit_rows(evaluation: Evaluation) -> list[tuple[str, str]]:
    builds = not isinstance(evaluation.outcome, Plan) or evaluation.outcome.host.build_memory_mib
    texts = _CHANGES if builds else _CHANGES | _CHANGES_WITHOUT_A_BUILD
    rows, before = [("Edit", texts[evaluation.change])] if evaluation.change else [], evaluation.before
    if before is None:
        return rows
    if fields := ", ".join(
        _differences(before.deployment.spec.to_json(), evaluation.deployment.spec.to_json())
    ):
        rows.append(("Changed", fields))
    was, now = (
        describe_choice(each.outcome)
        if isinstance(each.outcome, Plan)
        else f"refused ({each.outcome.reason})"
        for each in (before, evaluation)
    )
    return [*rows, ("Was", was)] if was != now else rows


def _differences(old: object, new: object, path: str = "spec") -> Iterator[str]:
    """Names only: the text is pasted into pull requests, and a value may be private."""
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}")
    elif old != new:
        yield path


def _rejected_rows(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Groups the candidates that were rejected for the same reason, which is printed once."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in evaluation.rejected:
        by_reason.setdefault(_BREAKDOWN.sub("", reason), []).append(name)
    rows = [
        (name, click.style("likewise", dim=True) if index else reason)
        for reason, names in by_reason.items()
        for index, name in enumerate(names)
    ]
    if evaluation.assumed_nodes and len(rows) > MAX_ASSUMED_CANDIDATES + 1:
        return [*rows[:MAX_ASSUMED_CANDIDATES], (f"and {len(rows) - MAX_ASSUMED_CANDIDATES} more", "")]
    return rows


def _model(facts: ModelFacts) -> str:
    size = f"{facts.parameters / 1e9:.1f}B" if facts.parameters >= 10**9 else f"{facts.parameters / 1e6:.0f}M"
    count = f"{size} parameters" if facts.parameters else "parameter count unknown"
    weights = f"{facts.weight_bytes / 2**30:.1f} GiB" if facts.weight_bytes else "size unknown"
    if facts.dtype_unknown and facts.weight_bytes and not facts.published_quantization:
        weights = f"at most {weights}"
    cache = (
        f" with scales for an {facts.published_kv_cache.upper()} KV cache" if facts.published_kv_cache else ""
    )
    return f"{facts.architecture}, {count}, published as {facts.published_as}{cache} ({weights})"


def _task_rows(facts: ModelFacts) -> list[tuple[str, str]]:
    if not (encoder := facts.encoder):
        return []
    if encoder.task == "Rerank":
        scores = "from 0 to 1" if encoder.activation == "Sigmoid" else "that are logits"
        return [("Task", f"Rerank, with scores {scores}")]
    size, modes = facts.hidden_size * len(encoder.pooling), " and ".join(encoder.pooling)
    normalized = "normalized" if encoder.normalize else "not normalized"
    return [("Task", f"Embed, in {size:,} dimensions, with {modes} pooling, {normalized}")]


def _plan_rows(plan: Plan, objective: Objective | None) -> list[tuple[str, str]]:
    engine, host, quantization = plan.engine, plan.host, plan.engine.quantization
    formats: list[str] = [quantization.format if quantization and quantization.format else engine.dtype]
    formats += [f"{quantization.kv_cache} KV cache"] if quantization and quantization.kv_cache else []
    limits = f"up to {engine.max_seq_len:,} tokens a request and {requests(plan.concurrency)} at once"
    if engine.task != "Generate":
        limits = (
            f"up to {engine.max_seq_len:,} tokens an input, in batches of up to {engine.max_batch_size:,}"
        )
    formats += [f"{engine.speculative.method} decoding"] if engine.speculative else []
    formats += [f"adapters up to rank {engine.lora.max_rank}"] if engine.lora else []
    rows = [
        *([("Backend", plan.backend_reason)] if plan.backend_reason else []),
        *([("Caveat", plan.caveat)] if plan.caveat else []),
        ("Engine", ", ".join([*formats, limits])),
        *_memory_rows(plan.memory, "GPU" if plan.gpu else "pod"),
    ]
    rows += estimate_rows(plan, objective)
    if host.frontend_workers > 1:
        rows.append(("Frontend", f"{host.frontend_workers} workers and {host.frontend_millicores}m of CPU"))
    if plan.calibration:
        ram = gib(host.quantize_memory_mib or 0)
        rows.append(("Quantize", f"on {describe(plan.calibration)}, with {ram} GiB of RAM"))
    needs = f"{gib(host.build_memory_mib)} GiB of RAM, {gib(host.scratch_mib)} GiB of scratch disk"
    needs = needs if host.build_memory_mib else "none"
    return [*rows, ("Build", f"{needs}, {gib(host.store_mib)} GiB in the store")]


def _memory_rows(memory: MemoryPlan, unit: str) -> list[tuple[str, str]]:
    free = memory.available_mib - memory.weights_mib - memory.runtime_mib - memory.kv_cache_mib
    parts = (
        ("weights", memory.weights_mib, "█", "blue"),
        ("runtime", memory.runtime_mib, "▓", "yellow"),
        ("KV cache", memory.kv_cache_mib, "▒", "green"),
        ("free", free, "░", "white"),
    )
    bar, filled, drawn = "", 0, 0
    for _, mib, mark, colour in parts:
        filled += mib
        width = round(BAR_WIDTH * filled / memory.available_mib) - drawn
        bar, drawn = bar + click.style(mark * width, fg=colour), drawn + width
    legend = "  ".join(
        f"{click.style(mark, fg=colour)} {name} {gib(mib)}" for name, mib, mark, colour in parts
    )
    return [("Memory", f"{bar}  {gib(memory.available_mib)} GiB per {unit}"), ("", legend)]
