"""LLMEngine: one built engine, shared by the deployments of a namespace."""

from typing import Literal

from pydantic import Field

from llm_operator.api.facts import InspectedModel
from llm_operator.api.plan import Plan
from llm_operator.api.pods import BuildSettings, SecretReference
from llm_operator.api.schema import INTERNAL, Count, Object, ObjectName, Schema, ShortText, Timestamp
from llm_operator.api.sources import FilesUri, Source
from llm_operator.api.status import JobProgress, Metadata, Status

_IMMUTABLE: Object = {
    "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "cannot be changed"}]
}


class JobSettings(Schema):
    """Settings of the engine's Jobs. None of them affects the built engine."""

    service_account_name: ObjectName | None = Field(None, description="ServiceAccount of the Jobs.")
    image_pull_secrets: list[SecretReference] = Field(
        [], max_length=16, description="Image pull Secrets of the Jobs."
    )
    store_secret_name: ObjectName | None = Field(
        None, description="Secret with the credentials of the store's bucket."
    )
    build: BuildSettings = BuildSettings.model_construct()


class Origin(Schema):
    """Digests by which a deployment restored without its status finds this engine again."""

    source: ShortText = Field(description="The deployment's status.source.")
    choice: ShortText = Field(description="The deployment's status.planned.choice.")
    planned_at: Timestamp = Field(description="When the deployment made the plan.")


class EngineSpec(Schema):
    key: str = Field(
        max_length=64,
        pattern=r"^[0-9a-f]{64}$",
        json_schema_extra=_IMMUTABLE,
        description="Cache key: a digest of every input that affects the built engine. Immutable.",
    )
    store: FilesUri = Field(
        json_schema_extra=_IMMUTABLE,
        description="URI of this cluster's and namespace's folder in the store. Immutable.",
    )
    source: Source = Field(
        description="The model from which the engine is built: a copy of the deployment's spec.model."
    )
    model: InspectedModel
    plan: Plan
    jobs: JobSettings
    requested_by: ObjectName = Field(description="The LLMDeployment whose settings the Jobs use.")
    origin: Origin | None = Field(None, json_schema_extra=INTERNAL)


class Sweep(Schema):
    """Garbage collection of orphaned files in the store. Set only on the store's oldest engine."""

    needed: list[ShortText] = Field(
        [], max_length=65536, description="Digests of the store entries that are in use."
    )
    orphaned_at: Timestamp | None = Field(None, description="Set while the store may hold orphaned files.")
    job: JobProgress | None = Field(None, description="Retry state of the sweep Job.")
    removed: Count = Field(0, description="Entries that the last sweep removed.")


class EngineStatus(Status):
    claim_uid: ShortText | None = Field(
        None,
        description="UID of the store's PVC, to which the rest of this status refers.",
        json_schema_extra=INTERNAL,
    )
    fetched: bool = Field(False, description="Whether the model's weights are in the store.")
    quantized: bool = Field(False, description="Whether the calibrated checkpoint is in the store.")
    fetch: JobProgress | None = Field(
        None, description="Retry state of the fetch Job.", json_schema_extra=INTERNAL
    )
    quantize: JobProgress | None = Field(
        None, description="Retry state of the quantize Job.", json_schema_extra=INTERNAL
    )
    build: JobProgress | None = Field(
        None, description="Retry state of the build Job.", json_schema_extra=INTERNAL
    )
    size_bytes: Count | None = Field(None, description="Size of the engine. Set once it is in the store.")
    stored_at: Timestamp | None = Field(
        None, description="When the engine was last built, or verified to be intact."
    )
    damaged: bool = Field(
        False,
        description="Whether a pod failed to load the engine, so that it is being verified and, if corrupt,"
        " rebuilt.",
    )
    false_alarms: Count = Field(
        0,
        description="Verifications that found the engine intact after all. Each delays the next.",
        json_schema_extra=INTERNAL,
    )
    unused_since: Timestamp | None = Field(
        None,
        description="Since when no deployment has used the engine. The retention period counts from then.",
    )
    retention_seconds: Count | None = Field(
        None,
        description="How long the engine is kept once unused: the longest store.retentionSeconds among the"
        " store's users.",
    )
    evict: JobProgress | None = Field(
        None,
        description="Retry state of the Job that deletes the engine from the store. Set while it does.",
        json_schema_extra=INTERNAL,
    )
    sweep: Sweep | None = Field(None, json_schema_extra=INTERNAL)


class LLMEngine(Schema):
    """A built engine in the store, shared by a namespace's deployments. The operator creates it, and its
    spec is enough to find or rebuild the engine.
    """

    api_version: Literal["llmoperator.dev/v1alpha1"]
    kind: Literal["LLMEngine"]
    metadata: Metadata
    spec: EngineSpec
    status: EngineStatus = EngineStatus.model_construct()
