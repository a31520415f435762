"""Every reason that a condition, an event or a failure can carry.

They are part of the API, and docs/how-to/troubleshooting.md explains each.
"""

from typing import Literal

# fmt: off
Reason = Literal[
    # Reading a model or an adapter
    "ModelNotFound", "ModelGated", "ModelIncomplete", "ModelUnreadable", "ModelChanged",
    "InvalidModel", "InvalidTokenizer", "InvalidDefaults",
    "AdapterNotFound", "AdapterGated", "AdapterIncomplete", "AdapterUnreadable", "AdapterChanged",
    "AdapterMismatch", "AdapterUnsupported", "AdapterTooLarge",
    "CalibrationNotFound", "CalibrationUnreadable",
    # Hugging Face and buckets
    "HubUnreachable", "HubRateLimited", "PlatformMisconfigured",
    "BucketSecretInvalid", "BucketAccessDenied", "BucketNotFound", "BucketUnreachable",
    "ObjectNotFound", "ChecksumMismatch",
    # Planning
    "Planned", "NotPlanned", "UnsupportedArchitecture", "UnsupportedOption", "InvalidSplit",
    "NoGpu", "NoNode", "UnsupportedGpu", "NVLinkUnavailable", "DriverTooOld", "ImageNotAllowed",
    "UnsupportedImage", "ModelTooLarge", "CalibrationTooLarge", "HostTooSmall", "ObjectiveUnmet",
    "LeaderWorkerSetMissing", "TooFewNodes", "NoImageForNode",
    # The store and other volumes
    "ClaimNotFound", "ClaimPending", "ClaimTerminating", "ReadWriteOnce", "StoreUnusable",
    "StoreFull", "MakingRoom", "WaitingForEviction", "Unused", "Evicting", "DiskFull", "StorageError",
    "StoreEntryMissing", "StoreEntryDamaged", "StoreEntryUnreadable",
    # Pods that do not start
    "QuotaExceeded", "Queued", "Unschedulable", "PodNotCreated", "PodNotStarted", "ImageNotPulled",
    "SecretOrConfigMapMissing",
    # Containers that fail
    "HostOutOfMemory", "GpuOutOfMemory", "GpuUnavailable", "EngineIncompatible", "EngineHung",
    "GroupIncomplete", "PortUnavailable", "ProgramMissing", "ProgramFailed", "ContainerFailed", "PodFailed",
    "Timeout", "Interrupted", "InvalidReport",
    # Making an engine
    "Inspecting", "FetchingAdapter", "WaitingForAdapters", "Fetching", "Quantizing", "Building", "Built",
    # Rollouts
    "PullingImage",
    "NewRevision", "Starting", "Evaluating", "Canary", "Stopping", "Switching", "Serving", "NoReadyPod",
    "GateFailed", "NoBaseline", "DatasetNotFound", "DatasetUnreadable", "RevisionUnreachable",
    "CanaryFailed", "CanaryUnmeasured", "Undoing", "PodsOutdated", "RunsInTriton", "RuntimeImageOutdated",
    # Scaling
    "MetricFound", "NoMetric", "MetricsApiUnavailable", "Idle", "IdleUnmeasured", "Waking", "WakeFailed",
    "ScaledToZero", "Suspending", "Suspended", "Paused",
    # spec.gateway
    "Configured", "NoGateway", "GatewayUnreadable", "FilterTooLarge", "FilterInvalid", "NoModeration",
    # Isolation of teams
    "PrefixCacheSalted", "PrefixCacheOff", "PrefixCacheShared", "TeamsTrusted",
    # Batches
    "Running", "Finished", "DeploymentNotFound", "DeploymentUnavailable", "DeploymentUnreachable",
    "InputNotFound", "InputInvalid", "InputChanged", "OutputChanged", "OutputInUse", "ResultsMissing",
    "ModelNameNotFound", "ModelReplaced",
    # Teams
    "NamespaceConflict", "DuplicateModelName", "DuplicatePrice", "PriceMissing", "SharedModelNotFound",
    # Any resource
    "WriteRefused", "Unreadable",
]
# fmt: on
