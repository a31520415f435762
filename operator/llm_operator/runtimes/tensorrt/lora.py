"""LoRA: what an engine needs to take adapters, and how a server loads them."""

import math

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions, Lora
from llm_operator.portable.launch import Step
from llm_operator.runtimes.protocol import Recipe, Workspace
from llm_operator.runtimes.tensorrt.quantization import formats

CONVERT = "/app/examples/hf_lora_convert.py"
# Despite the names, TensorRT-LLM's "gate" is PEFT's up_proj.
MODULES = {
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_dense",
    "gate_proj": "mlp_h_to_4h",
    "up_proj": "mlp_gate",
    "down_proj": "mlp_4h_to_h",
}
_FUSED = {"q_proj", "k_proj", "v_proj"}
# The others have experts, fused or differently named projections, or overflow in float16.
ARCHITECTURES = ("LlamaForCausalLM", "MistralForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM")
# Their matrix layers take no adapter.
_WITHOUT_LORA = ("nvfp4", "fbgemm_fp8")
# Weights must have the engine's type, and the backend reads no bfloat16 from a .npy file.
DTYPE, _BYTES = "float16", 2

# The cache on the GPU is set as a share of the free memory, which only the running server knows.
# It must hold one adapter, and is sized to do so once this much is free.
_LEAST_FREE_BYTES = 4 << 30
_GPU_FRACTIONS = (0.05, 0.5)


def check_options(facts: ModelFacts, options: EngineOptions) -> str | None:
    """The cause and the fix."""
    if options.lora is None:
        return None
    remove = "remove spec.adapters and spec.engine.lora"
    if facts.encoder_layers:
        return f"No backend takes adapters on an encoder-decoder model; {remove}."
    if facts.architecture not in ARCHITECTURES:
        return (
            f"The tensorrt backend takes adapters for {', '.join(ARCHITECTURES)}, not for "
            f"{facts.architecture}. Change spec.backend, or {remove}."
        )
    if (name := formats.weight_format(options) or facts.published_quantization) in _WITHOUT_LORA:
        return (
            f"TensorRT-LLM takes no adapter over {name} weights. Set spec.engine.quantization.format to "
            f"fp8 on an unquantized model, or {remove}."
        )
    if options.dtype != DTYPE:
        return f"The tensorrt backend takes no adapter in {options.dtype}. Set spec.engine.dtype to {DTYPE}."
    if "o_proj" in options.lora.modules and facts.attention_heads * facts.head_size != facts.hidden_size:
        return (
            "TensorRT-LLM takes an adapter's o_proj for a square matrix, and this model's is not. "
            "Leave it out of spec.engine.lora.targetModules, or change spec.backend."
        )
    # The converter takes a matrix's shorter side for the rank.
    narrowest = min(min(_shapes(facts, 1)[name]) for name in options.lora.modules)
    if options.lora.max_rank > narrowest:
        return (
            f"spec.engine.lora.maxRank is {options.lora.max_rank}, but a target module is only "
            f"{narrowest} wide. Lower it."
        )
    return None


def check_tensor(recipe: Recipe) -> str | None:
    heads = recipe.facts.kv_heads
    if recipe.options.lora and recipe.tensor_parallel > heads:
        return f"adapters cannot be copied along with the model's {heads} key-value heads"
    return None


def target_modules(lora: Lora) -> list[str]:
    return [MODULES[name] for name in _built_modules(lora)]


def build_arguments(lora: Lora | None) -> list[str]:
    if lora is None:
        return []
    targets = target_modules(lora)
    return ["--lora_plugin", DTYPE, "--max_lora_rank", str(lora.max_rank), "--lora_target_modules", *targets]


def conversions(workspace: Workspace, adapters: int) -> list[Step]:
    """The name of an adapter's folder is the `lora_task_id` that asks for it."""
    return [
        Step(
            f"Converting adapter {number}",
            [
                *("python3", CONVERT, "--in-file", workspace.adapter(number)),
                *("--out-dir", f"{_folder(workspace)}/{number}", "--storage-type", DTYPE),
            ],
        )
        for number in range(1, adapters + 1)
    ]


def cache_settings(recipe: Recipe, workspace: Workspace, adapters: int) -> dict[str, str | float]:
    """An adapter that leaves the host's cache is gone for good. The GPU's cache refills from it."""
    if (lora := recipe.options.lora) is None:
        return {}
    return {
        "lora_prefetch_dir": _folder(workspace),
        "lora_cache_max_adapter_size": lora.max_rank,
        # This makes a page large enough for any adapter.
        "lora_cache_optimal_adapter_size": lora.max_rank,
        # The backend wants a page even with no adapter.
        "lora_cache_host_memory_bytes": (adapters + 1) * cache_page_bytes(recipe),
        "lora_cache_gpu_memory_fraction": gpu_fraction(recipe),
    }


def cache_page_bytes(recipe: Recipe) -> int:
    """What one adapter takes in one rank's cache, whose rows are as wide as the smallest module."""
    if (lora := recipe.options.lora) is None:
        return 0
    widths = _widths(recipe.facts, lora, recipe.tensor_parallel)
    row = min(widths)
    rows = sum(math.ceil(width / row) for width in widths) * lora.max_rank
    return rows * row * recipe.facts.layers // recipe.pipeline_parallel * _BYTES


def gpu_fraction(recipe: Recipe) -> float:
    """The cache's share of the GPU memory left after loading. The KV cache takes its own from the rest."""
    if recipe.options.lora is None:
        return 0
    least, most = _GPU_FRACTIONS
    return min(max(least, math.ceil(100 * cache_page_bytes(recipe) / _LEAST_FREE_BYTES) / 100), most)


def _folder(workspace: Workspace) -> str:
    return f"{workspace.root}/adapters"


def _built_modules(lora: Lora) -> list[str]:
    """The engine has all three of q, k and v, or none."""
    named = set(lora.modules)
    return sorted(named | _FUSED if named & _FUSED else named)


def _widths(facts: ModelFacts, lora: Lora, tensor_parallel: int) -> list[int]:
    return [sum(_shapes(facts, tensor_parallel)[name]) for name in _built_modules(lora)]


def _shapes(facts: ModelFacts, tensor_parallel: int) -> dict[str, tuple[int, int]]:
    """Each module's inputs and outputs on one rank."""
    hidden, inner = facts.hidden_size, facts.intermediate_size // tensor_parallel
    query, key = (n * facts.head_size // tensor_parallel for n in (facts.attention_heads, facts.kv_heads))
    return {
        "q_proj": (hidden, query),
        "k_proj": (hidden, key),
        "v_proj": (hidden, key),
        "o_proj": (query, hidden),
        "gate_proj": (hidden, inner),
        "up_proj": (hidden, inner),
        "down_proj": (inner, hidden),
    }
