"""Points to the Helm value that may have caused a failure, as a tenant cannot see or change those."""

import json
import re
from collections.abc import Iterator

from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.api.sources import Location
from llm_operator.manifests.pods.containers import mirrored
from llm_operator.portable.reasons import Reason

PREFIX = "For the platform team:"
_SECRET: set[Reason] = {
    "SecretOrConfigMapMissing",
    "PodNotStarted",
    "BucketSecretInvalid",
    "BucketAccessDenied",
}
_BUCKET: set[Reason] = {"BucketSecretInvalid", "BucketAccessDenied", "BucketNotFound", "BucketUnreachable"}
_PVC: set[Reason] = {"ClaimPending", "StoreUnusable"}


def _named_values(platform: Platform) -> Iterator[tuple[str, str | None, set[Reason]]]:
    """Each value that names something, with that name and the reasons that it can cause."""
    store, registry = platform.store, platform.image_registry
    yield "platform.serviceAccountName", platform.service_account_name, {"PodNotCreated"}
    yield "platform.store.secretName", store.secret_name, _SECRET
    yield "platform.store.storageClassName", store.storage_class_name, _PVC
    if store.uri and Location.parse(store.uri).is_bucket:
        yield "platform.store.uri", store.uri.rstrip("/"), _BUCKET
    yield "platform.multiNode.rdmaResource", platform.multi_node.rdma_resource, {"Unschedulable"}
    for part, variables in {
        "transfers": platform.transfers.env,
        "multiNode": platform.multi_node.env,
    }.items():
        for source in filter(None, (each.value_from for each in variables)):
            reference = source.secret_key_ref or source.config_map_key_ref
            yield f"platform.{part}.env", reference.name if reference else None, _SECRET
    pulled = "and platform.imagePullSecrets"
    yield f"image.repository {pulled}", platform.operator_image, {"ImageNotPulled"}
    yield f"platform.imageRegistry {pulled}", registry and registry.rstrip("/"), {"ImageNotPulled"}
    for each in platform.runtime_images:
        yield f"platform.runtimeImages {pulled}", mirrored(each.image, registry), {"ImageNotPulled"}


def _network_values(reason: Reason, own: str, platform: Platform) -> Iterator[str]:
    """The values that affect a Job's outbound connections. spec.build.env overrides them."""
    transfers = platform.transfers
    if reason == "HubUnreachable" and transfers.hub_endpoint and '"HF_ENDPOINT"' not in own:
        yield "platform.transfers.hubEndpoint"
    if reason in ("HubUnreachable", "BucketUnreachable"):
        if any(f'"{each.name}"' not in own for each in transfers.env):
            yield "platform.transfers.env"
        if transfers.ca_bundle:
            yield "platform.transfers.caBundle"


def attributed(reason: Reason, message: str, spec: Object, platform: Platform) -> str:
    """Prefixes the message if a Helm value is suspect. A name that is in the spec too is the tenant's own."""
    if message.startswith(PREFIX):
        return message  # passed on from an LLMEngine
    own = json.dumps(spec)
    for field, name, reasons in _named_values(platform):
        is_suspect = name and reason in reasons and f'"{name}"' not in own
        if is_suspect and re.search(rf"(?<![-\w.]){re.escape(str(name))}(?![-\w])", message):
            return f"{PREFIX} {name} comes from the chart, not from the spec. Check {field}. {message}"
    if fields := " and ".join(_network_values(reason, own, platform)):
        return f"{PREFIX} the download follows the chart's {fields}. Check there first. {message}"
    return message
