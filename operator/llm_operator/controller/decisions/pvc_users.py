"""Who uses a claim, and on which node."""

from llm_operator.api.schema import Object
from llm_operator.api.sources import Location, Store
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.snapshot import Snapshot, lookup


def store_of(deployment: Object) -> Store:
    return Store.from_json(deployment["spec"].get("store", {}))


def stores(snapshot: Snapshot) -> list[Store]:
    """What the namespace's deployments ask for. Most ask for the same, which is read once."""
    by_wish = {str(each["spec"].get("store")): each for each in snapshot.all("LLMDeployment")}
    return [store_of(each) for each in by_wish.values()]


def jobs_in_the_way(owner: str | None, snapshot: Snapshot) -> list[Object]:
    """The owner's Jobs that do no work, and keep a claim from being deleted: an ended pod holds it too."""
    kind = "PersistentVolumeClaim"
    leaving = {name for name in snapshot.objects.get(kind, {}) if snapshot.is_being_deleted(kind, name)}

    def is_in_the_way(job: Object) -> bool:
        pods = [pod for pod in snapshot.owned("Pod", job["metadata"]["uid"]) if pod_status.is_scheduled(pod)]
        return any(leaving.intersection(pod_status.claims_of(pod)) for pod in pods) and not any(
            map(_is_at_work, pods)
        )

    return [*filter(is_in_the_way, snapshot.owned("Job", owner))] if leaving else []


def _is_at_work(pod: Object) -> bool:
    """A pod that has not started never will, as the kubelet mounts no claim that is being deleted."""
    phase = pod["status"].get("phase")
    started = any(container.get("containerID") for container in pod_status.container_statuses(pod))
    return phase == "Running" or (phase == "Pending" and started)


def can_stay_on(name: str, claim: str | None, snapshot: Snapshot) -> bool:
    """A cordoned node is left once it has been drained of the claim's users."""
    node = snapshot.nodes.get(name)
    return node is not None and (
        not node.cordoned
        or any(
            pod["spec"].get("nodeName") == name
            and pod["status"].get("phase") not in ("Succeeded", "Failed")
            and claim in pod_status.claims_of(pod)
            for pod in snapshot.all("Pod")
        )
    )


def node_of_users(claim: str | None, snapshot: Snapshot, but: str | None = None) -> str | None:
    """The node that the users of a ReadWriteOnce claim are on. `but` names a deployment to leave out."""
    nodes = (
        node
        for other in snapshot.all("LLMDeployment")
        if (node := lookup(other, "status", "plan", "node"))
        and Location.parse(snapshot.platform.store_for(store_of(other)).uri).claim == claim
        and other["metadata"]["name"] != but
    )
    return next(
        (node for node in nodes if isinstance(node, str) and can_stay_on(node, claim, snapshot)), None
    )
