"""Failures known by a line of the log. The first listed wins, so causes come before their symptoms.

A matching line counts whenever it was written, so lines that a healthy run also writes are left out:
a tactic skipped for lack of memory, an engine from another model of GPU, and a refused request.
"""

from llm_operator.portable.launch import Signature
from llm_operator.portable.reasons import Reason
from llm_operator.runtimes.tensorrt.image.amend_quantization import NO_LAYER, NOT_AS_ASKED


def _signatures(reason: Reason, advice: str, *fragments: str, retry: bool = False) -> list[Signature]:
    return [Signature(reason, fragment, advice, retry) for fragment in fragments]


_SMALLER = "Lower spec.engine.maxBatchSize or spec.engine.maxSeqLen, or choose more memory in spec.gpu."

SIGNATURES = [
    *_signatures(
        "EngineIncompatible",
        "The engine was built by another version of TensorRT, so the image's tag has moved. "
        "Pin spec.image by digest, which builds a new engine.",
        "The engine plan file is not compatible with this version of TensorRT",
    ),
    *_signatures(
        "EngineIncompatible",
        "The engine was built on another kind of GPU. Check that the nodes' labels match their cards, "
        "and name one product in spec.gpu.products.",
        "The engine plan file is generated on an incompatible device",
    ),
    *_signatures(
        "EngineIncompatible",
        "The engine has another number of ranks than the server. "
        "Check spec.gpu.tensorParallel and spec.gpu.pipelineParallel.",
        "MPI worldSize is expected to be equal to tp*pp",
    ),
    *_signatures(
        "UnsupportedArchitecture",
        "The image's TensorRT-LLM does not know this model. Change spec.model.uri or spec.image.",
        "is not supported in TRT-LLM yet",
        "Unsupported model architecture:",
        "Unsupported Qwen type",
        "but Transformers does not recognize this architecture",
    ),
    *_signatures(
        "UnsupportedOption",
        "A pattern in spec.engine.quantization.excludeLayers matches no layer; the log shows their names.",
        NO_LAYER,
    ),
    *_signatures(
        "UnsupportedOption",
        "spec.engine.quantization.excludeLayers parts layers that the engine fuses, such as q_proj and "
        "k_proj, or two experts. Name all of them or none.",
        "Modules have different quantization formats",
    ),
    *_signatures(
        "UnsupportedOption",
        "The image's Model Optimizer did not keep to spec.engine.quantization; the log says where. "
        "Remove excludeLayers or kvCache, or change spec.image.",
        NOT_AS_ASKED,
    ),
    *_signatures(
        "GpuOutOfMemory",
        "Too little GPU memory is left for one adapter. Lower spec.engine.lora.maxRank, name fewer "
        "targetModules, or choose more memory in spec.gpu.",
        "Not enough space allocated to device LoRA cache",
    ),
    *_signatures(
        "InvalidSplit",
        "The model's layers cannot be split this way. Change spec.gpu.tensorParallel.",
        "num_attention_heads must be divisible by tp_size",
        "is not divisible for block size",
        "Duplicating KV heads",
        "The number of rows must be a multiple of",
    ),
    *_signatures(
        "UnsupportedGpu",
        "This GPU has no kernels for the format. Change spec.engine.quantization or spec.gpu.products.",
        "is not supported on SM>=100",
    ),
    *_signatures(
        "UnsupportedOption",
        "The image's TensorRT-LLM takes other flags than release 1.2. Check spec.image.",
        "error: unrecognized arguments:",
        "does not exist in the file",
    ),
    *_signatures(
        "ProgramMissing",
        "The image lacks NVIDIA's scripts for TensorRT-LLM engines. Check spec.image.",
        "can't open file '/app/",
        "cannot stat '/app/",
    ),
    *_signatures(
        "DiskFull",
        "The store or the pod's scratch space is full; a build needs room for the model in each. "
        "Enlarge the claim of spec.store, or free the node's disk.",
        "No space left on device",
        retry=True,
    ),
    *_signatures(
        "GpuOutOfMemory",
        f"The GPU ran out of memory. Lower spec.serving.kvCacheFraction. If that is not enough: {_SMALLER}",
        "Cuda Runtime (out of memory)",
        "): out of memory",
    ),
    *_signatures(
        "GpuOutOfMemory",
        f"The GPU ran out of memory. {_SMALLER}",
        "Error Code 2: OutOfMemory",
        "CUDA out of memory",
    ),
    *_signatures(
        "GpuUnavailable",
        "The container sees no usable GPU. Check the node's driver (R580 or later), and whether the "
        "cluster needs runtimeClassName under spec.pod and spec.build.",
        "no CUDA-capable device is detected",
        "No CUDA GPUs are available",
        "Found no NVIDIA driver",
        "libcuda.so.1: cannot open shared object file",
        "CUDA driver version is insufficient",
        retry=True,
    ),
    *_signatures(
        "GroupIncomplete",
        "A worker did not start or was lost; its log says why. The pods of a group must reach each other "
        "on every TCP port, and each needs the memory in spec.pod.resources.",
        "ORTE was unable to reliably start one or more daemons",
        "ORTE has lost communication with a remote daemon",
        retry=True,
    ),
    *_signatures(
        "EngineIncompatible",
        "TensorRT cannot read the engine; the log says why. Pin spec.image by digest to build a new one.",
        "Failed to deserialize cuda engine",
    ),
]
