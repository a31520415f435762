"""Maps a changed object to the resources that must be reconciled."""

from collections.abc import Iterable, Iterator

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.engine.full_store import MAKING_ROOM
from llm_operator.controller.decisions.engine.users import engine_of_server, engines_of
from llm_operator.controller.decisions.pod_status import condition_of
from llm_operator.controller.decisions.snapshot import is_terminating, lookup
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.kinds import Reference
from llm_operator.portable.store import FULL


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
    namespace = cache.namespace(item["metadata"]["namespace"])
    is_engine = item["kind"] == "LLMEngine"
    for engine in namespace.get("LLMEngine", {}).values():
        takes_over = is_engine and lookup(item, "status", "sweep")
        is_evictable = is_engine and _needs_space(item) and lookup(engine, "status", "unusedSince")
        if takes_over or is_evictable or _needs_space(engine) or lookup(engine, "status", "sweep"):
            yield Reference.to(engine)
    if is_engine:
        yield from map(Reference.to, filter(_needs_space, namespace.get("LLMDeployment", {}).values()))


def _needs_space(resource: Object) -> bool:
    reasons = (condition_of(resource, kind).get("reason") for kind in ("Ready", "AdaptersAvailable"))
    return any(reason in (FULL, MAKING_ROOM) for reason in reasons)


def _deployments_and_engines(item: Object, cache: Cache) -> Iterator[Reference]:
    reference, item_labels = Reference.to(item), item["metadata"].get("labels", {})
    namespace = cache.namespace(reference.namespace)
    deployments, engines = (namespace.get(kind, {}).values() for kind in ("LLMDeployment", "LLMEngine"))

    def lacking(resources: Iterable[Object], field: str) -> Iterator[Reference]:
        return (Reference.to(other) for other in resources if not lookup(other, "status", field))

    names = {item_labels.get(labels.ENGINE), engine_of_server(item)}
    match reference.kind:
        case "LLMDeployment":
            yield reference
            names = {*engines_of(item)}
            # Its retention time may have changed.
            yield from (Reference.to(other) for other in engines if lookup(other, "status", "unusedSince"))
        case "LLMEngine":
            names = {reference.name}
            # Engines that wait for this one's fetch Job, and deployments that it may have been restored for.
            yield from (*lacking(engines, "fetch"), *lacking(deployments, "plan"))
        case "PersistentVolumeClaim":
            yield from map(Reference.to, (*deployments, *engines))
        case "ResourceQuota":
            yield from (Reference.to(other) for other in deployments if not _is_true(other, "Planned"))
        case "Event":
            yield from (
                Reference.to(other) for other in (*deployments, *engines) if not _is_true(other, "Ready")
            )
        case _ if owner := item_labels.get(labels.DEPLOYMENT):
            yield Reference("LLMDeployment", reference.namespace, owner)
        case "NetworkPolicy":
            yield from map(Reference.to, (*deployments, *engines))
        case _ if labels.WEIGHTS in item_labels:
            yield from lacking(engines, "fetch")
    yield from (Reference("LLMEngine", reference.namespace, name) for name in filter(None, names))
    if reference.kind == "LLMEngine" or labels.DEPLOYMENT not in item_labels:
        yield from (Reference.to(user) for user in deployments if engines_of(user) & names)
