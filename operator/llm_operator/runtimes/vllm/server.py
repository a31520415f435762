"""The Triton model repository of the vLLM backend, and the command that serves it."""

import json
from typing import Any

from llm_operator.api.frontend import Ports
from llm_operator.api.serving import Serving
from llm_operator.runtimes import engineless, kv_cache, triton
from llm_operator.runtimes.protocol import Recipe, Script, Workspace

MODEL = "vllm"
# The only values that max_lora_rank takes.
LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
# The backend adds its tensors itself. With KIND_MODEL, vLLM gets all of the container's GPUs.
_CONFIG = """\
backend: "vllm"
instance_group [{ count: 1, kind: KIND_MODEL }]
parameters { key: "REPORT_CUSTOM_METRICS" value { string_value: "true" } }
"""
_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    # Otherwise it opens its own ports on the pod's address.
    "VLLM_HOST_IP": "127.0.0.1",
}


def max_prompt_tokens(recipe: Recipe, serving: Serving) -> int:
    return recipe.options.max_seq_len - 1


def repository_script(
    recipe: Recipe,
    serving: Serving,
    workspace: Workspace,
    kv_cache_tokens: int | None = None,
    adapters: int = 0,
) -> Script:
    folder = f"{engineless.repository(workspace)}/{MODEL}"
    arguments = _arguments(recipe, serving, workspace) | _memory(recipe, serving, kv_cache_tokens)
    files = {f"{folder}/config.pbtxt": _CONFIG}
    if adapters and (lora := recipe.options.lora):
        rank = next(rank for rank in LORA_RANKS if rank >= lora.max_rank)
        arguments |= {"enable_lora": True, "max_loras": adapters, "max_lora_rank": rank}
        paths = {str(number): workspace.adapter(number) for number in range(1, adapters + 1)}
        files[f"{folder}/1/multi_lora.json"] = json.dumps(paths)
    files[f"{folder}/1/model.json"] = json.dumps(arguments)
    return Script(files=files, env=engineless.ENVIRONMENT | _ENVIRONMENT)


def command(recipe: Recipe, serving: Serving, workspace: Workspace, ports: Ports) -> list[str]:
    return [triton.SERVER, *triton.base_command_flags(engineless.repository(workspace), ports, serving)]


def _arguments(recipe: Recipe, serving: Serving, workspace: Workspace) -> dict[str, Any]:
    """Fields of AsyncEngineArgs."""
    options = recipe.options
    arguments: dict[str, Any] = {
        "model": workspace.model,
        "load_format": "safetensors",
        "trust_remote_code": False,
        "dtype": options.dtype,
        "max_model_len": options.max_seq_len,
        "max_num_seqs": options.max_batch_size,
        "max_num_batched_tokens": options.max_num_tokens,
        "tensor_parallel_size": recipe.tensor_parallel,
        "pipeline_parallel_size": recipe.pipeline_parallel,
        "kv_cache_dtype": "fp8" if engineless.has_fp8_cache(options) else "auto",
        "enable_prefix_caching": serving.prefix_cache,
        "enable_chunked_prefill": serving.chunked_prefill,
        "enforce_eager": not serving.cuda_graphs,
    }
    if recipe.ranks > 1:
        arguments["distributed_executor_backend"] = "mp"
    if recipe.facts.takes_images:
        # Otherwise it keeps GPU memory for a video, which Triton cannot pass, and 4 GiB of the pod's twice.
        arguments |= {"limit_mm_per_prompt": {"video": 0}, "mm_processor_cache_gb": 0}
    return arguments


def _memory(recipe: Recipe, serving: Serving, kv_cache_tokens: int | None) -> dict[str, Any]:
    if kv_cache_tokens is None:
        return {"gpu_memory_utilization": serving.kv_cache_fraction}
    # The fraction then sizes nothing, but vLLM still refuses to start unless that much of the GPU is free.
    return {
        "kv_cache_memory_bytes": kv_cache_tokens * kv_cache.bytes_per_token(recipe),
        "gpu_memory_utilization": 0.01,
    }
