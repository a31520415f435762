"""Failures known by a line of the log. The first listed wins."""

from llm_operator.runtimes.engineless import COMMON_SIGNATURES, SMALLER, signatures

SIGNATURES = [
    *signatures(
        "UnsupportedArchitecture",
        "The image's vLLM does not know this model. Change spec.model.uri or spec.image.",
        "are not supported for now",
    ),
    *signatures(
        "UnsupportedOption",
        "The model has fewer positions than spec.engine.maxSeqLen. Lower it.",
        "User-specified max_model_len",
    ),
    *signatures(
        "UnsupportedOption",
        "The image's vLLM takes other arguments than release 0.13. Check spec.image.",
        "EngineArgs.__init__() got an unexpected keyword argument",
    ),
    *signatures(
        "UnsupportedGpu",
        "This GPU lacks the model's number format. Change spec.engine.dtype or spec.gpu.products.",
        "Bfloat16 is only supported on GPUs",
        "is not supported for the current GPU",
    ),
    *signatures(
        "InvalidSplit",
        "The model's layers cannot be split this way. Change spec.gpu.tensorParallel or pipelineParallel.",
        "must be divisible by tensor parallel size",
        "Pipeline parallelism is not supported for this model",
    ),
    *signatures(
        "InvalidSplit",
        "Remove --fully-sharded-loras from spec.serving.extraArgs, or set spec.gpu.expertParallel to false.",
        "Fused MoE LoRA does not support enable_expert_parallel",
    ),
    *signatures(
        "GpuOutOfMemory",
        "Something else holds part of the GPU's memory. Lower spec.serving.kvCacheFraction.",
        "is less than desired GPU memory utilization",
        retry=True,
    ),
    *signatures(
        "GpuOutOfMemory",
        f"Too little is left for the KV cache. Raise spec.serving.kvCacheFraction. Otherwise: {SMALLER}",
        "No available memory for the cache blocks",
        "which is larger than the available KV cache",
    ),
    *COMMON_SIGNATURES,
    *signatures(
        "GpuUnavailable",
        "vLLM finds no GPU. Check the node's driver (R580 or later), and spec.pod.runtimeClassName.",
        "Failed to infer device type",
        retry=True,
    ),
    *signatures(
        "ProgramMissing",
        "The image has no vLLM backend. Check spec.image.",
        "unable to find backend library for backend 'vllm'",
    ),
]
