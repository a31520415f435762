"""Reads the status of pods and Jobs, and explains why a pod is Pending."""

from collections.abc import Iterable

from llm_operator.api import labels
from llm_operator.api.pods import Toleration
from llm_operator.api.schema import Object
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.kubernetes_messages import (
    is_missing_reference,
    parse_refusal,
    parse_scheduling_failure,
)
from llm_operator.controller.decisions.snapshot import Snapshot
from llm_operator.manifests.pods.claims import claimed_by

CLAIM_REFUSED = "FailedResourceClaimCreation"
# Problems that show only in events, and in no object's status.
EVENT_REASONS = (
    "FailedCreate",
    "FailedMount",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "ProvisioningFailed",
    "FailedPrepareDynamicResources",
    CLAIM_REFUSED,
)
_ORDINARY_WAITS = (None, "ContainerCreating", "PodInitializing", "CrashLoopBackOff")
_IMAGE_WAITS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def container_statuses(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def condition_of(item: Object, kind: str) -> Object:
    return next(
        (entry for entry in item.get("status", {}).get("conditions", []) if entry["type"] == kind), {}
    )


def final_condition(job: Object) -> Object:
    """FailureTarget comes first, and alone if the pod's node is lost."""
    terminations = (condition_of(job, kind) for kind in ("Complete", "FailureTarget", "Failed"))
    return next(filter(None, terminations), {})


def last_termination(container: Object) -> Object:
    ending: Object = (
        container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated") or {}
    )
    return ending


def is_stuck(job: Object, snapshot: Snapshot) -> bool:
    pods = snapshot.owned("Pod", job["metadata"]["uid"])
    return any(pod_wait(pod, snapshot) for pod in pods) if pods else bool(latest_warning(job, snapshot))


def own_state(pod: Object) -> Object:
    """Of the container that is named after the pod's component."""
    name = pod["metadata"]["labels"].get(labels.COMPONENT)
    return next((each.get("state", {}) for each in container_statuses(pod) if each["name"] == name), {})


def is_working(pod: Object) -> bool:
    """For a bucket, a build runs in an init container, so its pod is Pending until the upload starts."""
    phase, state = pod["status"].get("phase"), own_state(pod)
    has_started = "running" in state or state.get("terminated", {}).get("exitCode") == 0
    return phase == "Running" or (phase == "Pending" and has_started)


def is_scheduled(pod: Object) -> bool:
    return bool(pod["spec"].get("nodeName"))


def is_ready(pod: Object) -> bool:
    return condition_of(pod, "Ready").get("status") == "True"


def pvcs_of(pod: Object) -> list[str]:
    volumes = pod["spec"].get("volumes", [])
    named = [
        each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each
    ]
    return named + [f"{pod['metadata']['name']}-{each['name']}" for each in volumes if "ephemeral" in each]


def revision_of(pod: Object) -> str | None:
    own = pod["metadata"]["labels"]
    name: str | None = own.get(labels.REVISION) or own.get(labels.WORKER_OF)
    return name


def latest_message(events: Iterable[Object]) -> str | None:
    latest = max(events, key=lambda event: int(event["metadata"]["resourceVersion"]), default=None)
    return latest.get("message") if latest else None


def latest_warning(item: Object, snapshot: Snapshot) -> str | None:
    return latest_message(each for each in _events(item, snapshot) if each.get("reason") != CLAIM_REFUSED)


def _events(item: Object, snapshot: Snapshot) -> Iterable[Object]:
    uid = item["metadata"]["uid"]
    return (each for each in snapshot.all("Event") if each["involvedObject"].get("uid") == uid)


def has_its_claims(pod: Object) -> bool:
    """Whether Kubernetes has created the pod's ResourceClaims. The scheduler ignores it until then."""
    return len(pod["status"].get("resourceClaimStatuses", ())) >= len(pod["spec"].get("resourceClaims", ()))


def _claim_wait(pod: Object, snapshot: Snapshot) -> State | None:
    cause = latest_message(each for each in _events(pod, snapshot) if each.get("reason") == CLAIM_REFUSED)
    if not cause:
        return None
    message = f"Pod {pod['metadata']['name']} cannot get its ResourceClaim: {cause}"
    if parse_refusal(cause).exceeds_quota:
        return State("waiting", "QuotaExceeded", f"{message}. Raise the quota, or free what holds it.")
    return State("waiting", "Unschedulable", message)


def _claims_absent_devices(pod: Object, snapshot: Snapshot) -> bool:
    """The scheduler says the same whether the devices are taken, on a tainted node, or not offered at all."""
    if not (claimed := claimed_by(pod)):
        return False
    # Not validated: the API server has done that, and a webhook may add what the spec's type refuses.
    tolerations = [Toleration.model_construct(**each) for each in pod["spec"].get("tolerations", ())]
    return not any(
        (offer.resource, offer.product, offer.mig_profile)
        == (claimed.resource, claimed.product, claimed.mig_profile)
        and not offer.problem
        and offer.count >= claimed.count
        and offer.device_mib >= (claimed.claim.min_memory_mib or 0)
        for node in snapshot.nodes.values()
        if not node.obstacle({}, tolerations)
        for offer in node.offers
    )


def absent_pvc(name: str, snapshot: Snapshot, advice: str = "Create it.") -> State:
    if not snapshot.is_being_deleted("PersistentVolumeClaim", name):
        return State("stalled", "ClaimNotFound", f"PersistentVolumeClaim {name} does not exist. {advice}")
    holders = sorted(
        pod["metadata"]["name"]
        for pod in snapshot.unfinished_pods()
        if is_scheduled(pod) and name in pvcs_of(pod)
    )
    cause = (
        f"Pod {holders[0]} still mounts it. Stop that pod, as by setting spec.suspend of its LLMDeployment."
        if holders
        else f"If it stays, `kubectl describe pvc {name}` lists the pods and finalizers that hold it."
    )
    return State("waiting", "ClaimTerminating", f"PersistentVolumeClaim {name} is being deleted. {cause}")


def pvc_wait(name: str, snapshot: Snapshot) -> State | None:
    pvc = snapshot.get("PersistentVolumeClaim", name)
    if pvc is None:
        return absent_pvc(name, snapshot, "Create it, or fix the uri.")
    if pvc.get("status", {}).get("phase") == "Bound":
        return None
    spec = pvc["spec"]
    wanted = f"storage class {spec.get('storageClassName') or '(none)'}, {' '.join(spec['accessModes'])}"
    cause = latest_warning(pvc, snapshot) or "no volume has been provisioned or bound"
    ours = labels.STORAGE_CLASS in pvc["metadata"].get("annotations", {})
    advice = " Name a class that offers ReadWriteMany in spec.store.storageClassName." if ours else ""
    return State(
        "waiting", "ClaimPending", f"PersistentVolumeClaim {name} ({wanted}) is Pending: {cause}.{advice}"
    )


def pod_wait(pod: Object, snapshot: Snapshot) -> State | None:
    name = pod["metadata"]["name"]
    if not is_scheduled(pod):
        if not has_its_claims(pod) and (wait := _claim_wait(pod, snapshot)):
            return wait
        failure = parse_scheduling_failure(condition_of(pod, "PodScheduled").get("message", ""))
        for pvc in pvcs_of(pod):
            stored = snapshot.get("PersistentVolumeClaim", pvc)
            # A WaitForFirstConsumer PVC is Pending too, whatever keeps the pod from being scheduled.
            blamed = failure.blames_pvc or (stored and latest_warning(stored, snapshot))
            # A scratch volume's PVC is created a moment after its pod.
            if stored is None and pvc.startswith(f"{name}-"):
                continue
            if blamed and (wait := pvc_wait(pvc, snapshot)):
                return wait
        if failure.message:
            message = f"Pod {name} cannot be scheduled: {failure.message}"
            insufficient = failure.insufficient_resources and not _claims_absent_devices(pod, snapshot)
            return State("waiting", "Unschedulable", message, insufficient_resources=insufficient)
    for container in container_statuses(pod):
        waiting = container.get("state", {}).get("waiting", {})
        if waiting.get("reason") not in _ORDINARY_WAITS:
            return _container_wait(name, container, waiting)
    started = any(container.get("containerID") for container in container_statuses(pod))
    if not started and (warning := latest_warning(pod, snapshot)):
        return State("waiting", "PodNotStarted", f"Pod {name} cannot start: {warning}")
    return None


def _container_wait(pod: str, container: Object, waiting: Object) -> State:
    cause = waiting.get("message") or waiting["reason"]
    if waiting["reason"] in _IMAGE_WAITS:
        advice = "Check the image's name and spec.imagePullSecrets."
        return State(
            "waiting", "ImageNotPulled", f"Pod {pod} cannot pull {container['image']}: {cause}. {advice}"
        )
    if waiting["reason"] == "CreateContainerConfigError" and is_missing_reference(cause):
        advice = "Create it in this namespace, or fix the name in the spec."
        return State("stalled", "SecretOrConfigMapMissing", f"Pod {pod} cannot start: {cause}. {advice}")
    return State("waiting", "PodNotStarted", f"Pod {pod} cannot start: {cause}")
