"""Finds out why a Job, a Deployment or a LeaderWorkerSet cannot create its pods."""

import re

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.decisions import pod_status
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.kubernetes_messages import PodRefusal, parse_refusal
from llm_operator.controller.decisions.snapshot import Snapshot


def refusal_of(owner: Object, snapshot: Snapshot) -> PodRefusal | None:
    if owner["kind"] == "Job":
        has_pods = snapshot.owned("Pod", owner["metadata"]["uid"])
        message = (
            None if has_pods or owner["spec"].get("suspend") else pod_status.latest_warning(owner, snapshot)
        )
    elif owner["kind"] == "LeaderWorkerSet":
        message = _stateful_set_warning(owner, snapshot)
    else:
        message = pod_status.condition_of(owner, "ReplicaFailure").get("message")
    return parse_refusal(message) if message else None


def refused_state(prefix: str, refusal: PodRefusal) -> State:
    message = f"{prefix} {refusal.message}"
    if refusal.exceeds_quota:
        return State("waiting", "QuotaExceeded", f"{message}. Raise the quota, or free what holds it.")
    return State("waiting", "PodNotCreated", message)


def unfinished_jobs(engine: str, snapshot: Snapshot) -> list[Object]:
    return [
        job
        for job in snapshot.labelled("Job", {labels.ENGINE: engine})
        if not pod_status.final_condition(job)
    ]


def _stateful_set_warning(workload: Object, snapshot: Snapshot) -> str | None:
    """A LeaderWorkerSet's status shows no refusal. Its StatefulSets, NAME and NAME-<group>, get events."""
    metadata, spec = workload["metadata"], workload["spec"]
    revision = metadata["labels"].get(labels.REVISION)
    pods = sum(pod_status.revision_of(pod) == revision for pod in snapshot.unfinished_pods())
    if pods >= spec["replicas"] * spec["leaderWorkerTemplate"]["size"]:
        return None
    names = re.compile(rf"{re.escape(metadata['name'])}(-\d+)?")
    return pod_status.latest_message(
        event
        for event in snapshot.all("Event")
        if event["involvedObject"].get("kind") == "StatefulSet"
        and names.fullmatch(event["involvedObject"].get("name", ""))
    )
