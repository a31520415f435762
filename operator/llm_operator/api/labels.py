"""Label and annotation keys."""

from llm_operator.api.schema import GROUP

MANAGER = "llm-operator"
MANAGED_BY = "app.kubernetes.io/managed-by"
COMPONENT = "app.kubernetes.io/component"
# On the chart's objects: MANAGER, and the Helm release's name.
NAME = "app.kubernetes.io/name"
INSTANCE = "app.kubernetes.io/instance"

DEPLOYMENT = f"{GROUP}/deployment"
ENGINE = f"{GROUP}/engine"
BATCH = f"{GROUP}/batch"
REVISION = f"{GROUP}/revision"
# Replaces REVISION on a multi-node group's worker pods, which no Service may select.
WORKER_OF = f"{GROUP}/worker-of"
WEIGHTS = f"{GROUP}/weights"
# On the records of a deployment's history.
HISTORY_OF = f"{GROUP}/history-of"
# On serving pods that claim their GPUs through DRA.
DEVICE_CLASS = f"{GROUP}/device-class"

# On nodes: the size of the largest group of GPUs in which NVLink connects every pair, and whether it has them all.
NVLINK_GROUP = f"{GROUP}/nvlink-group"
NVLINK_ALL = f"{GROUP}/nvlink-all"

# Annotations that users set. Any new value triggers a new plan, a retry, or a restart.
REPLAN = f"{GROUP}/replan"
RETRY = f"{GROUP}/retry"
RESTART = f"{GROUP}/restart"
# `llm-operator undo` sets it, along with the spec of the revision that it names.
UNDO = f"{GROUP}/undo"
# The gateway sets this one too. Any new value wakes an idle deployment.
WAKE = f"{GROUP}/wake"
# While it is "true", the controller leaves the deployment's objects as they are.
PAUSED = f"{GROUP}/paused"

# On a revision's Deployment and pods: the LLMEngine that they serve.
ENGINE_NAME = f"{GROUP}/engine-name"
# On a revision's pods: the store entries that they read, separated by spaces.
ENTRIES = f"{GROUP}/entries"
# On a serving pod that has turned ready: the seconds of each phase of its start.
START = f"{GROUP}/start"
# On the chart's PodTemplates: the runtime image that each pulls, as plans name it.
IMAGE = f"{GROUP}/image"
# On pods that claim their GPUs through DRA: what they claim, as JSON.
CLAIM = f"{GROUP}/claim"
APPLIED_HASH = f"{GROUP}/applied-hash"
# On a PVC that the operator created: the StorageClass that was requested, which may be empty.
STORAGE_CLASS = f"{GROUP}/storage-class"
# Never stored. On the controller's copy of a deployment, it marks a revision that is made to keep teams apart.
ISOLATION = f"{GROUP}/isolation"
