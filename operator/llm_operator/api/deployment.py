"""LLMDeployment: the resource that users write."""

import re
from typing import Literal

from pydantic import Field

from llm_operator.api.adapters import MAX_ADAPTERS, Adapter, AdapterStatus
from llm_operator.api.facts import InspectedModel
from llm_operator.api.gateway import GatewayOptions, GatewayStatus, Offer
from llm_operator.api.peers import Peer
from llm_operator.api.plan import BuildArguments, Image, Lora, Plan, Quantization
from llm_operator.api.pods import MAX_TOLERATIONS, BuildSettings, PodSettings, SecretReference
from llm_operator.api.rollout import GateStatus, Rollout, RolloutStatus
from llm_operator.api.schema import Count, LabelValue, ObjectName, Rule, Schema, Text, Timestamp, Word
from llm_operator.api.serving import MAX_REPLICAS, Autoscaling, Serving
from llm_operator.api.sources import Source, Store
from llm_operator.api.status import JobFailure, JobProgress, LogLines, Metadata, Status

_SERVICE_NAME = "^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$"


class Engine(Schema):
    """A change here means a new build."""

    dtype: Literal["auto", "float16", "bfloat16", "float32"] = Field(
        "auto", description="Type of the weights and activations. auto follows the model and the backend."
    )
    max_seq_len: int | None = Field(
        None,
        ge=16,
        le=2**24,
        description="Tokens of prompt plus answer. Default: the model's own, at most 8192, or"
        " at most 32768 where the chosen GPU has room."
        " For an encoder-decoder, tokens of each, and by default at most 1024.",
    )
    max_batch_size: int | None = Field(
        None,
        ge=1,
        le=4096,
        description="Requests that run at once. Default: 64, up to 256 where the chosen GPU has room,"
        " and 8 on the CPU.",
    )
    max_beam_width: int = Field(1, ge=1, le=16, description="Widest beam search that a request may ask for.")
    quantization: Quantization | None = None
    lora: Lora | None = None
    extra_args: BuildArguments = BuildArguments.model_construct()


class Gpu(Schema):
    """What is left out is planned."""

    products: list[LabelValue] = Field(
        [],
        max_length=16,
        description="Values of nvidia.com/gpu.product to choose from, in order of preference.",
    )
    partition: Literal["Auto", "Whole", "MIG", "Shared"] = Field(
        "Auto", description="Shared is a time-sliced or MPS share, which Auto never takes."
    )
    mig_profile: str | None = Field(
        None,
        max_length=32,
        pattern=r"^[0-9]+g\.[0-9]+gb([-+.][a-z.]*[a-z])?$",
        description="Such as 3g.40gb.",
    )
    tensor_parallel: int | None = Field(None, ge=1, le=64, description="GPUs that share each layer.")
    pipeline_parallel: int | None = Field(
        None, ge=1, le=64, description="Stages that the layers are split into."
    )
    nvlink: Literal["Preferred", "Required", "Ignored"] = Field(
        "Preferred", description="Whether the GPUs of a replica must be linked. No effect on one GPU."
    )
    fallback_seconds: int = Field(
        1800,
        ge=1,
        le=2**31 - 1,
        description="When no pod of a plan was scheduled for this long, try the next best.",
    )

    rules = (
        Rule(
            "migProfile contradicts partition Whole; remove one",
            "!(has(self.migProfile) && has(self.partition) && self.partition == 'Whole')",
            lambda gpu: not (gpu.mig_profile and gpu.partition == "Whole"),
        ),
        Rule(
            "tensorParallel and pipelineParallel must be 1 on MIG or Shared: a pod takes one slice or share",
            "!(has(self.migProfile) || (has(self.partition) && self.partition in ['MIG', 'Shared']))"
            " || ((!has(self.tensorParallel) || self.tensorParallel == 1)"
            " && (!has(self.pipelineParallel) || self.pipelineParallel == 1))",
            lambda gpu: (
                not (gpu.mig_profile or gpu.partition in ("MIG", "Shared"))
                or (gpu.tensor_parallel or 1) * (gpu.pipeline_parallel or 1) == 1
            ),
        ),
    )


