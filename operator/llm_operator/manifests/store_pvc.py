"""The store's PersistentVolumeClaim. It has no owner, because engines outlive deployments."""

import math

from llm_operator.api import LLMDeployment, labels
from llm_operator.api.plan import Plan
from llm_operator.api.quantities import parse_quantity
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.api.sources import Location
from llm_operator.manifests.metadata import common_labels


def store_claim(deployment: LLMDeployment, plan: Plan, platform: Platform) -> Object:
    store, namespace = platform.store_for(deployment.spec.store), deployment.metadata.namespace
    # Room for the engine in service and its successor, unless the user has chosen a size.
    planned = f"{math.ceil(2 * plan.host.store_mib / 1024)}Gi"
    size = deployment.spec.store.size or max(store.size, planned, key=parse_quantity)
    spec: Object = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": size}}}
    if store.storage_class_name:
        spec["storageClassName"] = store.storage_class_name
    metadata = {
        "name": Location.parse(store.uri).root,
        "namespace": namespace,
        "labels": common_labels("store"),
        "annotations": {labels.STORAGE_CLASS: store.storage_class_name or ""},
    }
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}
