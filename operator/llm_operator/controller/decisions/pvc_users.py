"""Which deployments and Jobs use a PVC, and on which node."""

from llm_operator.api.schema import Object
from llm_operator.api.sources import Location, Store
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.snapshot import Snapshot, lookup


def store_of(deployment: Object) -> Store:
    return Store.from_json(deployment["spec"].get("store", {}))


def stores(snapshot: Snapshot) -> list[Store]:
    """The distinct `spec.store` values of the namespace's deployments."""
    distinct = {str(each["spec"].get("store")): each for each in snapshot.all("LLMDeployment")}
    return [store_of(each) for each in distinct.values()]


def jobs_blocking_pvc_deletion(owner: str | None, snapshot: Snapshot) -> list[Object]:
    """The owner's idle Jobs that block a PVC's deletion: even a finished pod holds its PVCs."""
    kind = "PersistentVolumeClaim"
    departing = {name for name in snapshot.objects.get(kind, {}) if snapshot.is_being_deleted(kind, name)}

    def is_blocking(job: Object) -> bool:
        pods = [pod for pod in snapshot.owned("Pod", job["metadata"]["uid"]) if pod_status.is_scheduled(pod)]
        return any(departing.intersection(pod_status.pvcs_of(pod)) for pod in pods) and not any(
            map(_is_running, pods)
        )

    return [*filter(is_blocking, snapshot.owned("Job", owner))] if departing else []


def _is_running(pod: Object) -> bool:
    """A pod that has not started never will, as the kubelet mounts no PVC that is being deleted."""
    phase = pod["status"].get("phase")
    started = any(container.get("containerID") for container in pod_status.container_statuses(pod))
    return phase == "Running" or (phase == "Pending" and started)


def can_stay_on(name: str, pvc: str | None, snapshot: Snapshot) -> bool:
    """A cordoned node is given up once no pod on it uses the PVC."""
    node = snapshot.nodes.get(name)
    return node is not None and (
        not node.cordoned
        or any(
            pod["spec"].get("nodeName") == name
            and pod["status"].get("phase") not in ("Succeeded", "Failed")
            and pvc in pod_status.pvcs_of(pod)
            for pod in snapshot.all("Pod")
        )
    )


def node_of_users(pvc: str | None, snapshot: Snapshot, but: str | None = None) -> str | None:
    """The node of a ReadWriteOnce PVC's users. `but` names a deployment to leave out."""
    nodes = (
        node
        for other in snapshot.all("LLMDeployment")
        if (node := lookup(other, "status", "plan", "node"))
        and Location.parse(snapshot.platform.store_for(store_of(other)).uri).claim == pvc
        and other["metadata"]["name"] != but
    )
    return next((node for node in nodes if isinstance(node, str) and can_stay_on(node, pvc, snapshot)), None)
