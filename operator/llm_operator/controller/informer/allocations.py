"""The GPUs that DRA has allocated to each pod. Its annotation says so too, but a tenant can edit that."""

from collections import Counter
from collections.abc import Mapping

from llm_operator.api.schema import Object
from llm_operator.controller.informer.node_store import NodeStore
from llm_operator.hardware.dra_offers import offer_of
from llm_operator.hardware.offers import Offer
from llm_operator.hardware.resource_slices import GPU_DRIVER, Model

KIND = "ResourceClaim"


def gpu_names(claim: Object) -> list[str]:
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ())
    return [each["device"] for each in results if each["driver"] == GPU_DRIVER]


class Allocations:
    """A pod keeps its GPUs though its claim is deleted or a driver's restart withdraws the slices."""

    def __init__(self, nodes: NodeStore) -> None:
        self._nodes = nodes
        self._by_pod: dict[str, list[Offer]] = {}

    def of(self, pod: Object, claims: Mapping[str, Object]) -> list[Offer]:
        """Of a scheduled pod, given its namespace's trimmed claims. Each offer's count is the pod's."""
        if (known := self._by_pod.get(uid := pod["metadata"]["uid"])) is not None:
            return known
        names = (each.get("resourceClaimName") for each in pod["status"].get("resourceClaimStatuses", ()))
        gpus = (gpu for name in names for gpu in claims.get(name, {}).get("gpus", ()))
        models = Counter(self._nodes.model_of(pod["spec"]["nodeName"], gpu) for gpu in gpus)
        offers = [offer_of(model or Model(), count) for model, count in models.items()]
        if offers and None not in models:
            self._by_pod[uid] = offers
        return offers

    def forget(self, pod: Object) -> None:
        self._by_pod.pop(pod["metadata"]["uid"], None)
