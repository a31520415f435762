"""The IP addresses of pods, by namespace and labels."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from llm_operator.api.schema import Object


class PodAddresses(NamedTuple):
    labels: Mapping[str, str]
    addresses: tuple[str, ...]


def addresses_of(pod: Object) -> PodAddresses | None:
    """None unless the pod has IP addresses of its own.

    A finished pod's addresses are reused. A hostNetwork pod has the node's, and source NAT can give that
    address to any caller.
    """
    status = pod.get("status", {})
    if status.get("phase") in ("Succeeded", "Failed") or pod["spec"].get("hostNetwork"):
        return None
    addresses = tuple(each["ip"] for each in status.get("podIPs", []))
    return PodAddresses(pod["metadata"].get("labels", {}), addresses) if addresses else None


def select(pods: Iterable[PodAddresses], labels: Mapping[str, str]) -> list[str]:
    chosen = (each for each in pods if labels.items() <= each.labels.items())
    return sorted({address for each in chosen for address in each.addresses})


class AddressIndex:
    def __init__(self) -> None:
        self._pods: dict[str, dict[str, PodAddresses]] = {}  # by namespace and uid
        self._selected: dict[str, dict[frozenset[tuple[str, str]], list[str]]] = {}

    def note(self, pod: Object, *, is_deleted: bool = False) -> None:
        namespace, uid = pod["metadata"]["namespace"], pod["metadata"]["uid"]
        now, known = None if is_deleted else addresses_of(pod), self._pods.setdefault(namespace, {})
        if now != known.pop(uid, None):
            self._selected.pop(namespace, None)
        if now:
            known[uid] = now
        elif not known:
            del self._pods[namespace]

    def find(self, namespace: str, labels: Mapping[str, str]) -> list[str]:
        if namespace not in self._pods:
            return []
        selected, key = self._selected.setdefault(namespace, {}), frozenset(labels.items())
        if key not in selected:
            selected[key] = select(self._pods[namespace].values(), labels)
        return selected[key]
