"""The store's PVC: creates it, and picks the node if it is ReadWriteOnce."""

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.controller.decisions import pod_status, pvc_users
from llm_operator.controller.decisions.deployment.context import Context
from llm_operator.controller.decisions.snapshot import lookup
from llm_operator.hardware.nodes import Node
from llm_operator.manifests.store_pvc import store_claim

_PROVISIONED_ON = "volume.kubernetes.io/selected-node"
_ZONE = "topology.kubernetes.io/zone"


def pvc_name(ctx: Context) -> str | None:
    """None for a store in a bucket."""
    return Location.parse(ctx.snapshot.platform.store_for(ctx.deployment.spec.store).uri).claim


def access_modes(ctx: Context) -> list[str]:
    pvc = ctx.snapshot.get("PersistentVolumeClaim", pvc_name(ctx))
    return list(pvc["spec"]["accessModes"]) if pvc else ["ReadWriteMany"]


def node_of_users(ctx: Context) -> str | None:
    """A PVC's only user may move to another node, unless it is already serving."""
    movable = None if ctx.status.revision else ctx.deployment.metadata.name
    return pvc_users.node_of_users(pvc_name(ctx), ctx.snapshot, but=movable)


def is_on_store_pvc(ctx: Context, *uris: str | None) -> bool:
    return any(Location.parse(uri or "")[:2] == ("pvc", pvc_name(ctx)) for uri in uris)


def node_choices(ctx: Context) -> list[list[Node]]:
    """The sets of nodes to plan on with a ReadWriteOnce PVC, in the order to try."""
    nodes, pvc = ctx.snapshot.nodes, ctx.snapshot.get("PersistentVolumeClaim", pvc_name(ctx))
    if pinned := node_of_users(ctx):
        return [[nodes[pinned]]]
    first = nodes.get(str(pvc and lookup(pvc, "metadata", "annotations", _PROVISIONED_ON)))
    if first is None:
        return [list(nodes.values())]
    # A local volume stays on the node that it was made for; a cloud's disk goes anywhere in its zone.
    zone = first.labels.get(_ZONE)
    return [[first], *([[node for node in nodes.values() if node.labels.get(_ZONE) == zone]] if zone else [])]


def ensure_pvc(ctx: Context) -> None:
    assert ctx.status.plan
    pvc = ctx.snapshot.get("PersistentVolumeClaim", pvc_name(ctx))
    if (name := pvc_name(ctx)) and ctx.snapshot.is_being_deleted("PersistentVolumeClaim", name):
        # Running pods keep serving from it, so nothing else would show the problem.
        ctx.conditions["StoreAvailable"] = pod_status.absent_pvc(name, ctx.snapshot)
    elif pvc and _is_abandoned(pvc, ctx):
        ctx.decision.deletions.append(pvc)
    elif pvc_name(ctx):
        ctx.decision.objects.append(store_claim(ctx.deployment, ctx.status.plan, ctx.snapshot.platform))


def _is_abandoned(pvc: Object, ctx: Context) -> bool:
    """Ours, never bound, and of a storage class that no deployment wants now. A PVC's class is immutable."""
    ours = lookup(pvc, "metadata", "labels", labels.MANAGED_BY) == labels.MANAGER
    if not ours or pvc["spec"].get("volumeName"):
        return False
    stores = map(ctx.snapshot.platform.store_for, pvc_users.stores(ctx.snapshot))
    wanted = {
        store.storage_class_name or "" for store in stores if Location.parse(store.uri).claim == pvc_name(ctx)
    }
    return lookup(pvc, "metadata", "annotations", labels.STORAGE_CLASS) not in wanted
