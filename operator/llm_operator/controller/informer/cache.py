"""The watched objects, fed by watches, lists and the responses to our own writes."""

import collections
import time
from collections.abc import Callable, Hashable, Mapping

from llm_operator.api.schema import Object
from llm_operator.controller.decisions.pod_status import EVENT_REASONS
from llm_operator.controller.informer import allocations, node_store
from llm_operator.controller.informer.interning import interned
from llm_operator.hardware.offers import Offer
from llm_operator.kube.drift import has_kubectl_edits
from llm_operator.kube.index import Indexed, Indexer
from llm_operator.kube.kinds import OWN_KINDS, Reference

# Longer than any request or list can be in flight.
TOMBSTONE_SECONDS = 600
_NONE = Indexed()
_IDENTITY = {"namespace", "name", "uid", "resourceVersion"}
_POD_FIELDS = (
    "nodeName",
    "volumes",
    "activeDeadlineSeconds",
    "hostNetwork",
    "resourceClaims",
    "tolerations",
)


def _version(item: Object) -> int:
    return int(item["metadata"]["resourceVersion"])


def _trimmed_container(container: Object) -> Object:
    ports = [{"name": port.get("name")} for port in container.get("ports", [])]
    return {"resources": container.get("resources", {})} | ({"ports": ports} if ports else {})


def _identity(item: Object) -> Object:
    return {
        "kind": item["kind"],
        "metadata": {key: item["metadata"][key] for key in _IDENTITY & item["metadata"].keys()},
    }


def trimmed(item: Object) -> Object:
    """Without the large fields that no decision reads."""
    metadata = dict(item["metadata"])
    if not has_kubectl_edits(item):
        metadata.pop("managedFields", None)
    match item["kind"]:
        case "Pod":
            spec = {name: item["spec"][name] for name in _POD_FIELDS if name in item["spec"]}
            for part in ("initContainers", "containers"):
                spec[part] = [_trimmed_container(each) for each in item["spec"].get(part, [])]
            return item | {"metadata": metadata, "spec": spec}
        case "Job":
            return item | {"metadata": metadata, "spec": {"suspend": item["spec"].get("suspend")}}
        case "Node" | "ResourceSlice":
            return _identity(item)
        case allocations.KIND:
            return _identity(item) | {"gpus": allocations.gpu_names(item)}
    return item | {"metadata": metadata}


def _compact(item: Object, known: Object) -> Object:
    """Reuses the cached parts that did not change, and interns the rest."""
    return {interned(name): interned(part, known.get(name)) for name, part in item.items()}


