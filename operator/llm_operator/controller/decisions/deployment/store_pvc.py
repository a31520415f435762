"""The store's claim: making it, and living with one that only one node can mount."""

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.controller.decisions import pod_status, pvc_users
from llm_operator.controller.decisions.deployment.context import Pass
from llm_operator.controller.decisions.snapshot import lookup
from llm_operator.hardware.nodes import Node
from llm_operator.manifests.store_pvc import store_claim

_PROVISIONED_ON = "volume.kubernetes.io/selected-node"
_ZONE = "topology.kubernetes.io/zone"


def claim_name(this: Pass) -> str | None:
    """None for a store in a bucket."""
    return Location.parse(this.snapshot.platform.store_for(this.deployment.spec.store).uri).claim


def access_modes(this: Pass) -> list[str]:
    claim = this.snapshot.get("PersistentVolumeClaim", claim_name(this))
    return list(claim["spec"]["accessModes"]) if claim else ["ReadWriteMany"]


def node_of_users(this: Pass) -> str | None:
    """A deployment alone on the claim may move, unless it is serving from where it is."""
    movable = None if this.status.revision else this.deployment.metadata.name
    return pvc_users.node_of_users(claim_name(this), this.snapshot, but=movable)


def is_on_the_claim(this: Pass, *uris: str | None) -> bool:
    return any(Location.parse(uri or "")[:2] == ("pvc", claim_name(this)) for uri in uris)


def node_choices(this: Pass) -> list[list[Node]]:
    """The sets of nodes to plan a ReadWriteOnce claim's user on, in the order to try."""
    nodes, claim = this.snapshot.nodes, this.snapshot.get("PersistentVolumeClaim", claim_name(this))
    if pinned := node_of_users(this):
        return [[nodes[pinned]]]
    first = nodes.get(str(claim and lookup(claim, "metadata", "annotations", _PROVISIONED_ON)))
    if first is None:
        return [list(nodes.values())]
    # A local volume stays on the node that it was made for; a cloud's disk goes anywhere in its zone.
    zone = first.labels.get(_ZONE)
    return [[first], *([[node for node in nodes.values() if node.labels.get(_ZONE) == zone]] if zone else [])]


def ensure_claim(this: Pass) -> None:
    assert this.status.plan
    claim = this.snapshot.get("PersistentVolumeClaim", claim_name(this))
    if (name := claim_name(this)) and this.snapshot.is_being_deleted("PersistentVolumeClaim", name):
        # Pods that serve from it go on, so nothing else would tell.
        this.conditions["StoreAvailable"] = pod_status.absent_claim(name, this.snapshot)
    elif claim and _is_abandoned(claim, this):
        this.decision.deletions.append(claim)
    elif claim_name(this):
        this.decision.objects.append(store_claim(this.deployment, this.status.plan, this.snapshot.platform))


def _is_abandoned(claim: Object, this: Pass) -> bool:
    """Ours, never bound, and of a class that every user has turned from. A claim's class cannot be edited."""
    ours = lookup(claim, "metadata", "labels", labels.MANAGED_BY) == labels.MANAGER
    if not ours or claim["spec"].get("volumeName"):
        return False
    stores = map(this.snapshot.platform.store_for, pvc_users.stores(this.snapshot))
    wanted = {
        store.storage_class_name or ""
        for store in stores
        if Location.parse(store.uri).claim == claim_name(this)
    }
    return lookup(claim, "metadata", "annotations", labels.STORAGE_CLASS) not in wanted