class Objective(Schema):
    """The mean load on one replica, and the mean times to keep under it."""

    input_tokens: int = Field(512, ge=1, le=2**23, description="Of a prompt.")
    output_tokens: int = Field(256, ge=1, le=2**23, description="Of an answer.")
    concurrency: int = Field(8, ge=1, le=4096, description="Requests that run at once.")
    ttft_ms: float | None = Field(
        None, gt=0, le=10**9, description="Longest time to the first token of a prompt alone."
    )
    loaded_ttft_ms: float | None = Field(
        None,
        gt=0,
        le=10**9,
        description="Longest mean time to the first token when `concurrency` clients start together.",
    )
    tpot_ms: float | None = Field(None, gt=0, le=10**9, description="Longest time per output token.")

    @property
    def has_times(self) -> bool:
        return bool(self.ttft_ms or self.loaded_ttft_ms or self.tpot_ms)


class DeploymentSpec(Schema):
    model: Source
    backend: Literal["auto", "tensorrt", "pytorch", "vllm", "cpu"] = Field(
        "auto", description="auto is the first of tensorrt, pytorch and vllm that fits."
    )
    image: Image | None = Field(None, description="Runtime image, from those that the chart allows.")
    engine: Engine = Engine.model_construct()
    gpu: Gpu = Gpu.model_construct()
    objective: Objective | None = None
    adapters: list[Adapter] = Field([], max_length=MAX_ADAPTERS)
    serving: Serving = Serving.model_construct()
    replicas: int | None = Field(None, ge=0, le=MAX_REPLICAS, description="Default: 1.")
    autoscaling: Autoscaling | None = None
    rollout: Rollout = Rollout.model_construct()
    gateway: GatewayOptions = GatewayOptions.model_construct()
    peers: list[Peer] = Field([], max_length=32)
    store: Store = Store.model_construct()
    service_account_name: ObjectName | None = Field(None, description="For every pod. Default: the chart's.")
    image_pull_secrets: list[SecretReference] | None = Field(
        None, max_length=16, description="For every pod. Default: the chart's."
    )
    pod: PodSettings = PodSettings.model_construct()
    build: BuildSettings = BuildSettings.model_construct()
    suspend: bool = Field(False, description="Stops all pods and GPU Jobs, and keeps the engine.")

    rules = (
        Rule(
            "set replicas or autoscaling, not both",
            "!(has(self.replicas) && has(self.autoscaling))",
            lambda spec: spec.replicas is None or spec.autoscaling is None,
        ),
        Rule(
            "objective contradicts backend cpu, whose speed is not estimated; remove one",
            "!(has(self.objective) && has(self.backend) && self.backend == 'cpu')",
            lambda spec: not (spec.objective and spec.backend == "cpu"),
        ),
        Rule(
            "two adapters have the same name; rename one",
            "!has(self.adapters) || self.adapters.all(a, self.adapters.exists_one(b, b.name == a.name))",
            lambda spec: len({adapter.name for adapter in spec.adapters}) == len(spec.adapters),
        ),
        Rule(
            "serving.defaults.beamWidth must not exceed engine.maxBeamWidth; raise that",
            "!(has(self.serving) && has(self.serving.defaults) && has(self.serving.defaults.beamWidth))"
            " || self.serving.defaults.beamWidth"
            " <= (has(self.engine) && has(self.engine.maxBeamWidth) ? self.engine.maxBeamWidth : 1)",
            lambda spec: (spec.serving.defaults.beam_width or 1) <= spec.engine.max_beam_width,
        ),
        Rule(
            "gpu contradicts backend cpu; remove one",
            "!(has(self.gpu) && has(self.backend) && self.backend == 'cpu')",
            lambda spec: not ("gpu" in spec.model_fields_set and spec.backend == "cpu"),
        ),
        Rule(
            "autoscaling on KVCache contradicts backend cpu, which has no cache of a fixed size; use Concurrency",
            "!(has(self.backend) && self.backend == 'cpu' && has(self.autoscaling)"
            " && has(self.autoscaling.metrics) && self.autoscaling.metrics.exists(m, m.type == 'KVCache'))",
            lambda spec: (
                not (
                    spec.backend == "cpu"
                    and spec.autoscaling
                    and any(metric.type == "KVCache" for metric in spec.autoscaling.metrics)
                )
            ),
        ),
        Rule(
            f"pod and build may have {MAX_TOLERATIONS} tolerations between them, because Jobs get both",
            "!(has(self.pod) && has(self.pod.tolerations) && has(self.build) && has(self.build.tolerations))"
            f" || self.pod.tolerations.size() + self.build.tolerations.size() <= {MAX_TOLERATIONS}",
            lambda spec: len(spec.pod.tolerations) + len(spec.build.tolerations) <= MAX_TOLERATIONS,
        ),
    )

    @property
    def least_replicas(self) -> int:
        """While it is not idle."""
        if self.suspend:
            return 0
        if self.autoscaling:
            return max(self.autoscaling.min_replicas, 1)
        return 1 if self.replicas is None else self.replicas


