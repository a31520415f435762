"""The file for `trtllm-serve --config`. Its keys are fields of TorchLlmArgs, which refuses any other."""

from typing import Any

from llm_operator.api.serving import Serving
from llm_operator.runtimes import engineless
from llm_operator.runtimes.protocol import Recipe, Workspace
from llm_operator.runtimes.pytorch import families, offload, speculation
from llm_operator.runtimes.tensorrt import lora

_FIXED = {
    "trust_remote_code": False,
    # Sampling defaults are the frontend's. The end tokens in generation_config.json still apply.
    "generation_config": "trtllm",
    # Without one, a request's schema is dropped silently.
    "guided_decoding_backend": "xgrammar",
    # The first adds /prometheus/metrics, and the second its gauges of the KV cache and the queue.
    "return_perf_metrics": True,
    "enable_iter_perf_stats": True,
}


def settings(
    recipe: Recipe, serving: Serving, workspace: Workspace, kv_cache_tokens: int | None, adapters: int
) -> dict[str, Any]:
    options = recipe.options
    # Without padding, only batches of a captured size run as a graph.
    graphs = {"max_batch_size": options.max_batch_size, "enable_padding": True}
    return {
        **_FIXED,
        "dtype": options.dtype,
        "max_seq_len": options.max_seq_len,
        "max_batch_size": options.max_batch_size,
        "max_num_tokens": options.max_num_tokens,
        "tensor_parallel_size": recipe.tensor_parallel,
        "pipeline_parallel_size": recipe.pipeline_parallel,
        "enable_chunked_prefill": serving.chunked_prefill,
        "cuda_graph_config": None if serving.eager else graphs,
        "kv_cache_config": _kv_cache(recipe, serving, kv_cache_tokens),
        **_experts(recipe),
        **_adapters(recipe, adapters),
        **speculation.settings(recipe, workspace),
    }


def _kv_cache(recipe: Recipe, serving: Serving, tokens: int | None) -> dict[str, Any]:
    cache: dict[str, Any] = {
        "free_gpu_memory_fraction": serving.kv_cache_fraction,
        "dtype": "fp8" if engineless.has_fp8_cache(recipe.options) else "auto",
    }
    # Never set to true, which would overrule a model that switches it off for itself.
    if not serving.prefix_cache or recipe.facts.architecture in families.WITHOUT_PREFIX_CACHE:
        cache["enable_block_reuse"] = False
    if tokens is not None:
        # It takes the smaller of this and its fraction of the free memory.
        cache["max_tokens"] = tokens
    return cache | offload.settings(recipe, serving)


def _experts(recipe: Recipe) -> dict[str, Any]:
    """NVIDIA supports DeepSeek's FP8 on data-centre Blackwell with these kernels only."""
    facts = recipe.facts
    is_deepseek_fp8 = facts.architecture == "DeepseekV3ForCausalLM" and facts.published_as == "fp8"
    if is_deepseek_fp8 and recipe.compute_capability in families.DATA_CENTRE_BLACKWELL:
        return {"moe_config": {"backend": "DEEPGEMM"}}
    return {}


def _adapters(recipe: Recipe, adapters: int) -> dict[str, Any]:
    """Requests name an adapter's folder. Both caches hold every adapter, so each is read once."""
    if not (adapters and (limits := recipe.options.lora)):
        return {}
    config = {
        "lora_target_modules": lora.target_modules(limits),
        "max_lora_rank": limits.max_rank,
        "max_loras": adapters,
        "max_cpu_loras": adapters,
    }
    return {"enable_lora": True, "lora_config": config}
