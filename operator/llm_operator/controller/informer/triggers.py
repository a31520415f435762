"""Maps a changed object to the resources that must be reconciled."""

from collections.abc import Iterator
from typing import Literal

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.engine.full_store import MAKING_ROOM
from llm_operator.controller.decisions.engine.users import engine_of_server, engines_of
from llm_operator.controller.decisions.pod_status import CLAIM_REFUSED, condition_of
from llm_operator.controller.decisions.snapshot import is_terminating, lookup
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.kinds import Reference
from llm_operator.portable.store import FULL

_Mark = Literal["needs space", "sweeps", "unused", "no fetch", "no plan"]


def _is_true(resource: Object, kind: str) -> bool:
    return condition_of(resource, kind).get("status") == "True"


def affected_by_nodes(cache: Cache) -> Iterator[Reference]:
    """Adding or removing a node does not affect an existing plan, unless the plan is pinned to a node."""
    for deployment in cache.all("LLMDeployment"):
        if not _is_true(deployment, "Planned") or lookup(deployment, "status", "plan", "node"):
            yield Reference.to(deployment)


def affected_by(item: Object, cache: Cache) -> Iterator[Reference]:
    yield from _batches(item, cache)
    if item["kind"] != "LLMBatchJob":
        yield from _deployments_and_engines(item, cache)
        yield from _store_users(item, cache)
    elif isinstance(name := lookup(item, "spec", "deployment"), str):
        # A batch job keeps its deployment from scaling to zero.
        yield Reference("LLMDeployment", item["metadata"]["namespace"], name)


def _batches(item: Object, cache: Cache) -> Iterator[Reference]:
    kind, namespace, name = reference = Reference.to(item)
    if kind == "LLMBatchJob":
        yield reference
    elif owner := item["metadata"].get("labels", {}).get(labels.BATCH):
        yield Reference("LLMBatchJob", namespace, owner)
    elif kind in ("LLMDeployment", "PersistentVolumeClaim", "Event"):
        for batch in cache.namespace(namespace).get("LLMBatchJob", {}).values():
            is_related = kind != "LLMDeployment" or lookup(batch, "spec", "deployment") == name
            # A finished batch's Job may still mount a PVC that is being deleted.
            holds = kind == "PersistentVolumeClaim" and is_terminating(item)
            if is_related and (holds or not _is_true(batch, "Ready")):
                yield Reference.to(batch)


def _store_users(item: Object, cache: Cache) -> Iterator[Reference]:
    """Resources that need space in the store, could be evicted from it, or sweep its orphaned files."""
    if item["kind"] not in ("LLMDeployment", "LLMEngine", "ControllerRevision") and not (
        item["kind"] == "Pod" and is_terminating(item)
    ):
        return
    namespace = item["metadata"]["namespace"]
    engines = Reference("LLMEngine", namespace)
    yield from _marked(engines, "needs space", cache)
    yield from _marked(engines, "sweeps", cache)
    if item["kind"] == "LLMEngine":
        if lookup(item, "status", "sweep"):
            yield from map(Reference.to, cache.namespace(namespace).get("LLMEngine", {}).values())
        elif _needs_space(item):
            yield from _marked(engines, "unused", cache)
        yield from _marked(Reference("LLMDeployment", namespace), "needs space", cache)


def _marks(resource: Object) -> list[_Mark]:
    """The states in which a deployment or an engine depends on the namespace's other resources."""
    status = resource.get("status", {})
    states: dict[_Mark, object] = {
        "needs space": _needs_space(resource),
        "sweeps": status.get("sweep"),
        "unused": status.get("unusedSince"),
        "no fetch": not status.get("fetch"),
        "no plan": not status.get("plan"),
    }
    return [mark for mark, holds in states.items() if holds]


def _marked(collection: Reference, mark: _Mark, cache: Cache) -> Iterator[Reference]:
    return map(Reference.to, cache.find(collection, _marks, mark))


def _needs_space(resource: Object) -> bool:
    reasons = (condition_of(resource, kind).get("reason") for kind in ("Ready", "AdaptersAvailable"))
    return any(reason in (FULL, MAKING_ROOM) for reason in reasons)


def _refused_a_claim(event: Object, cache: Cache) -> Iterator[Reference]:
    """A deployment that is ready tells of it too, and neither its pod nor its workload changes."""
    if event.get("reason") == CLAIM_REFUSED:
        namespace = event["metadata"]["namespace"]
        pod = cache.get(Reference("Pod", namespace, event["involvedObject"].get("name", ""))) or {}
        if isinstance(name := lookup(pod, "metadata", "labels", labels.DEPLOYMENT), str):
            yield Reference("LLMDeployment", namespace, name)


def _deployments_and_engines(item: Object, cache: Cache) -> Iterator[Reference]:
    reference, item_labels = Reference.to(item), item["metadata"].get("labels", {})
    namespace = cache.namespace(reference.namespace)
    deployments, engines = (namespace.get(kind, {}).values() for kind in ("LLMDeployment", "LLMEngine"))
    all_deployments, all_engines = (
        Reference(kind, reference.namespace) for kind in ("LLMDeployment", "LLMEngine")
    )
    names = {item_labels.get(labels.ENGINE), engine_of_server(item)}
    match reference.kind:
        case "LLMDeployment":
            yield reference
            names = {*engines_of(item)}
            # Its retention time may have changed.
            yield from _marked(all_engines, "unused", cache)
        case "LLMEngine":
            names = {reference.name}
            # Engines that wait for this one's fetch Job, and deployments that it may have been restored for.
            yield from _marked(all_engines, "no fetch", cache)
            yield from _marked(all_deployments, "no plan", cache)
        case "PersistentVolumeClaim":
            yield from map(Reference.to, (*deployments, *engines))
        case "ResourceQuota":
            yield from (Reference.to(other) for other in deployments if not _is_true(other, "Planned"))
        case "Event":
            yield from (
                Reference.to(other) for other in (*deployments, *engines) if not _is_true(other, "Ready")
            )
            yield from _refused_a_claim(item, cache)
        case _ if owner := item_labels.get(labels.DEPLOYMENT):
            yield Reference("LLMDeployment", reference.namespace, owner)
        case "NetworkPolicy":
            yield from map(Reference.to, (*deployments, *engines))
        case "Job" if labels.WEIGHTS in item_labels:
            yield from _marked(all_engines, "no fetch", cache)
    yield from (Reference("LLMEngine", reference.namespace, name) for name in filter(None, names))
    if reference.kind == "LLMEngine" or labels.DEPLOYMENT not in item_labels:
        for name in names:
            yield from map(Reference.to, cache.find(all_deployments, engines_of, name))
