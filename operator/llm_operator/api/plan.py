"""The planner's choice, as the status and an LLMEngine hold it."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from llm_operator.api.facts import Amendments, Size
from llm_operator.api.pods import Toleration
from llm_operator.api.schema import Arguments, Count, LabelValue, ObjectName, Rule, Schema, Text, Word
from llm_operator.api.sources import NO_SECRET_ON_A_CLAIM, BucketSecret, FilesUri

Backend = Literal["tensorrt", "pytorch", "vllm", "cpu"]
LoraModule = Literal["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
Dtype = Literal["float16", "bfloat16", "float32"]
QuantizationFormat = Literal["fp8", "int8_sq", "int8_wo", "int4_wo", "int4_awq", "w4a8_awq", "nvfp4"]
LayerPattern = Annotated[str, Field(max_length=128, pattern=r"^[A-Za-z0-9_.*]+$")]
BuildFlag = Literal["multiple_profiles", "reduce_fusion", "user_buffer"]
Link = Literal["Guaranteed", "BestEffort", "None"]
Image = Annotated[str, Field(max_length=512, pattern=r"^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$")]


class Calibration(Schema):
    """The text from which a quantization takes its scales. It should resemble real requests."""

    uri: FilesUri | None = Field(
        None,
        description="On a claim or in a bucket: JSON Lines, a JSON array or plain text. Default: a built-in text.",
    )
    secret_name: BucketSecret = None
    samples: int | None = Field(None, ge=1, le=8192, description="Most samples to use. Default: 512.")

    rules = (NO_SECRET_ON_A_CLAIM,)


class Quantization(Schema):
    """Left out, the model is built as published."""

    format: QuantizationFormat | None = Field(
        None, description="Of the weights. The cpu backend takes int8_wo."
    )
    kv_cache: Literal["fp8", "int8"] | None = Field(None, description="Of the KV cache. Default: 16 bits.")
    group_size: Literal[64, 128] | None = Field(
        None, description="Weights that share a scale in int4_awq and w4a8_awq. Default: 128."
    )
    calibration: Calibration | None = None
    exclude_layers: list[LayerPattern] = Field(
        [], max_length=64, description="Layers to keep in 16 bits, as patterns such as model.layers.0.*."
    )

    rules = (
        Rule(
            "set format, kvCache or both",
            "has(self.format) || has(self.kvCache)",
            lambda quantization: quantization.format or quantization.kv_cache,
        ),
        Rule(
            "groupSize applies only to the formats int4_awq and w4a8_awq; remove it",
            "!has(self.groupSize) || (has(self.format) && self.format.endsWith('_awq'))",
            lambda quantization: not quantization.group_size or (quantization.format or "").endswith("_awq"),
        ),
    )


class BuildArguments(Schema):
    """Further flags for the build programs. Flags that the operator sets, or that name a path, are refused."""

    convert: Arguments = Field([], description="For convert_checkpoint.py.")
    quantize: Arguments = Field([], description="For quantize.py.")
    build: Arguments = Field([], description="For trtllm-build.")


class Lora(Schema):
    """The adapters that an engine can take. Default: these defaults, as soon as there is an adapter."""

    max_rank: int = Field(64, ge=1, le=512, description="The largest `r`.")
    target_modules: list[LoraModule] = Field([], max_length=7, description="In PEFT's names. Default: all.")

    @property
    def modules(self) -> list[str]:
        return sorted(set(self.target_modules or get_args(LoraModule)))


class EngineOptions(Schema):
    """spec.engine with every choice made."""

    dtype: Dtype
    max_seq_len: Size
    max_batch_size: Size
    max_beam_width: Size
    max_num_tokens: Size = Field(description="Most tokens in one forward pass.")
    quantization: Quantization | None = None
    lora: Lora | None = None
    extra_args: BuildArguments = BuildArguments.model_construct()
    amendments: Amendments | None = Field(None, description="Of the model's files that it is made from.")
    build_flags: list[BuildFlag] = Field([], max_length=3, description="Enabled in trtllm-build, for speed.")
    build_version: Size = Field(1, description="Raised where today's build gives other bytes than before.")


class NodeRequirement(Schema):
    key: Text
    operator: Literal["Gt", "NotIn", "DoesNotExist"]
    values: list[LabelValue] = Field([], max_length=64)


class Gpus(Schema):
    """The GPUs of one pod, and how it finds them."""

    product: LabelValue = Field(description="The card, without a MIG or sharing suffix.")
    kind: Literal["Whole", "MIG", "TimeSliced", "MPS", "vGPU"]
    resource: Word
    mig_profile: LabelValue | None = None
    count: Size
    compute_capability: Count = Field(description="90 stands for 9.0.")
    pool: ObjectName | None = Field(
        None, description="One of the chart's gpuPools. Pods then require only its selector."
    )
    node_selector: dict[str, LabelValue] = Field(
        max_length=32, description="The labels that tell nodes with these GPUs from others."
    )
    node_requirements: list[NodeRequirement] = Field(
        [], max_length=8, description="Such as the least driver."
    )
    tolerations: list[Toleration] = Field([], max_length=32, description="The pool's.")

    @property
    def placement(self) -> list[object]:
        """What calls for new pods when it changes. A requirement follows from the image, so it is left out."""
        return [self.resource, self.node_selector, [each.to_json() for each in self.tolerations]]


class GpuPlan(Gpus):
    """The GPUs of one replica: `count` in each of its pods."""

    tensor_parallel: Size
    pipeline_parallel: Size
    nvlink: Link = Field(description="Whether every pair of the pod's GPUs is linked.")
    nvlink_assumed: bool = Field(
        False, description="No label gives the links of this SXM board, so pods require none."
    )
    nodes: int = Field(
        1, ge=1, le=64, description="Above 1, a replica is a LeaderWorkerSet's group of so many pods."
    )


class MemoryPlan(Schema):
    """Memory per GPU; for the cpu backend, per pod."""

    weights_mib: Count
    runtime_mib: Count
    kv_cache_mib: Count
    available_mib: Count


class HostPlan(Schema):
    """What the pods need besides GPUs."""

    build_memory_mib: Count
    server_memory_mib: Count
    quantize_memory_mib: Count | None = None
    adapter_memory_mib: Count = Field(0, description="What each adapter adds to a server.")
    adapter_disk_mib: Count = Field(0, description="What each adapter adds to a server's scratch space.")
    frontend_workers: Size = Field(1, description="Processes that stream the tokens of a full batch.")
    frontend_millicores: Size = Field(500, description="The frontend's CPU request.")
    server_cpu_limit_factor: Size | None = Field(
        None, description="Set under a quota on limits.cpu: a serving container's limit over its request."
    )
    build_cpu_limit_factor: Size | None = Field(None, description="The same for the quantize and build Jobs.")
    served_mib: Count = Field(0, description="What a server reads from the store.")
    scratch_mib: Count = Field(description="Disk that a build needs while it runs.")
    store_mib: Count = Field(description="The weights, a calibrated checkpoint and the engine together.")


class Estimate(Schema):
    """Means for one replica, under the load of spec.objective or its defaults."""

    ttft_ms: float = Field(description="Time to the first token of one prompt alone.")
    loaded_ttft_ms: float | None = Field(None, description="Time to the first token at the concurrency.")
    tpot_ms: float = Field(description="Time per output token at the concurrency.")
    tokens_per_second: float = Field(
        description="Output tokens of all requests together, at the concurrency."
    )


class Plan(Schema):
    """How and where the model runs. It changes only with an edit that bears on it."""

    backend: Backend
    backend_reason: Text | None = Field(None, description="Why `auto` passed over the backends before it.")
    image: Image
    engine: EngineOptions
    gpu: GpuPlan | None = None
    calibration: Gpus | None = Field(None, description="For the quantize Job, which holds the whole model.")
    memory: MemoryPlan
    host: HostPlan
    estimate: Estimate | None = Field(None, description="Absent where the hardware's speed is not known.")
    no_estimate: Text | None = Field(None, description="Why a plan with GPUs has no estimate.")
    concurrency: Count = Field(description="Requests that one replica can run at once.")
    scaling_concurrency: Size | None = Field(
        None, description="Takes its place in the default autoscaling target, if the default batch has grown."
    )
    kv_cache_tokens: Count | None = Field(None, description="Set on a shared GPU: the KV cache's cap.")
    node: ObjectName | None = Field(None, description="Set when the store's claim is ReadWriteOnce.")
