"""The input and the output of a reconcile: Snapshot and Decision."""

import functools
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from llm_operator.api.batch import WorkerProgress
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.controller.decisions.load import Load
from llm_operator.hardware.nodes import Node
from llm_operator.kube import index


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_terminating(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def owner_uid(item: Object) -> str | None:
    references = item["metadata"].get("ownerReferences", [])
    return next((reference["uid"] for reference in references if reference.get("controller")), None)


def lookup(item: Object, *path: str) -> object:
    """The value at a path of keys, or None."""
    value: object = item
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _by_owner(item: Object) -> list[str | None]:
    return [owner_uid(item)]


@functools.cache
def _by_label(name: str) -> index.Indexer:
    return lambda item: [own[name]] if name in (own := item["metadata"].get("labels", {})) else []


@dataclass(frozen=True)
class Snapshot:
    """One namespace, and the cluster's nodes."""

    objects: Mapping[str, Mapping[str, Object]]  # by kind, then name
    nodes: Mapping[str, Node]
    platform: Platform
    now: datetime
    # Why the API server refused a write in this resource's last reconcile.
    refused_write: str | None = None
    # By revision, for those that are autoscaled or take part in a canary.
    loads: Mapping[str, Load] = field(default_factory=dict)
    # The cluster has the LeaderWorkerSet CRD.
    has_leader_worker_set: bool = False
    # The latest progress of each batch worker, by its pod's uid.
    shares: Mapping[str, WorkerProgress] = field(default_factory=dict)
    # For how long this controller has been scraping pods.
    measured_seconds: float = math.inf
    # Why the API server cannot reach the controller's metrics API.
    metrics_outage: str | None = None
    # The deployment being reconciled is among the shared models of a team other than its namespace's.
    is_shared: bool = False
    # This process has reconciled the resource before.
    was_reconciled: bool = False
    # The record of the revision that an undo returns to.
    history_record: Object | None = None

    def get(self, kind: str, name: str | None) -> Object | None:
        item = self.objects.get(kind, {}).get(name or "")
        return None if item is None or is_terminating(item) else item

    def is_being_deleted(self, kind: str, name: str) -> bool:
        return name in self.objects.get(kind, {}) and self.get(kind, name) is None

    def all(self, kind: str) -> list[Object]:
        """Sorted, so that a message about "the first" is the same in each reconcile."""
        items = self.objects.get(kind, {})
        return [items[name] for name in sorted(items) if not is_terminating(items[name])]

    def find(self, kind: str, indexer: index.Indexer, key: Hashable) -> list[Object]:
        """Those of `all` that the indexer gives the key."""
        return [
            item for item in index.find(self.objects.get(kind, {}), indexer, key) if not is_terminating(item)
        ]

    def owned(self, kind: str, uid: str | None) -> list[Object]:
        return self.find(kind, _by_owner, uid)

    def labelled(self, kind: str, wanted: Mapping[str, str]) -> list[Object]:
        name, value = next(iter(wanted.items()))
        found = self.find(kind, _by_label(name), value)
        return [item for item in found if wanted.items() <= item["metadata"]["labels"].items()]

    def unfinished_pods(self, margin_seconds: float = 0) -> list[Object]:
        """Includes terminating pods until their grace period is over: on a lost node they stay for ever."""
        cutoff = timestamp(self.now - timedelta(seconds=margin_seconds))
        return [
            pod
            for pod in self.objects.get("Pod", {}).values()
            if pod["status"].get("phase") not in ("Succeeded", "Failed")
            and pod["metadata"].get("deletionTimestamp", "9") > cutoff
        ]

    def seconds_since(self, moment: str) -> float:
        return (self.now - datetime.fromisoformat(moment)).total_seconds()


@dataclass
class Decision:
    """The status is written first: it records what the other writes rely on."""

    status: Object | None = None
    # These should exist as given. Jobs, PVCs and ControllerRevisions are created but never changed.
    objects: list[Object] = field(default_factory=list)
    deletions: list[Object] = field(default_factory=list)
    # The history's new records, and the names of those that have left it. Both go with a change of the status.
    records: list[Object] = field(default_factory=list)
    expired_records: list[str] = field(default_factory=list)
    # Recorded if the status changed.
    events: list[Object] = field(default_factory=list)
    recheck_seconds: float | None = None

    def recheck_in(self, seconds: float) -> None:
        self.recheck_seconds = min(seconds, self.recheck_seconds or seconds)
