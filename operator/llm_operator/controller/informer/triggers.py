"""Which resources a change to an object concerns."""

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


def concerned_by_nodes(cache: Cache) -> Iterator[Reference]:
    """A plan that stands is not touched by a node's coming or going, unless it names a node."""
    for deployment in cache.all("LLMDeployment"):
        if not _is_true(deployment, "Planned") or lookup(deployment, "status", "plan", "node"):
            yield Reference.to(deployment)


def concerned_by(item: Object, cache: Cache) -> Iterator[Reference]:
    yield from _batches(item, cache)
    if item["kind"] != "LLMBatchJob":
        yield from _deployments_and_engines(item, cache)
        yield from _sharers_of_the_store(item, cache)
    elif isinstance(name := lookup(item, "spec", "deployment"), str):
        # A batch keeps it from going idle.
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
            # A finished batch's Job may hold a claim that is being deleted.
            holds = kind == "PersistentVolumeClaim" and is_terminating(item)
            if is_related and (holds or not _is_true(batch, "Ready")):
                yield Reference.to(batch)


def _sharers_of_the_store(item: Object, cache: Cache) -> Iterator[Reference]:
    """Those that lack room, could give it, or look for orphaned files."""
    if item["kind"] not in ("LLMDeployment", "LLMEngine", "ControllerRevision") and not (
        item["kind"] == "Pod" and is_terminating(item)
    ):
        return
    namespace = cache.namespace(item["metadata"]["namespace"])
    is_engine = item["kind"] == "LLMEngine"
    for engine in namespace.get("LLMEngine", {}).values():
        takes_over = is_engine and lookup(item, "status", "sweep")
        could_give = is_engine and _lacks_room(item) and lookup(engine, "status", "unusedSince")
        if takes_over or could_give or _lacks_room(engine) or lookup(engine, "status", "sweep"):
            yield Reference.to(engine)
    if is_engine:
        yield from map(Reference.to, filter(_lacks_room, namespace.get("LLMDeployment", {}).values()))


def _lacks_room(resource: Object) -> bool:
    return condition_of(resource, "Ready").get("reason") in (FULL, MAKING_ROOM)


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
            # Those that wait for this one's fetch Job, and those that it may have been restored for.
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
