"""The store's StorageClass, and the PVCs that deployments wait for."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.cli.doctor.facts import Facts, Finding, Level, Unread, known, name_of, names_of
from llm_operator.controller.decisions.snapshot import lookup

PROVISIONING_SECONDS = 300
# Rook and OpenShift put a namespace before the names of Ceph's drivers, so names are matched by their end.
SHARED_CSI_DRIVERS = (
    *("efs.csi.aws.com", "fsx.csi.aws.com", "filestore.csi.storage.gke.io", "file.csi.azure.com"),
    *("cephfs.csi.ceph.com", "nfs.csi.k8s.io", "manila.csi.openstack.org", "beegfs.csi.netapp.com"),
    *("exa.csi.ddn.com", "spectrumscale.csi.ibm.com", "csi.juicefs.com", "csi.weka.io", "csi.vastdata.com"),
)
_SHARED = (*SHARED_CSI_DRIVERS, "kubernetes.io/azure-file", "llmoperator.dev/local")
_SINGLE_NODE = (
    *("ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs", "pd.csi.storage.gke.io"),
    *("disk.csi.azure.com", "rbd.csi.ceph.com", "dobs.csi.digitalocean.com", "csi.hetzner.cloud"),
    *("linodebs.csi.linode.com", "diskplugin.csi.alibabacloud.com", "rancher.io/local-path"),
    *("kubernetes.io/gce-pd", "kubernetes.io/azure-disk"),
)
_DEFAULT = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def check(facts: Facts) -> Iterator[Finding]:
    store = facts.settings.platform.store_for(facts.settings.platform.store)
    claim = Location.parse(store.uri).claim
    if not claim:
        message = f"The store is the bucket {store.uri}, which doctor does not contact."
        fix = "Apply an LLMDeployment. Its status says whether the bucket can be reached and written."
        yield Finding("unknown", "BucketNotChecked", message, fix)
    elif isinstance(facts.storage_classes, Unread):
        yield facts.storage_classes.finding("whether the store's PVC can be provisioned")
    else:
        yield _class_of_store(facts, store.storage_class_name, claim)
    if isinstance(facts.claims, Unread):
        yield facts.claims.finding("whether the PVCs are bound")
    else:
        yield from _unbound(facts, claim)


def _is_default(storage_class: Object) -> bool:
    return any(lookup(storage_class, "metadata", "annotations", key) == "true" for key in _DEFAULT)


def _level(facts: Facts, bound: list[Object], claim: str) -> Level:
    """A class that cannot hold the store is an error only if a tenant is known to need it, or there is none yet."""
    # The operator uses a PVC that is there already, whatever its class.
    provided = {each["metadata"]["namespace"] for each in bound if each["metadata"]["name"] == claim}
    deployments, watched = known(facts.deployments), {*facts.settings.watch_namespaces}
    active = {each["metadata"]["namespace"] for each in deployments}
    if not active and not watched:
        return "warning" if provided and isinstance(facts.deployments, Unread) else "error"
    needing = (watched - active) | {
        each["metadata"]["namespace"]
        for each in deployments
        if lookup(each, "spec", "store", "uri") in (None, f"pvc://{claim}")
        and not lookup(each, "spec", "store", "storageClassName")
    }
    return "warning" if needing <= provided or isinstance(facts.claims, Unread) else "error"


def _class_of_store(facts: Facts, wanted: str | None, claim: str) -> Finding:
    classes = known(facts.storage_classes)
    shared = names_of(each for each in classes if each["provisioner"].endswith(_SHARED))
    fix = (
        "Set platform.store.storageClassName to a class that supports ReadWriteMany"
        + (f", such as {shared[0]}" if shared else "")
        + ", or platform.store.uri to a bucket."
    )
    bound = [each for each in known(facts.claims) if lookup(each, "status", "phase") == "Bound"]
    level = _level(facts, bound, claim)
    if wanted:
        candidates = [each for each in classes if each["metadata"]["name"] == wanted]
    else:
        candidates = [each for each in classes if _is_default(each)]
    if not candidates and wanted:
        return Finding(
            level, "StorageClassMissing", f"The store's StorageClass {wanted} does not exist.", fix
        )
    if not candidates:
        message = "The cluster has no default StorageClass, so a new store's PVC stays Pending."
        return Finding(level, "NoDefaultStorageClass", message, fix)
    # Of several defaults, Kubernetes takes the newest.
    chosen = max(candidates, key=lambda each: each["metadata"].get("creationTimestamp", ""))
    name, provisioner = name_of(chosen), chosen["provisioner"]
    subject = f"The store's StorageClass {name} ({provisioner})"
    drivers = None if isinstance(facts.csi_drivers, Unread) else names_of(facts.csi_drivers)
    if provisioner.endswith(SHARED_CSI_DRIVERS) and drivers is not None and provisioner not in drivers:
        return Finding("warning", "CsiDriverMissing", f"{subject} has no CSIDriver.", "Install that driver.")
    is_proven = any(
        spec.get("storageClassName") == name
        and "ReadWriteMany" in spec["accessModes"]
        and spec.get("volumeMode") != "Block"
        for spec in (each["spec"] for each in bound)
    )
    if not is_proven and provisioner.endswith(SHARED_CSI_DRIVERS) and isinstance(facts.csi_drivers, Unread):
        return facts.csi_drivers.finding(f"whether the store's CSI driver {provisioner} is installed")
    if is_proven or provisioner.endswith(_SHARED):
        return Finding("ok", "ReadWriteMany", f"{subject} supports ReadWriteMany.")
    if provisioner.endswith(_SINGLE_NODE):
        message = f"{subject} makes volumes for one node, and the store's PVC asks for ReadWriteMany."
        own = f"Or create a ReadWriteOnce PVC {claim} in each tenant's namespace, which keeps its pods on one node."
        return Finding(level, "NoReadWriteMany", message, f"{fix} {own}")
    message = f"{subject} is not one that doctor knows, and no bound ReadWriteMany PVC of it was seen."
    return Finding("unknown", "ProvisionerUnknown", message, f"Check its documentation. If need be: {fix}")


def _claims_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _claims_in(each)
    elif isinstance(value, str) and value.startswith("pvc://"):
        yield value.removeprefix("pvc://").partition("/")[0]


def _unbound(facts: Facts, store: str | None) -> Iterator[Finding]:
    used = {
        (each["metadata"]["namespace"], name)
        for each in known(facts.deployments)
        for name in _claims_in(each["spec"])
    }
    groups: dict[tuple[Level, str], list[Object]] = defaultdict(list)
    for claim in known(facts.claims):
        namespace, name = claim["metadata"]["namespace"], claim["metadata"]["name"]
        if (name == store or (namespace, name) in used) and (fault := _fault(claim, facts)):
            groups[fault].append(claim)
    for (level, cause), claims in groups.items():
        fix = "`kubectl describe pvc` shows the provisioner's events. A PVC's class cannot be changed."
        yield Finding(level, "ClaimUnbound", f"PVCs are not bound: {cause}.", fix, names_of(claims))


def _fault(claim: Object, facts: Facts) -> tuple[Level, str] | None:
    phase, name = lookup(claim, "status", "phase"), claim["spec"].get("storageClassName")
    if phase == "Bound":
        return None
    if phase == "Lost":
        return "error", "their volume is lost"
    if not name:
        return "error", "they have no StorageClass, and no volume matches"
    if isinstance(facts.storage_classes, Unread):
        return "warning", f"they wait for the StorageClass {name}"
    found = next((each for each in facts.storage_classes if each["metadata"]["name"] == name), None)
    if found is None:
        return "error", f"their StorageClass {name} does not exist"
    has_consumer = lookup(claim, "metadata", "annotations", _SELECTED_NODE)
    if found.get("volumeBindingMode") == "WaitForFirstConsumer" and not has_consumer:
        return None
    age = facts.now - datetime.fromisoformat(claim["metadata"]["creationTimestamp"])
    if age.total_seconds() < PROVISIONING_SECONDS:
        return "warning", f"the StorageClass {name} has not provisioned them yet"
    return (
        "error",
        f"the StorageClass {name} has not provisioned them in {PROVISIONING_SECONDS // 60} minutes",
    )
