"""The addresses of pods, by namespace and labels."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from llm_operator.api.schema import Object


class Resident(NamedTuple):
    labels: Mapping[str, str]
    addresses: tuple[str, ...]


def resident(pod: Object) -> Resident | None:
    """None unless it holds addresses of its own.

    A finished pod's are given out again. On the host's network they are the node's, behind which source NAT
    can put any caller.
    """
    status = pod.get("status", {})
    if status.get("phase") in ("Succeeded", "Failed") or pod["spec"].get("hostNetwork"):
        return None
    addresses = tuple(each["ip"] for each in status.get("podIPs", []))
    return Resident(pod["metadata"].get("labels", {}), addresses) if addresses else None


def select(residents: Iterable[Resident], labels: Mapping[str, str]) -> list[str]:
    chosen = (each for each in residents if labels.items() <= each.labels.items())
    return sorted({address for each in chosen for address in each.addresses})


class AddressBook:
    def __init__(self) -> None:
        self._residents: dict[str, dict[str, Resident]] = {}  # by namespace and uid
        self._selected: dict[str, dict[frozenset[tuple[str, str]], list[str]]] = {}

    def note(self, pod: Object, *, is_deleted: bool = False) -> None:
        namespace, uid = pod["metadata"]["namespace"], pod["metadata"]["uid"]
        now, known = None if is_deleted else resident(pod), self._residents.setdefault(namespace, {})
        if now != known.pop(uid, None):
            self._selected.pop(namespace, None)
        if now:
            known[uid] = now
        elif not known:
            del self._residents[namespace]

    def find(self, namespace: str, labels: Mapping[str, str]) -> list[str]:
        if namespace not in self._residents:
            return []
        selected, key = self._selected.setdefault(namespace, {}), frozenset(labels.items())
        if key not in selected:
            selected[key] = select(self._residents[namespace].values(), labels)
        return selected[key]
