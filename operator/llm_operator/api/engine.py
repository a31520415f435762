"""LLMEngine: one built engine, shared by the deployments of a namespace."""

from typing import Literal

from pydantic import Field

from llm_operator.api.facts import InspectedModel
from llm_operator.api.plan import Plan
from llm_operator.api.pods import BuildSettings, SecretReference
from llm_operator.api.schema import Count, Object, ObjectName, Schema, Timestamp, Word
from llm_operator.api.sources import FilesUri, Source
from llm_operator.api.status import JobProgress, Metadata, Status

_IMMUTABLE: Object = {
    "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "cannot be changed"}]
}


class JobSettings(Schema):
    """How Jobs run. None of it changes the engine's bytes."""

    service_account_name: ObjectName | None = None
    image_pull_secrets: list[SecretReference] = Field([], max_length=16)
    store_secret_name: ObjectName | None = None
    build: BuildSettings = BuildSettings.model_construct()


class Origin(Schema):
    """Digests by which a deployment that has lost its status knows its engine again."""

    source: Word
    choice: Word
    planned_at: Timestamp


class EngineSpec(Schema):
    key: str = Field(
        max_length=64,
        pattern=r"^[0-9a-f]{64}$",
        description="Digest of everything that changes the engine's bytes.",
        json_schema_extra=_IMMUTABLE,
    )
    store: FilesUri = Field(
        description="The folder of this cluster and namespace in the store.", json_schema_extra=_IMMUTABLE
    )
    source: Source
    model: InspectedModel
    plan: Plan
    jobs: JobSettings
    requested_by: ObjectName = Field(description="The LLMDeployment whose settings the Jobs use.")
    origin: Origin | None = None


class Sweep(Schema):
    """The removal of orphaned files. Only the oldest engine of a store has it."""

    needed: list[Word] = Field([], max_length=65536, description="Digests of the entries that are in use.")
    orphaned_at: Timestamp | None = Field(None, description="Set while the store may hold orphaned files.")
    job: JobProgress | None = None
    removed: Count = Field(0, description="Entries that the last sweep removed.")


class EngineStatus(Status):
    claim_uid: Word | None = Field(
        None, description="The store's claim that the rest of this status is about."
    )
    fetched: bool = Field(False, description="The weights are in the store.")
    quantized: bool = Field(False, description="The calibrated checkpoint is in the store.")
    fetch: JobProgress | None = None
    quantize: JobProgress | None = None
    build: JobProgress | None = None
    size_bytes: Count | None = Field(None, description="Set once the engine is in the store.")
    stored_at: Timestamp | None = Field(None, description="When it was last built, or found whole.")
    damaged: bool = Field(False, description="A pod could not use it, so it is checked and built again.")
    false_alarms: Count = Field(0, description="Checks that found it whole after all. Each delays the next.")
    unused_since: Timestamp | None = None
    retention_seconds: Count | None = Field(None, description="The longest that the store's users ask for.")
    evict: JobProgress | None = Field(None, description="Set while it is being removed from the store.")
    sweep: Sweep | None = None


class LLMEngine(Schema):
    """Made by the operator. Its spec is enough to find or build the engine again."""

    api_version: Literal["llmoperator.dev/v1alpha1"]
    kind: Literal["LLMEngine"]
    metadata: Metadata
    spec: EngineSpec
    status: EngineStatus = EngineStatus.model_construct()
