"""Failures known by a line of the log. The first listed wins."""

from llm_operator.runtimes.engineless import COMMON_SIGNATURES, OUT_OF_MEMORY, signatures

SIGNATURES = [
    *signatures(
        "UnsupportedArchitecture",
        "The image's TensorRT-LLM does not know this model. Change spec.model.uri or spec.image.",
        "Unknown architecture for AutoModelForCausalLM",
    ),
    *signatures(
        "UnsupportedOption",
        "The image's trtllm-serve takes other options than release 1.3.0. Check spec.image.",
        "Error: No such option",
        "Error: Invalid value for",
        "LLM got invalid argument",
        "Extra inputs are not permitted",
    ),
    *signatures(
        "GpuOutOfMemory",
        OUT_OF_MEMORY,
        "Executor creation failed due to insufficient GPU memory",
    ),
    *signatures(
        "GpuUnavailable",
        "The container sees fewer GPUs than planned. Check the node's driver, and spec.pod.runtimeClassName.",
        "No GPU is visible to PyTorch",
        "GPUs are available, but",
        retry=True,
    ),
    *signatures(
        "UnsupportedGpu",
        "The image has no kernel for this GPU. Change spec.gpu.products or spec.image.",
        "no kernel image is available for execution on the device",
    ),
    *COMMON_SIGNATURES,
    *signatures(
        "ProgramFailed",
        "Open MPI could not start its workers. Check spec.image, and any MPI variable in spec.pod.env.",
        "mpi4py.MPI.Exception",
        retry=True,
    ),
]
