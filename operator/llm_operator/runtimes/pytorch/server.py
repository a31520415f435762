"""The Triton model repository around the image's llmapi model, and the command that serves it."""

import json
from importlib import resources
from typing import Any

from llm_operator.api.frontend import Ports
from llm_operator.api.serving import Serving
from llm_operator.portable.launch import Step
from llm_operator.runtimes import engineless, triton
from llm_operator.runtimes.protocol import Recipe, Script, Workspace

MODEL = "tensorrt_llm"
TEMPLATE = f"/app/all_models/llmapi/{MODEL}"


def max_prompt_tokens(recipe: Recipe, serving: Serving) -> int:
    longest = recipe.options.max_seq_len - 1
    return longest if _is_chunked(recipe, serving) else min(longest, recipe.options.max_num_tokens)


def repository_script(
    recipe: Recipe,
    serving: Serving,
    workspace: Workspace,
    kv_cache_tokens: int | None = None,
    adapters: int = 0,
) -> Script:
    folder, program = (
        f"{engineless.repository(workspace)}/{MODEL}",
        f"{workspace.root}/programs/copy_model.py",
    )
    # The model takes one prompt per request, and does its own batching.
    settings = {"triton_config": {"max_batch_size": 0, "decoupled": True}}
    settings |= _arguments(recipe, serving, workspace, kv_cache_tokens)
    return Script(
        steps=[Step("Copying the llmapi model", ["python3", program, TEMPLATE, folder])],
        files={
            program: (resources.files(__package__) / "image/copy_model.py").read_text(encoding="utf-8"),
            f"{folder}/1/model.yaml": json.dumps(settings),
        },
        env=engineless.ENVIRONMENT,
    )


def command(
    recipe: Recipe,
    serving: Serving,
    workspace: Workspace,
    ports: Ports,
    kv_cache_tokens: int | None = None,
    adapters: int = 0,
) -> list[str]:
    """trtllm-llmapi-launch runs Triton on rank 0, and a worker for it on every rank."""
    # Open MPI counts cores as slots, and would pin each rank with all its threads to one.
    ranks = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", str(recipe.ranks)]
    flags = triton.base_command_flags(engineless.repository(workspace), ports, serving)
    flags += triton.own_gpu_flags(recipe.ranks) if recipe.ranks > 1 else []
    return [*ranks, "trtllm-llmapi-launch", triton.SERVER, *flags]


def _is_chunked(recipe: Recipe, serving: Serving) -> bool:
    return serving.chunked_prefill and not recipe.facts.latent_size


def _arguments(
    recipe: Recipe, serving: Serving, workspace: Workspace, kv_cache_tokens: int | None
) -> dict[str, Any]:
    """Arguments of tensorrt_llm.LLM."""
    options = recipe.options
    cache: dict[str, Any] = {
        "free_gpu_memory_fraction": serving.kv_cache_fraction,
        "enable_block_reuse": serving.prefix_cache,
        "dtype": "fp8" if engineless.has_fp8_cache(options) else "auto",
    }
    if kv_cache_tokens is not None:
        # It takes the smaller of this and its fraction of the free memory.
        cache["max_tokens"] = kv_cache_tokens
    return {
        "model": workspace.model,
        "backend": "pytorch",
        "trust_remote_code": False,
        "dtype": options.dtype,
        "max_seq_len": options.max_seq_len,
        "max_batch_size": options.max_batch_size,
        "max_num_tokens": options.max_num_tokens,
        "tensor_parallel_size": recipe.tensor_parallel,
        "pipeline_parallel_size": recipe.pipeline_parallel,
        "kv_cache_config": cache,
        "enable_chunked_prefill": _is_chunked(recipe, serving),
        "cuda_graph_config": None if serving.eager else {"max_batch_size": options.max_batch_size},
        # One response per token: nothing else tells their number.
        "stream_interval": 1,
    }
