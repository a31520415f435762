"""The build flags of NVIDIA's performance tuning guide that leave a model's quality as it is."""

from llm_operator.api.plan import BuildFlag
from llm_operator.runtimes import extra_args
from llm_operator.runtimes.protocol import Recipe
from llm_operator.runtimes.tensorrt import building
from llm_operator.runtimes.tensorrt.quantization import formats

HOPPER = 90
# trtllm-build makes a profile for each of these that is below max_num_tokens, and one for the rest.
PROFILE_TOKENS = (64, 128, 256, 512, 1024)
# Assumed. Profiles share their activations, but each has an execution context and kernels of its own.
PROFILE_BYTES = 64 * 2**20
# Buffers of max_num_tokens hidden states, in 16 bits.
_HIDDEN_BUFFERS: dict[BuildFlag, int] = {"reduce_fusion": 1, "user_buffer": 2}


def flags_for(recipe: Recipe, compute_capability: int, *, nvlink: bool) -> list[BuildFlag]:
    """Those that apply, less those that spec.engine.extraArgs.build decides."""
    facts, options = recipe.facts, recipe.options
    if facts.encoder_layers or not formats.has_fused_attention(options):
        return []
    given = extra_args.parse(options.extra_args.build, building.EXTRA_FLAGS)
    weights = formats.weight_format(options) or facts.published_quantization
    # The guide also names Mistral, for which trtllm-build switches it off again.
    fuses = (
        facts.architecture == "LlamaForCausalLM"
        and recipe.tensor_parallel > 1
        and weights in (None, "fp8", "nvfp4")
        and given.get("--reduce_fusion") != "disable"
    )
    # The all-reduce then hands each layer its input in FP8, which a 16-bit layer or an adapter cannot use.
    all_in_fp8 = (
        options.quantization is not None
        and weights == "fp8"
        and not (options.quantization.exclude_layers or options.lora)
    )
    applies: dict[BuildFlag, bool] = {
        "multiple_profiles": options.max_num_tokens > PROFILE_TOKENS[0] and "--opt_num_tokens" not in given,
        "reduce_fusion": fuses,
        # The ranks write to each other's memory.
        "user_buffer": fuses and all_in_fp8 and nvlink and compute_capability >= HOPPER,
    }
    return [flag for flag, holds in applies.items() if holds and f"--{flag}" not in given]


def memory_bytes(recipe: Recipe) -> int:
    """What the engine's flags take on each GPU."""
    flags, tokens = recipe.options.build_flags, recipe.options.max_num_tokens
    profiles = sum(size < tokens for size in PROFILE_TOKENS) if "multiple_profiles" in flags else 0
    buffers = sum(_HIDDEN_BUFFERS.get(flag, 0) for flag in flags)
    return profiles * PROFILE_BYTES + buffers * tokens * recipe.facts.hidden_size * 2
