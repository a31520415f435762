"""The kinds that the operator reads or writes."""

from typing import NamedTuple

from llm_operator.api.schema import API_VERSION, Object


class Kind(NamedTuple):
    api_version: str
    plural: str


# The kinds that the controller reconciles.
OWN_KINDS = ("LLMDeployment", "LLMEngine", "LLMBatchJob")
WATCHED_KINDS = {
    "LLMDeployment": Kind(API_VERSION, "llmdeployments"),
    "LLMEngine": Kind(API_VERSION, "llmengines"),
    "LLMBatchJob": Kind(API_VERSION, "llmbatchjobs"),
    "Node": Kind("v1", "nodes"),
    "Pod": Kind("v1", "pods"),
    "Service": Kind("v1", "services"),
    "Event": Kind("v1", "events"),
    "PersistentVolumeClaim": Kind("v1", "persistentvolumeclaims"),
    "ResourceQuota": Kind("v1", "resourcequotas"),
    "Deployment": Kind("apps/v1", "deployments"),
    "ControllerRevision": Kind("apps/v1", "controllerrevisions"),
    "Job": Kind("batch/v1", "jobs"),
    "HorizontalPodAutoscaler": Kind("autoscaling/v2", "horizontalpodautoscalers"),
    "PodDisruptionBudget": Kind("policy/v1", "poddisruptionbudgets"),
    "NetworkPolicy": Kind("networking.k8s.io/v1", "networkpolicies"),
}
# A CRD that may be absent, the gateway's keys, and what the controller needs for itself.
KINDS = WATCHED_KINDS | {
    "LLMAccessKey": Kind(API_VERSION, "llmaccesskeys"),
    "LLMTeam": Kind(API_VERSION, "llmteams"),
    "LeaderWorkerSet": Kind("leaderworkerset.x-k8s.io/v1", "leaderworkersets"),
    "PodTemplate": Kind("v1", "podtemplates"),
    "DaemonSet": Kind("apps/v1", "daemonsets"),
    "ResourceClaim": Kind("resource.k8s.io/v1", "resourceclaims"),
    "ResourceClaimTemplate": Kind("resource.k8s.io/v1", "resourceclaimtemplates"),
    "ComputeDomain": Kind("resource.nvidia.com/v1beta1", "computedomains"),
    "ResourceSlice": Kind("resource.k8s.io/v1", "resourceslices"),
    "Lease": Kind("coordination.k8s.io/v1", "leases"),
    "Secret": Kind("v1", "secrets"),
    "ConfigMap": Kind("v1", "configmaps"),
    "ClusterRole": Kind("rbac.authorization.k8s.io/v1", "clusterroles"),
    "APIService": Kind("apiregistration.k8s.io/v1", "apiservices"),
}

# In place of a namespace.
EVERYWHERE = ""


class Reference(NamedTuple):
    """With no name it stands for a collection, and with no namespace for the whole cluster."""

    kind: str
    namespace: str = EVERYWHERE
    name: str = ""

    @classmethod
    def to(cls, item: Object) -> "Reference":
        return cls(item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"])

    @property
    def path(self) -> str:
        kind = KINDS[self.kind]
        root = "apis" if "/" in kind.api_version else "api"
        scope = self.namespace and f"namespaces/{self.namespace}"
        return "/" + "/".join(filter(None, (root, kind.api_version, scope, kind.plural, self.name)))

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"
