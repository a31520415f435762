"""The part of TorchLlmArgs that the operator has a use for, with upstream's defaults."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

LoraModule = Literal["attn_q", "attn_k", "attn_v", "attn_dense", "mlp_h_to_4h", "mlp_gate", "mlp_4h_to_h"]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class KvCacheConfig(Strict):
    free_gpu_memory_fraction: float = Field(0.9, gt=0, lt=1)
    enable_block_reuse: bool = True
    max_tokens: PositiveInt | None = None
    host_cache_size: int | None = None
    dtype: Literal["auto", "fp8", "nvfp4"] = "auto"


class CudaGraphConfig(Strict):
    max_batch_size: int = 0
    enable_padding: bool = False


class MoeConfig(Strict):
    backend: Literal["AUTO", "CUTLASS", "CUTEDSL", "TRTLLM", "DEEPGEMM", "TRITON"] = "AUTO"


class LoraConfig(Strict):
    lora_target_modules: list[LoraModule] = Field(min_length=1)
    max_lora_rank: PositiveInt = 64
    max_loras: PositiveInt | None = None
    max_cpu_loras: PositiveInt | None = None


class Decoding(Strict):
    max_draft_len: PositiveInt
    enable_penalty: bool = False


class NGram(Decoding):
    decoding_type: Literal["NGram"]
    max_matching_ngram_size: PositiveInt = 2
    is_public_pool: bool = True


class Mtp(Decoding):
    decoding_type: Literal["MTP"]


class Eagle3(Decoding):
    decoding_type: Literal["Eagle3"]
    speculative_model: str
    eagle3_layers_to_capture: set[int] | None = None


class LlmArgs(Strict):
    trust_remote_code: bool = False
    generation_config: Literal["auto", "trtllm"] = "trtllm"
    guided_decoding_backend: Literal["xgrammar", "llguidance"] | None = None
    return_perf_metrics: bool = False
    enable_iter_perf_stats: bool = False
    dtype: Literal["auto", "float16", "bfloat16", "float32"] = "auto"
    max_seq_len: PositiveInt
    max_batch_size: PositiveInt = 2048
    max_num_tokens: PositiveInt = 8192
    tensor_parallel_size: PositiveInt = 1
    pipeline_parallel_size: PositiveInt = 1
    enable_chunked_prefill: bool = False
    disable_overlap_scheduler: bool = False
    cuda_graph_config: CudaGraphConfig | None = CudaGraphConfig()
    kv_cache_config: KvCacheConfig = KvCacheConfig()
    moe_config: MoeConfig = MoeConfig()
    enable_lora: bool = False
    lora_config: LoraConfig | None = None
    speculative_config: Annotated[NGram | Mtp | Eagle3, Field(discriminator="decoding_type")] | None = None
