"""Flags found in guides, some outdated or invented, and the fields that do what they meant."""

_QUANTIZATION = "spec.engine.quantization"

_ADVICE = {
    "--enable_fp8 --use_fp8 --use_fp8_rowwise": f"Set {_QUANTIZATION}.format to fp8.",
    "--fp8_kv_cache": f"Set {_QUANTIZATION}.kvCache to fp8.",
    "--int8_kv_cache": f"Set {_QUANTIZATION}.kvCache to int8.",
    "--kv_cache_dtype": f"Set {_QUANTIZATION}.kvCache.",
    "--use_nvfp4": f"Set {_QUANTIZATION}.format to nvfp4.",
    "--smoothquant --use_smooth_quant": f"Set {_QUANTIZATION}.format to int8_sq.",
    "--use_weight_only --weight_only_precision": f"Set {_QUANTIZATION}.format to int8_wo, int4_wo or int4_awq.",
    "--qformat": f"Set {_QUANTIZATION}.format: fp8, int8_sq, int8_wo, int4_wo, int4_awq, w4a8_awq or nvfp4.",
    "--awq_block_size --group_size --per_group": f"Set {_QUANTIZATION}.groupSize to 64 or 128.",
    "--calib_dataset": f"Set {_QUANTIZATION}.calibration.uri.",
    "--calib_size": f"Set {_QUANTIZATION}.calibration.samples.",
    "--exclude_modules --exclude_layers": f"Set {_QUANTIZATION}.excludeLayers.",
    "--max_output_len --max_input_len --max_seq_len": "Set spec.engine.maxSeqLen to prompt plus answer.",
    "--max_batch_size": "Set spec.engine.maxBatchSize.",
    "--max_beam_width": "Set spec.engine.maxBeamWidth.",
    "--speculative_decoding_mode --max_draft_len": "Set spec.engine.speculative.",
    "--lora_plugin --lora_dir": "List the adapters in spec.adapters.",
    "--max_lora_rank --lora_target_modules": "Set spec.engine.lora.",
    "--dtype": "Set spec.engine.dtype.",
    "--tp_size --world_size": "Set spec.gpu.tensorParallel.",
    "--pp_size": "Set spec.gpu.pipelineParallel.",
    "--paged_kv_cache --kv_cache_type": (
        "Remove it: the KV cache is always paged, and spec.serving.kvCacheFraction sets its size."
    ),
    "--use_paged_context_fmha": "Remove it: spec.serving.prefixCache and chunkedPrefill use these kernels.",
    "--use_inflight_batching": "Remove it: batching is always in flight, up to spec.engine.maxBatchSize.",
}

EQUIVALENTS = {flag: advice for flags, advice in _ADVICE.items() for flag in flags.split()}
