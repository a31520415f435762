"""The store's claim: making it, and living with one that only one node can mount."""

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


def claim_name(ctx: Context) -> str | None:
    """None for a store in a bucket."""
    return Location.parse(ctx.snapshot.platform.store_for(ctx.deployment.spec.store).uri).claim


def access_modes(ctx: Context) -> list[str]:
    claim = ctx.snapshot.get("PersistentVolumeClaim", claim_name(ctx))
    return list(claim["spec"]["accessModes"]) if claim else ["ReadWriteMany"]


def node_of_users(ctx: Context) -> str | None:
    """A deployment alone on the claim may move, unless it is serving from where it is."""
    movable = None if ctx.status.revision else ctx.deployment.metadata.name
    return pvc_users.node_of_users(claim_name(ctx), ctx.snapshot, but=movable)


def is_on_the_claim(ctx: Context, *uris: str | None) -> bool:
    return any(Location.parse(uri or "")[:2] == ("pvc", claim_name(ctx)) for uri in uris)


def node_choices(ctx: Context) -> list[list[Node]]:
    """The sets of nodes to plan a ReadWriteOnce claim's user on, in the order to try."""
    nodes, claim = ctx.snapshot.nodes, ctx.snapshot.get("PersistentVolumeClaim", claim_name(ctx))
    if pinned := node_of_users(ctx):
        return [[nodes[pinned]]]
    first = nodes.get(str(claim and lookup(claim, "metadata", "annotations", _PROVISIONED_ON)))
    if first is None:
        return [list(nodes.values())]
    # A local volume stays on the node that it was made for; a cloud's disk goes anywhere in its zone.
    zone = first.labels.get(_ZONE)
    return [[first], *([[node for node in nodes.values() if node.labels.get(_ZONE) == zone]] if zone else [])]


def ensure_claim(ctx: Context) -> None:
    assert ctx.status.plan
    claim = ctx.snapshot.get("PersistentVolumeClaim", claim_name(ctx))
    if (name := claim_name(ctx)) and ctx.snapshot.is_being_deleted("PersistentVolumeClaim", name):
        # Pods that serve from it go on, so nothing else would tell.
        ctx.conditions["StoreAvailable"] = pod_status.absent_claim(name, ctx.snapshot)
    elif claim and _is_abandoned(claim, ctx):
        ctx.decision.deletions.append(claim)
    elif claim_name(ctx):
        ctx.decision.objects.append(store_claim(ctx.deployment, ctx.status.plan, ctx.snapshot.platform))


def _is_abandoned(claim: Object, ctx: Context) -> bool:
    """Ours, never bound, and of a class that every user has turned from. A claim's class cannot be edited."""
    ours = lookup(claim, "metadata", "labels", labels.MANAGED_BY) == labels.MANAGER
    if not ours or claim["spec"].get("volumeName"):
        return False
    stores = map(ctx.snapshot.platform.store_for, pvc_users.stores(ctx.snapshot))
    wanted = {
        store.storage_class_name or ""
        for store in stores
        if Location.parse(store.uri).claim == claim_name(ctx)
    }
    return lookup(claim, "metadata", "annotations", labels.STORAGE_CLASS) not in wanted
