"""Adds to a decision the NetworkPolicies that its pods need, and deletes those that no pod needs."""

from llm_operator.api import LLMDeployment, labels
from llm_operator.api.schema import API_VERSION, Object
from llm_operator.controller.decisions.conditions import Resource
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, lookup, owner_uid
from llm_operator.manifests import network_policies

WORKLOADS = ("Deployment", "LeaderWorkerSet")


def protect(resource: Resource, snapshot: Snapshot, decision: Decision) -> Decision:
    present = snapshot.labelled(network_policies.KIND, {labels.MANAGED_BY: labels.MANAGER})
    if not snapshot.platform.network_policies.enabled:
        decision.deletions += present
        return decision
    wanted = [network_policies.namespace_policy(resource.metadata.namespace, snapshot.platform)]
    if isinstance(resource, LLMDeployment):
        wanted += _own(resource, snapshot, decision)
    # Objects are written in order, so no pod is there before its policy.
    decision.objects[:0] = wanted
    names = {each["metadata"]["name"] for each in wanted}
    decision.deletions += [
        each
        for each in present
        if each["metadata"]["name"] not in names
        and (owner_uid(each) == resource.metadata.uid or _is_left_over(each, snapshot))
    ]
    return decision


def _own(deployment: LLMDeployment, snapshot: Snapshot, decision: Decision) -> list[Object]:
    """Policies for the workloads that should exist, and for old pods until they have drained."""
    pods = _servers(deployment.metadata.name, snapshot)
    users = [*(item for item in decision.objects if item["kind"] in WORKLOADS), *pods]
    if not users:
        return []
    own = [network_policies.server_policy(deployment, snapshot.platform, map(_pod_spec, users))]
    if any(
        each["kind"] == "LeaderWorkerSet" or labels.WORKER_OF in each["metadata"]["labels"] for each in users
    ):
        own.append(network_policies.group_policy(deployment))
    # An engine outlasts its pods. As a further owner it keeps the policies while a deleted deployment drains.
    names = sorted({str(_engine_of(each)) for each in users})
    engines = [engine["metadata"] for name in names if (engine := snapshot.get("LLMEngine", name))]
    for policy in own:
        policy["metadata"]["ownerReferences"] += [
            {"apiVersion": API_VERSION, "kind": "LLMEngine", "name": each["name"], "uid": each["uid"]}
            for each in engines
        ]
    return own


def _pod_spec(item: Object) -> Object:
    """Of a pod, a Deployment's pods, or a LeaderWorkerSet's leaders."""
    spec = item["spec"]
    template = spec.get("template") or spec.get("leaderWorkerTemplate", {}).get("leaderTemplate") or item
    return dict(template["spec"])


def _engine_of(item: Object) -> object:
    return lookup(item, "metadata", "annotations", labels.ENGINE_NAME)


def _servers(deployment: str, snapshot: Snapshot) -> list[Object]:
    return [
        pod
        for pod in snapshot.unfinished_pods()
        if pod["metadata"]["labels"].get(labels.DEPLOYMENT) == deployment and _engine_of(pod)
    ]


def _is_left_over(policy: Object, snapshot: Snapshot) -> bool:
    """Its deployment is deleted, and no workload or pod of it is left."""
    name = policy["metadata"]["labels"].get(labels.DEPLOYMENT)
    return bool(name) and not (
        name in snapshot.objects.get("LLMDeployment", {})
        or any(snapshot.labelled(kind, {labels.DEPLOYMENT: name}) for kind in WORKLOADS)
        or _servers(name, snapshot)
    )
