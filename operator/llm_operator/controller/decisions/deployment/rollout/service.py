"""Where the public Service leads now, as far as the cluster has confirmed it."""

from llm_operator.api import labels
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.snapshot import lookup


def routed_revision(ctx: Context) -> str | None:
    """During a canary, the revision that was in service before."""
    service = ctx.own("Service", ctx.deployment.metadata.name) or {}
    path = ("metadata", "annotations") if is_open(ctx) else ("spec", "selector")
    name = lookup(service, *path, labels.REVISION)
    return name if isinstance(name, str) else None


def is_open(ctx: Context) -> bool:
    """It leads to the pods of every revision."""
    service = ctx.own("Service", ctx.deployment.metadata.name)
    return service is not None and not lookup(service, "spec", "selector", labels.REVISION)
