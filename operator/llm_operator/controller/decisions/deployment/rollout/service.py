"""Which revision the public Service selects now, as far as the cluster has confirmed it."""

from llm_operator.api import labels
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.snapshot import lookup


def routed_revision(ctx: Context) -> str | None:
    """During a canary, the revision that was in service before."""
    service = ctx.own("Service", ctx.deployment.metadata.name) or {}
    path = ("metadata", "annotations") if selects_all_revisions(ctx) else ("spec", "selector")
    name = lookup(service, *path, labels.REVISION)
    return name if isinstance(name, str) else None


def selects_all_revisions(ctx: Context) -> bool:
    """True during a canary."""
    service = ctx.own("Service", ctx.deployment.metadata.name)
    return service is not None and not lookup(service, "spec", "selector", labels.REVISION)
