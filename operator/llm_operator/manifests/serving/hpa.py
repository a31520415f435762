"""A revision's HorizontalPodAutoscaler. It targets the Deployment, not the LLMDeployment, which Git owns."""

from llm_operator.api import LLMDeployment
from llm_operator.api.frontend import IN_FLIGHT_METRIC, KV_CACHE_METRIC
from llm_operator.api.schema import Object
from llm_operator.api.serving import Autoscaling, ScalingMetric
from llm_operator.manifests.serving import workloads
from llm_operator.manifests.serving.revisions import Revision, revision_metadata

DEFAULT_LOAD = 0.75
SYNC_SECONDS = 15


def metrics_of(scaling: Autoscaling, revision: Revision) -> list[ScalingMetric]:
    full = revision.scaling_concurrency or revision.concurrency
    default = ScalingMetric(type="Concurrency", target=max(1, int(DEFAULT_LOAD * full)))
    return scaling.metrics or [default]


def autoscaler(deployment: LLMDeployment, revision: Revision, scaling: Autoscaling) -> Object:
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": revision_metadata(deployment, revision),
        "spec": {
            "scaleTargetRef": workloads.reference(revision),
            # The controller itself goes to zero and back.
            "minReplicas": max(scaling.min_replicas, 1),
            "maxReplicas": scaling.max_replicas,
            "metrics": [_metric(metric) for metric in metrics_of(scaling, revision)],
            "behavior": _behavior(scaling),
        },
    }


def _behavior(scaling: Autoscaling) -> Object:
    """A pod takes minutes to start, so all that are needed start at once, and they are removed gradually."""
    period = min(max(scaling.scale_down_seconds, SYNC_SECONDS), 60)
    return {
        "scaleUp": {
            "stabilizationWindowSeconds": 0,
            "policies": [{"type": "Pods", "value": scaling.max_replicas, "periodSeconds": SYNC_SECONDS}],
        },
        "scaleDown": {
            "stabilizationWindowSeconds": scaling.scale_down_seconds,
            "policies": [{"type": "Percent", "value": 25, "periodSeconds": period}],
        },
    }


def _metric(metric: ScalingMetric) -> Object:
    if metric.type == "CPU":
        utilization = {"type": "Utilization", "averageUtilization": metric.target}
        return {"type": "Resource", "resource": {"name": "cpu", "target": utilization}}
    name, value = {
        "Concurrency": (IN_FLIGHT_METRIC, str(metric.target)),
        "KVCache": (KV_CACHE_METRIC, f"{metric.target * 10}m"),
    }[metric.type]
    return {
        "type": "Pods",
        "pods": {"metric": {"name": name}, "target": {"type": "AverageValue", "averageValue": value}},
    }
