"""Formats a plan's latency and throughput estimate."""

from llm_operator.api.deployment import Objective
from llm_operator.api.plan import Plan
from llm_operator.planning.performance.estimates import load_of


def requests(count: int) -> str:
    return "1 request" if count == 1 else f"{count:,} requests"


def estimate_rows(plan: Plan, objective: Objective | None) -> list[tuple[str, str]]:
    if not (estimate := plan.estimate):
        return [("Estimate", plan.no_estimate)] if plan.no_estimate else []
    load = load_of(plan, objective)
    lengths = f"{load.input_tokens:,} tokens in and {load.output_tokens:,} out"
    first = f"first token {estimate.ttft_ms:,g} ms"
    clients = f"for {requests(load.concurrency)} of {lengths}"
    # A plan from an earlier release lacks the figure.
    if load.concurrency > 1 and estimate.loaded_ttft_ms:
        first += f" alone and {estimate.loaded_ttft_ms:,g} ms under load"
        clients += ", sent together and each followed at once by the next"
    rest = f"then {estimate.tpot_ms:,g} ms a token, {estimate.tokens_per_second:,.0f} tokens/s in all"
    rows = [("Estimate", f"{first}, {rest}"), ("", clients)]
    if speculative := plan.engine.speculative:
        best = f"accepted ones make decoding up to {speculative.tokens + 1} times as fast"
        rows.append(("", f"if no draft token is accepted; {best}"))
    return rows