class EngineReference(Schema):
    name: ObjectName


class PlanRecord(Schema):
    """What the plan was made from, so that only a relevant edit makes a new one."""

    choice: Word
    context: Word
    made_at: Timestamp
    engine: ObjectName | None = Field(
        None, description="The LLMEngine that the spec needs, if it has a plan."
    )
    passed_over: list[Text] = Field(
        [], max_length=64, description="GPUs on which no pod was scheduled in time."
    )


class ServedPlan(Schema):
    """The plan in service while an edit is on its way, so that undoing the edit builds nothing."""

    choice: Word
    plan: Plan


class Activity(Schema):
    """What scale to zero goes by, besides the requests, which only the pods know of."""

    at: Timestamp = Field(description="When it was last woken, asked to wake, or given a new revision.")
    wake: Word | None = Field(None, description="Digest of the wake annotation that was last acted on.")
    woken_at: Timestamp | None = Field(None, description="Set from a wake until a pod is ready.")


class GroupCrashes(Schema):
    """Of a revision that spans nodes, since one of its groups last became ready."""

    revision: ObjectName
    count: Count
    at: Timestamp = Field(description="When the last was seen.")
    failure: JobFailure


class Pin(Schema):
    """Keeps the pinned model through edits of the calibration uri."""

    model: Word = Field(description="Digest of spec.model and the replan annotation.")
    source: Word = Field(description="`status.source` when the model was pinned.")


class DeploymentStatus(Status):
    url: Text | None = Field(None, description="Base URL of the OpenAI API, inside the cluster.")
    replicas: Count = 0
    ready_replicas: Count = 0
    selector: Text | None = Field(None, description="Selects the pods in service.")
    engine: EngineReference | None = Field(None, description="The LLMEngine in service.")
    revision: ObjectName | None = Field(None, description="The revision in service.")
    proven: bool = Field(False, description="That revision has had a ready pod.")
    offer: Offer | None = None
    gateway: GatewayStatus | None = None
    idle: bool = Field(False, description="That revision is scaled to zero until it is woken.")
    activity: Activity | None = None
    source: Word | None = Field(None, description="Digest of the spec.model that `model` describes.")
    pin: Pin | None = None
    model: InspectedModel | None = None
    inspection: JobProgress | None = None
    adapters: list[AdapterStatus] = Field([], max_length=MAX_ADAPTERS)
    plan: Plan | None = None
    planned: PlanRecord | None = None
    served: ServedPlan | None = None
    rollout: RolloutStatus | None = None
    gate: GateStatus | None = None
    group_crashes: GroupCrashes | None = None
    log: LogLines = Field([], description="The last lines from the Job or server that failed.")


class LLMDeployment(Schema):
    """A language model, built once and served behind a Service of the same name."""

    api_version: Literal["llmoperator.dev/v1alpha1"]
    kind: Literal["LLMDeployment"]
    metadata: Metadata
    spec: DeploymentSpec
    status: DeploymentStatus = DeploymentStatus.model_construct()

    rules = (
        Rule(
            "metadata.name also names a Service: use at most 63 lower-case letters, digits and hyphens,"
            " starting with a letter and not ending with a hyphen",
            f"self.metadata.name.matches('{_SERVICE_NAME}')",
            lambda resource: re.fullmatch(_SERVICE_NAME, resource.metadata.name),
        ),
    )
