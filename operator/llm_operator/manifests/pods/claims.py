"""Pods that take their GPUs through Dynamic Resource Allocation (DRA), and the objects that they name.

A pod's annotation says what it claims. So a stored revision, or the workload alone, is enough to restore them.
"""

import functools
import json
from typing import Literal

from llm_operator.api import labels
from llm_operator.api.facts import Size
from llm_operator.api.plan import DeviceClaim, Gpus
from llm_operator.api.schema import LabelValue, Object, Schema, ShortText
from llm_operator.hardware.resource_slices import GPU_DRIVER
from llm_operator.manifests.metadata import Owner, owned_by

# The names of a pod's claims.
GPUS, CHANNEL = "gpus", "channel"
TEMPLATE, COMPUTE_DOMAIN = KINDS = ("ResourceClaimTemplate", "ComputeDomain")
_ATTRIBUTES, _CAPACITY = f'device.attributes["{GPU_DRIVER}"]', f'device.capacity["{GPU_DRIVER}"]'


class ClaimedGpus(Schema):
    """The value of the annotation."""

    format_version: Literal[1]
    resource: ShortText
    product: LabelValue
    mig_profile: LabelValue | None = None
    count: Size
    claim: DeviceClaim


def with_claims(template: Object, container: str, gpus: Gpus | None, name: str) -> Object:
    """The pod template, whose `container` claims the GPUs if the plan says so. `name` starts its templates' names."""
    if not (gpus and gpus.claim):
        return template
    claimed = ClaimedGpus(
        format_version=1,
        resource=gpus.resource,
        product=gpus.product,
        mig_profile=gpus.mig_profile,
        count=gpus.count,
        claim=gpus.claim,
    )
    parts = [GPUS, CHANNEL] if gpus.claim.compute_domain else [GPUS]
    spec, metadata = dict(template["spec"]), template["metadata"]
    spec["resourceClaims"] = [{"name": part, "resourceClaimTemplateName": f"{name}-{part}"} for part in parts]
    used = {"claims": [{"name": part} for part in parts]}
    for field in spec.keys() & {"initContainers", "containers"}:
        spec[field] = [
            each | {"resources": each["resources"] | used} if each["name"] == container else each
            for each in spec[field]
        ]
    annotation = {labels.CLAIM: json.dumps(claimed.to_json(), separators=(",", ":"))}
    return {"metadata": metadata | {"annotations": metadata["annotations"] | annotation}, "spec": spec}


def template_names(pod: Object) -> dict[str, str]:
    """Of a pod or a pod template, by the claim's name."""
    entries = pod["spec"].get("resourceClaims", ())
    return {each["name"]: each.get("resourceClaimTemplateName", "") for each in entries}


def claimed_by(pod: Object) -> ClaimedGpus | None:
    """Of a pod or a pod template. Users can add annotations but no claims, so one without a claim is not ours."""
    if not template_names(pod).get(GPUS):
        return None
    try:
        return _read(pod["metadata"]["annotations"][labels.CLAIM])
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


@functools.lru_cache(maxsize=128)
def _read(annotation: str) -> ClaimedGpus:
    """Each reconcile reads them, and few differ."""
    return ClaimedGpus.from_any_release(json.loads(annotation))


def pod_of(item: Object) -> Object | None:
    """The pod template of a Job or a Deployment, or that of a group's leader, whose workers claim the same."""
    spec = item.get("spec", {})
    template: Object | None = spec.get("template") or spec.get("leaderWorkerTemplate", {}).get(
        "leaderTemplate"
    )
    return template


def objects_for(owner: Owner, item: Object) -> list[Object]:
    """What must exist before the pods of a Job or a workload can start. All of it is immutable."""
    pod = pod_of(item)
    if not (pod and (claimed := claimed_by(pod))):
        return []
    names = template_names(pod)
    objects = [
        {
            "apiVersion": "resource.k8s.io/v1",
            "kind": TEMPLATE,
            "metadata": owned_by(owner, names[GPUS], "claim"),
            "spec": {"spec": {"devices": _devices(claimed.claim, claimed.count)}},
        }
    ]
    if channel := names.get(CHANNEL):
        # NVIDIA's controller creates the channel's template. With 0 nodes it waits for no fixed number of them.
        spec = {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": channel}}}
        objects.append(
            {
                "apiVersion": "resource.nvidia.com/v1beta1",
                "kind": COMPUTE_DOMAIN,
                "metadata": owned_by(owner, channel, "claim"),
                "spec": spec,
            }
        )
    return objects


def _devices(claim: DeviceClaim, count: int) -> Object:
    request = {
        "deviceClassName": claim.device_class,
        "allocationMode": "ExactCount",
        "count": count,
        "selectors": [{"cel": {"expression": each}} for each in _expressions(claim)],
    }
    devices: Object = {"requests": [{"name": GPUS, "exactly": request}]}
    if claim.match_attribute and count > 1:
        devices["constraints"] = [{"requests": [GPUS], "matchAttribute": claim.match_attribute}]
    return devices


def _expressions(claim: DeviceClaim) -> list[str]:
    found = [_equals("productName", claim.product_name)]
    if claim.profile:
        found.append(_equals("profile", claim.profile))
    if claim.min_memory_mib:
        enough = f'{_CAPACITY}.memory.compareTo(quantity("{claim.min_memory_mib}Mi")) >= 0'
        found.append(_if_present(_CAPACITY, "memory", enough))
    if claim.min_driver:
        branch = f"{_ATTRIBUTES}.driverVersion.major()"
        older = f" || {branch} in {claim.older_drivers}" if claim.older_drivers else ""
        found.append(_if_present(_ATTRIBUTES, "driverVersion", f"({branch} >= {claim.min_driver}{older})"))
    return found


def _equals(attribute: str, text: str) -> str:
    # A JSON string is a CEL string, as long as it has no escaped surrogates.
    literal = json.dumps(text, ensure_ascii=False)
    return _if_present(_ATTRIBUTES, attribute, f"{_ATTRIBUTES}.{attribute} == {literal}")


def _if_present(values: str, name: str, condition: str) -> str:
    """Reading what one device lacks would abort the allocation on every node."""
    return f'"{name}" in {values} && {condition}'
