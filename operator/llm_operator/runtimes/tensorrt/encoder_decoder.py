"""Encoder-decoder models: one checkpoint and one engine for each half."""

from llm_operator.api.facts import ModelFacts
from llm_operator.api.plan import EngineOptions
from llm_operator.runtimes.protocol import Recipe, Workspace
from llm_operator.runtimes.tensorrt.families import CONVERTERS, T5
from llm_operator.runtimes.tensorrt.quantization.formats import has_fused_attention

# BART and mBART start with the end token, and then a forced first one such as the target language.
MAX_START_TOKENS = 2


def is_t5(facts: ModelFacts) -> bool:
    return CONVERTERS.get(facts.architecture) is T5


def check_options(facts: ModelFacts, options: EngineOptions) -> str | None:
    if not facts.encoder_layers:
        return None
    if options.quantization:
        return (
            "spec.engine.quantization: the tensorrt backend quantizes no encoder-decoder model. NVIDIA's "
            "converter would accept int8_wo or int4_wo and write 16-bit weights. Remove the field."
        )
    if options.max_seq_len <= MAX_START_TOKENS:
        return f"spec.engine.maxSeqLen must exceed the decoder's {MAX_START_TOKENS} start tokens. Raise it."
    return None


def check_tensor(recipe: Recipe) -> str | None:
    # The converter pads BART's vocabulary, but not T5's.
    if is_t5(recipe.facts) and recipe.facts.vocab_size % recipe.tensor_parallel:
        return f"the model's vocabulary of {recipe.facts.vocab_size} does not divide by it"
    return None


def build_flags(recipe: Recipe) -> dict[str, dict[str, object]]:
    """By the name of each half's folder, in the checkpoint and in the engine."""
    options, length = recipe.options, recipe.options.max_seq_len
    # The fused kernels have no relative attention bias.
    fused = has_fused_attention(options) and not is_t5(recipe.facts)
    both: dict[str, object] = {
        "--moe_plugin": "disable",
        **dict.fromkeys(
            ("--gemm_plugin", "--bert_attention_plugin", "--gpt_attention_plugin"), options.dtype
        ),
        "--context_fmha": "enable" if fused else "disable",
        # The encoder reads a prompt in one pass.
        "--max_num_tokens": max(options.max_num_tokens, length),
    }
    return {
        "encoder": both | {"--kv_cache_type": "disabled", "--max_input_len": length},
        "decoder": both
        | {
            "--kv_cache_type": "paged",
            "--max_input_len": MAX_START_TOKENS,
            "--max_encoder_input_len": length,
        },
    }


def engine_settings(workspace: Workspace) -> dict[str, str | float]:
    return {
        "engine_dir": f"{workspace.engine}/decoder",
        "encoder_engine_dir": f"{workspace.engine}/encoder",
        # A prompt may be as long as an answer.
        "cross_kv_cache_fraction": 0.5,
    }