class Cache:
    def __init__(self, on_change: Callable[[Object], None]) -> None:
        self._on_change = on_change
        self._objects: dict[str, dict[str, Indexed]] = {}  # by namespace, kind and name
        self._tombstones: collections.OrderedDict[str, tuple[int, float]] = collections.OrderedDict()
        self._node_store = node_store.NodeStore()
        self.nodes = self._node_store.nodes
        self._allocations = allocations.Allocations(self._node_store)
        self.has_leader_worker_set = False
        self.metrics_outage: str | None = None
        # Namespaces that answered 403 and have not been listed in full since. They are not reconciled.
        self.closed: set[str] = set()

    def close(self, namespace: str) -> None:
        self.closed.add(namespace)
        for pod in self._objects.pop(namespace, {}).get("Pod", {}).values():
            self._allocations.forget(pod)

    def reopen(self, namespace: str) -> None:
        self.closed.remove(namespace)
        for kind in OWN_KINDS:
            for item in self.namespace(namespace).get(kind, {}).values():
                self._on_change(item)

    def note_leader_worker_set(self, installed: bool) -> None:
        """Like a new node, the LeaderWorkerSet CRD may give a plan to a deployment that has none."""
        if installed != self.has_leader_worker_set:
            self.has_leader_worker_set = installed
            self._on_change({"kind": "Node"})

    def note_metrics_outage(self, explanation: str | None) -> None:
        if explanation != self.metrics_outage:
            self.metrics_outage = explanation
            for autoscaler in self.all("HorizontalPodAutoscaler"):
                self._on_change(autoscaler)

    def namespaces(self) -> Mapping[str, Mapping[str, Mapping[str, Object]]]:
        return self._objects

    def namespace(self, namespace: str) -> Mapping[str, Mapping[str, Object]]:
        return self._objects.get(namespace, {})

    def get(self, reference: Reference) -> Object | None:
        return self.namespace(reference.namespace).get(reference.kind, {}).get(reference.name)

    def all(self, kind: str) -> list[Object]:
        return [item for kinds in self._objects.values() for item in kinds.get(kind, _NONE).values()]

    def find(self, collection: Reference, indexer: Indexer, key: Hashable) -> list[Object]:
        return self._objects.get(collection.namespace, {}).get(collection.kind, _NONE).find(indexer, key)

    def allocated_to(self, pod: Object) -> list[Offer]:
        return self._allocations.of(
            pod, self.namespace(pod["metadata"]["namespace"]).get(allocations.KIND, {})
        )

    def put(self, item: Object) -> None:
        """Ignores a state older than the one known: a watch lags behind our own writes."""
        reference = Reference.to(item)
        known = self.get(reference)
        removed_at, _ = self._tombstones.get(item["metadata"]["uid"], (0, 0))
        if _version(item) <= max(removed_at, _version(known) if known else 0):
            return
        if item["kind"] == "Event" and item.get("reason") not in EVENT_REASONS:
            return
        kinds = self._objects.setdefault(reference.namespace, {})
        kinds.setdefault(reference.kind, Indexed())[reference.name] = _compact(
            trimmed(item), known or self._twin(reference)
        )
        if reference.kind in node_store.KINDS:
            if self._node_store.put(item):  # not for a heartbeat
                self._on_change({"kind": "Node"})
            return
        if reference.kind == allocations.KIND:
            return  # only the GPU meters read it
        if known:
            if known["metadata"]["uid"] != item["metadata"]["uid"]:
                self._allocations.forget(known)
            self._on_change(known)
        self._on_change(item)

    def _twin(self, reference: Reference) -> Object:
        """A revision's record and its Deployment have the same pod template, which is most of either."""
        match reference.kind:
            case "Deployment" if record := self.get(reference._replace(kind="ControllerRevision")):
                return {"spec": record.get("data")}
            case "ControllerRevision" if workload := self.get(reference._replace(kind="Deployment")):
                return {"data": workload.get("spec")}
        return {}

    def remove(self, item: Object) -> None:
        reference, uid, now = Reference.to(item), item["metadata"]["uid"], time.monotonic()
        while self._tombstones and next(iter(self._tombstones.values()))[1] < now - TOMBSTONE_SECONDS:
            self._tombstones.popitem(last=False)
        self._tombstones[uid] = (_version(item), now)
        known = self.get(reference)
        # An object that only left a label selector may have been written back into it since.
        if known and known["metadata"]["uid"] == uid and _version(known) <= _version(item):
            del self._objects[reference.namespace][reference.kind][reference.name]
            self._allocations.forget(known)
            if reference.kind in node_store.KINDS:
                if self._node_store.remove(known):
                    self._on_change({"kind": "Node"})
            elif reference.kind != allocations.KIND:
                self._on_change(known)

    def mark_deleted(self, item: Object) -> None:
        """We deleted it, and the watch has not yet reported that."""
        known = self.get(Reference.to(item))
        if known and known["metadata"]["uid"] == item["metadata"]["uid"]:
            known["metadata"] = {"deletionTimestamp": "pending"} | known["metadata"]

    def prune(self, collection: Reference, listed_uids: set[str], list_version: int) -> None:
        """Drops what was deleted while no watch was running."""
        kind, namespace, _ = collection
        for item in list(self.namespace(namespace).get(kind, {}).values()) if namespace else self.all(kind):
            if item["metadata"]["uid"] not in listed_uids and _version(item) <= list_version:
                self.remove(item)
