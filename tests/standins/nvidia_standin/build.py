"""trtllm-build. A rank's engine is a small JSON file that says what it was built on."""

import json
from pathlib import Path

from . import lookahead, machine
from .convert import read_header
from .flags import parser_for
from .machine import Refusal

NOT_ON_SM100 = ("gemm_swiglu_plugin", "fp8_rowwise_gemm_plugin", "low_latency_gemm_plugin")
NOT_ON_SM100 += ("low_latency_gemm_swiglu_plugin", "bert_context_fmha_fp32_acc")
INTEGER = ("W8A16", "W4A16", "W4A16_AWQ", "W4A16_GPTQ", "W4A8_AWQ", "INT8")
# The first and last compute capability with kernels for an algorithm.
KERNELS = {
    "FP8": (89, 999),
    "FP8_PER_CHANNEL_PER_TOKEN": (90, 90),
    "NVFP4": (100, 999),
    "W4A16_AWQ": (80, 90),
    "W4A16_GPTQ": (80, 90),
    "W4A8_AWQ": (89, 90),
}
WITH_FP8_ATTENTION = ("FP8", "W4A8_AWQ", "NVFP4")
WITHOUT_LORA = {"NVFP4": "FP4Linear", "FP8_PER_CHANNEL_PER_TOKEN": "SmoothQuantLinear"}
QKV = {"attn_q", "attn_k", "attn_v"}


def main():
    args = parser_for("trtllm-build").parse_args()
    gpu = machine.require_gpus()
    machine.obey_faults("build")
    source = Path(args.checkpoint_dir or "/nowhere")
    if not (source / "config.json").is_file():
        raise Refusal("FileNotFoundError: --checkpoint_dir holds no config.json")
    checkpoint = json.loads((source / "config.json").read_text())
    _check_flags(args, checkpoint)
    _check_model(args, checkpoint)
    lookahead.check_build(args, checkpoint)
    _check_gpu(args, checkpoint, gpu["computeCapability"])

    output, ranks = Path(args.output_dir), checkpoint["mapping"]["world_size"]
    output.mkdir(parents=True, exist_ok=True)
    config = {"version": "1.2.1", "pretrained_config": checkpoint, "build_config": _limits(args, checkpoint)}
    (output / "config.json").write_text(json.dumps(config, indent=4))
    for rank in range(ranks):
        weight_bytes = int(read_header(source / f"rank{rank}.safetensors")["__metadata__"]["weight_bytes"])
        if weight_bytes > gpu["memoryMiB"] << 20:
            raise Refusal(
                "[TRT] [E] Error Code 2: OutOfMemory (no further information)\n"
                "[TRT-LLM] [E] Engine building failed, please check the error log."
            )
        engine = {key: gpu[key] for key in ("product", "migProfile", "computeCapability")}
        engine |= {"tensorrt": machine.tensorrt_version(), "rank": rank, "ranks": ranks}
        (output / f"rank{rank}.engine").write_text(json.dumps(engine | {"weightBytes": weight_bytes}))
    # As the real one does, so the working folder must be writable.
    Path(args.output_timing_cache).write_bytes(b"")
    print("[TRT-LLM] [I] Total time of building all engines: 00:00:00")


def _check_flags(args, checkpoint):
    swiglu = "fp8" in (args.gemm_swiglu_plugin, args.low_latency_gemm_swiglu_plugin)
    broken = {
        "--model_cls_file needs --model_cls_name": args.model_cls_file and not args.model_cls_name,
        "--multiple_profiles excludes --opt_num_tokens": args.multiple_profiles == "enable"
        and args.opt_num_tokens is not None,
        "context logits exclude draft tokens": args.max_draft_len
        and (args.gather_context_logits or args.gather_all_token_logits),
        "--streamingllm is no longer supported": args.streamingllm == "enable",
        "--pp_reduce_scatter is for Mixtral": args.pp_reduce_scatter == "enable"
        and checkpoint["architecture"] != "MixtralForCausalLM",
        "the SwiGLU plugins need --use_fused_mlp": swiglu and args.use_fused_mlp != "enable",
    }
    for rule, is_broken in broken.items():
        if is_broken:
            raise Refusal(f"RuntimeError: {rule}")


