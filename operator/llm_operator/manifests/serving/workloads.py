"""A revision's Deployment or LeaderWorkerSet, and its PodDisruptionBudget."""

from llm_operator.api import LLMDeployment, labels
from llm_operator.api.schema import GROUP, Object
from llm_operator.manifests.serving.revisions import Revision, frontend_settings, revision_metadata, selector

# With these the Deployment alone is enough to restore a deleted ControllerRevision.
_ENGINE, _CONCURRENCY = labels.ENGINE_NAME, f"{GROUP}/concurrency"
_SCALING_CONCURRENCY = f"{GROUP}/scaling-concurrency"


def group_name(revision: str) -> str:
    """A LeaderWorkerSet creates a Service with its own name, which must not clash with the revision's."""
    return f"{revision}-group"


def reference(revision: Revision) -> Object:
    if revision.worker:
        return {
            "apiVersion": "leaderworkerset.x-k8s.io/v1",
            "kind": "LeaderWorkerSet",
            "name": group_name(revision.name),
        }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "name": revision.name}


def workload(deployment: LLMDeployment, revision: Revision, replicas: int) -> Object:
    annotations = {_ENGINE: revision.engine, _CONCURRENCY: str(revision.concurrency)}
    if revision.scaling_concurrency:
        annotations[_SCALING_CONCURRENCY] = str(revision.scaling_concurrency)
    identity = reference(revision)
    metadata = revision_metadata(deployment, revision) | {
        "name": identity.pop("name"),
        "annotations": annotations,
    }
    spec: Object
    if revision.worker:
        group = {
            "size": revision.pods,
            "leaderTemplate": revision.template,
            "workerTemplate": revision.worker,
        }
        # MPI cannot take a rank back in.
        spec = {"leaderWorkerTemplate": group | {"restartPolicy": "RecreateGroupOnPodRestart"}}
    else:
        pods = {"matchLabels": selector(deployment, revision.name)}
        spec = {"revisionHistoryLimit": 1, "selector": pods, "template": revision.template}
    return identity | {"metadata": metadata, "spec": {"replicas": replicas} | spec}


def revision_of(stored: Object) -> Revision | None:
    metadata, spec = stored["metadata"], stored["spec"]
    keys = (_ENGINE, _CONCURRENCY, _SCALING_CONCURRENCY)
    engine, concurrency, scaling = (metadata.get("annotations", {}).get(key, "") for key in keys)
    if not (engine and concurrency.isdecimal()):
        return None
    if group := spec.get("leaderWorkerTemplate"):
        name = metadata["name"].removesuffix(group_name(""))
        pods = group["leaderTemplate"], group["size"], group["workerTemplate"]
    else:
        name, pods = metadata["name"], (spec["template"], 1, None)
    scaling_concurrency = int(scaling) if scaling.isdecimal() else None
    return Revision(name, engine, int(concurrency), *pods, scaling_concurrency, frontend_settings(pods[0]))


def disruption_budget(deployment: LLMDeployment, revision: Revision) -> Object:
    """One pod at a time. A lone replica may go too: a budget that allows nothing blocks every node upgrade."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": revision_metadata(deployment, revision),
        "spec": {
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": {"matchLabels": selector(deployment, revision.name)},
        },
    }
