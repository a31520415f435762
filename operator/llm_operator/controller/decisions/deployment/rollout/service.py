"""Where the public Service leads now, as far as the cluster has confirmed it."""

from llm_operator.api import labels
from llm_operator.controller.decisions.deployment.context import Pass
from llm_operator.controller.decisions.snapshot import lookup


def routed_revision(this: Pass) -> str | None:
    """During a canary, the revision that was in service before."""
    service = this.own("Service", this.deployment.metadata.name) or {}
    path = ("metadata", "annotations") if is_open(this) else ("spec", "selector")
    name = lookup(service, *path, labels.REVISION)
    return name if isinstance(name, str) else None


def is_open(this: Pass) -> bool:
    """It leads to the pods of every revision."""
    service = this.own("Service", this.deployment.metadata.name)
    return service is not None and not lookup(service, "spec", "selector", labels.REVISION)
