"""Which settings the gateway applies: those of the spec if it can use them, and else the last good ones."""

from collections.abc import Iterator

from pydantic import ValidationError

from llm_operator.api.errors import explain
from llm_operator.api.gateway import GatewayStatus
from llm_operator.api.patterns import NAMESPACE_LIMIT, PATTERN_LIMIT, size_of, syntax_error
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.snapshot import lookup

# No reconcile is triggered when another deployment's filter shrinks.
RECHECK_SECONDS = 30
_SHRINK = r"A repetition counts in full, and \pL about 1,200 each time: write \pL+ for \pL{1,100}."


def without_gateway(stored: Object) -> Object:
    """`configure` parses spec.gateway separately, so that nothing in it stops or slows the rest of a reconcile."""
    return stored | {"spec": {name: value for name, value in stored["spec"].items() if name != "gateway"}}


def configure(ctx: Context) -> State | None:
    """Records the settings in effect. Returns the problem, if the spec's cannot be used."""
    stored = ctx.snapshot.objects["LLMDeployment"][ctx.deployment.metadata.name]
    given, before = stored["spec"].get("gateway", {}), ctx.status.gateway
    try:
        wanted = GatewayStatus.from_json(given)
    except ValidationError as error:
        causes = "; ".join(explain(error, GatewayStatus))
        return _refuse(ctx, State("stalled", "GatewayUnreadable", f"spec.gateway: {causes}."), before)
    if before is None and ctx.status.offer:
        # An earlier release recorded nothing, and its gateway applied the spec.
        before = wanted
    if wanted.filter and ctx.deployment.spec.suspend:
        # It takes no requests, so the filter is looked at when it resumes.
        ctx.record(gateway=before or GatewayStatus(blocked=True))
        return None
    has_gateway = ctx.snapshot.platform.has_gateway
    if has_gateway and (problem := _problem_with(wanted, ctx)):
        return _refuse(ctx, problem, before and before.replace(cache=wanted.cache))
    ctx.record(gateway=wanted)
    if given:
        ctx.conditions["GatewayConfigured"] = (
            State("done", "Configured", "The gateway applies spec.gateway.")
            if has_gateway
            else State("waiting", "NoGateway", "spec.gateway has no effect: the chart runs no gateway.")
        )
    return None


def _refuse(ctx: Context, problem: State, before: GatewayStatus | None) -> State:
    """A model that never had valid settings stays blocked: its owner did not want it served unfiltered."""
    kept = before or GatewayStatus(blocked=True)
    if kept.blocked:
        outcome = "Until then the gateway refuses this model's requests."
    elif kept.filter and kept.filter.moderation and not ctx.snapshot.platform.has_moderation:
        outcome = "Until then its requests fail, as the filter in status.gateway needs that endpoint too."
    elif kept.filter:
        outcome = "Until then the filter in status.gateway stays."
    else:
        outcome = "Until then the model is served as before, without a filter."
    ctx.record(gateway=kept)
    ctx.conditions["GatewayConfigured"] = state = State(
        "stalled", problem.reason, f"{problem.message} {outcome}"
    )
    return state


def _problem_with(wanted: GatewayStatus, ctx: Context) -> State | None:
    """Stops at the first pattern past the namespace's limit, which also bounds the time that this takes."""
    if not wanted.filter:
        return None
    if wanted.filter.moderation and not ctx.snapshot.platform.has_moderation:
        advice = "Ask the platform team to set the chart's gateway.moderation.url, or remove the field."
        return State("stalled", "NoModeration", f"spec.gateway.filter.moderation has no endpoint. {advice}")
    sizes: dict[str, int] = {}
    for index, pattern in enumerate(wanted.filter.deny_patterns):
        field, sizes[pattern] = f"spec.gateway.filter.denyPatterns[{index}]", size_of(pattern)
        if sizes[pattern] > PATTERN_LIMIT:
            cause = f"{field} has a compiled size of {sizes[pattern]:,}, and the limit is {PATTERN_LIMIT:,}."
            return State("stalled", "FilterTooLarge", f"{cause} {_SHRINK}")
        if sum(sizes.values()) > NAMESPACE_LIMIT:
            cause = f"With {field}, the filter's compiled size is over a namespace's limit of {NAMESPACE_LIMIT:,}."
            return State("stalled", "FilterTooLarge", f"{cause} {_SHRINK}")
        if error := syntax_error(pattern):
            return State("stalled", "FilterInvalid", f"{field} is not valid RE2: {error}. Correct it.")
    own = total = sum(sizes.values())
    for pattern in _patterns_of_the_others(ctx) if sizes else ():
        if pattern not in sizes:
            total += sizes.setdefault(pattern, size_of(pattern))
        if total > NAMESPACE_LIMIT:
            ctx.decision.recheck_in(RECHECK_SECONDS)
            cause = (
                f"spec.gateway.filter.denyPatterns have a compiled size of {own:,}, which with the namespace's other"
                f" filters is over its limit of {NAMESPACE_LIMIT:,}. Shrink them, or suspend a deployment."
            )
            return State("stalled", "FilterTooLarge", f"{cause} {_SHRINK}")
    return None


def _patterns_of_the_others(ctx: Context) -> Iterator[str]:
    for other in ctx.snapshot.all("LLMDeployment"):
        if other["metadata"]["uid"] != ctx.deployment.metadata.uid and not other["spec"].get("suspend"):
            patterns = lookup(other, "status", "gateway", "filter", "denyPatterns")
            yield from patterns if isinstance(patterns, list) else ()