def _check_model(args, checkpoint):
    if checkpoint["architecture"] == "EncoderModel" and args.max_seq_len not in (None, args.max_input_len):
        raise Refusal("AssertionError: EncoderModel should have same --max_input_len and --max_seq_len")
    if checkpoint.get("relative_attention") and args.context_fmha == "enable":
        raise Refusal("stand-in: the fused attention kernels have no relative attention bias")
    if _has_user_buffer(args, checkpoint):
        quantization = checkpoint["quantization"]
        if quantization["quant_algo"] not in ("FP8", "NVFP4"):
            raise Refusal("AssertionError: UB must enabled with fp8 or nvfp4 model")
        if set(quantization.get("exclude_modules", ())) - {"lm_head"}:
            raise Refusal(
                "AttributeError: 'ColumnLinear' object has no attribute 'activation_scaling_factor'"
            )
    if args.lora_plugin == "disable":
        return
    if not (args.lora_target_modules or args.lora_dir):
        raise Refusal("ValueError: lora_target_modules is empty.")
    if layer := WITHOUT_LORA.get(checkpoint["quantization"]["quant_algo"]):
        raise Refusal(f"AssertionError: lora is not supported on {layer} now")


def _has_reduce_fusion(args, checkpoint):
    """Elsewhere the real one switches it off, with a warning."""
    able = checkpoint["architecture"] in ("LlamaForCausalLM", "Gemma2ForCausalLM")
    return args.reduce_fusion == "enable" and able and checkpoint["mapping"]["tp_size"] > 1


def _has_user_buffer(args, checkpoint):
    return args.user_buffer == "enable" and _has_reduce_fusion(args, checkpoint)


def _lora(args):
    if args.lora_plugin == "disable":
        return None
    modules = set(args.lora_target_modules or ())
    return {
        "max_lora_rank": args.max_lora_rank,
        "lora_target_modules": sorted(modules | QKV if modules & QKV else modules),
    }


def _check_gpu(args, checkpoint, capability):
    if capability < 80:
        raise Refusal(f"RuntimeError: unsupported SM {capability}")
    weights, cache = (checkpoint["quantization"][key] for key in ("quant_algo", "kv_cache_quant_algo"))
    if 100 <= capability < 120 and (weights in INTEGER or cache == "INT8"):
        raise Refusal("RuntimeError: INT8/INT4 quantization is not supported on SM>=100.")
    if 100 <= capability < 120 and weights == "W8A8_SQ_PER_CHANNEL":
        raise Refusal("RuntimeError: SmoothQuant is not supported on SM>=100.")
    first, last = KERNELS.get(weights, (80, 999))
    if not first <= capability <= last:
        raise Refusal(f"stand-in: SM {capability} has no kernels for {weights}")
    if capability == 100 and any(getattr(args, plugin) != "disable" for plugin in NOT_ON_SM100):
        raise Refusal("NotImplementedError: a plugin is not supported on SM 100.")


def _limits(args, checkpoint):
    max_seq_len = args.max_seq_len or checkpoint["max_position_embeddings"]
    fused = args.context_fmha == "enable"
    weights, cache = (checkpoint["quantization"][key] for key in ("quant_algo", "kv_cache_quant_algo"))
    # The real one only warns when it switches these kernels off.
    paged = fused and (cache is None or (cache == "FP8" and weights in WITH_FP8_ATTENTION))
    max_num_tokens = min(args.max_num_tokens, max_seq_len * args.max_batch_size)
    drafts = args.max_draft_len if args.speculative_decoding_mode else 0
    return {
        "max_batch_size": args.max_batch_size,
        "max_input_len": min(args.max_input_len, max_seq_len),
        "max_seq_len": max_seq_len + drafts,
        "max_num_tokens": max(max_num_tokens, args.max_batch_size * (drafts + 1))
        if drafts
        else max_num_tokens,
        "speculative_decoding_mode": args.speculative_decoding_mode,
        "max_draft_len": drafts,
        "max_beam_width": args.max_beam_width,
        "max_encoder_input_len": args.max_encoder_input_len,
        "lora_config": _lora(args),
        "kv_cache_type": (args.kv_cache_type or "paged").upper(),
        "plugin_config": {
            "gpt_attention_plugin": args.gpt_attention_plugin,
            "context_fmha": fused,
            "use_paged_context_fmha": paged and args.use_paged_context_fmha == "enable",
            "remove_input_padding": args.remove_input_padding == "enable",
            "tokens_per_block": args.tokens_per_block,
            "multiple_profiles": args.multiple_profiles == "enable",
            "reduce_fusion": _has_reduce_fusion(args, checkpoint),
            "user_buffer": _has_user_buffer(args, checkpoint),
        },
    }
