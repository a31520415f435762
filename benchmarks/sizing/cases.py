"""The deployments on which our estimates are compared with aiconfigurator's."""

from typing import NamedTuple

# Our product's name, and aiconfigurator's.
GPUS = {
    "H100": ("NVIDIA-H100-80GB-HBM3", "h100_sxm"),
    "H200": ("NVIDIA-H200", "h200_sxm"),
    "B200": ("NVIDIA-B200", "b200_sxm"),
    "A100": ("NVIDIA-A100-SXM4-80GB", "a100_sxm"),
    "L40S": ("NVIDIA-L40S", "l40s"),
}


class Case(NamedTuple):
    # A name in tests/fixtures/configs, or owner/name for a config that aiconfigurator ships.
    model: str
    gpu: str
    # fp8 is for the weights and the KV cache.
    format: str
    ranks: int
    prompt: int
    answer: int
    concurrency: int


# The formulas' constants were chosen with these in view.
TUNED = (
    Case("llama-3.1-8b", "H100", "bf16", 1, 512, 128, 1),
    Case("llama-3.1-8b", "H100", "fp8", 1, 512, 128, 32),
    Case("llama-3.1-8b", "H100", "fp8", 1, 1000, 1000, 128),
    Case("llama-3.1-8b", "H100", "bf16", 1, 32000, 256, 4),
    Case("llama-3.1-70b", "H100", "fp8", 2, 2048, 256, 16),
    Case("llama-3.1-70b", "H100", "bf16", 4, 1000, 1000, 64),
    Case("llama-3.1-70b", "H100", "bf16", 8, 512, 128, 1),
    Case("llama-3.1-70b", "H100", "fp8", 8, 8000, 500, 32),
    Case("llama-3.1-8b", "H200", "bf16", 2, 2000, 500, 64),
    Case("llama-3.1-70b", "H200", "fp8", 1, 1000, 500, 8),
    Case("llama-3.1-8b", "A100", "bf16", 1, 1000, 500, 16),
    Case("llama-3.1-70b", "A100", "bf16", 4, 2000, 500, 8),
    Case("llama-3.1-8b", "L40S", "fp8", 1, 1000, 500, 16),
    Case("llama-3.1-70b", "B200", "fp8", 2, 4000, 500, 32),
    Case("mixtral-8x7b", "H100", "bf16", 2, 1000, 500, 16),
    Case("mixtral-8x7b", "H100", "fp8", 1, 1000, 500, 1),
    Case("qwen3-30b-a3b", "H100", "bf16", 1, 512, 256, 1),
    Case("qwen3-30b-a3b", "H100", "bf16", 2, 4000, 500, 64),
    Case("mixtral-8x7b", "H200", "bf16", 1, 4000, 500, 32),
    Case("mixtral-8x7b", "H200", "fp8", 4, 256, 256, 64),
    Case("mixtral-8x7b", "A100", "bf16", 4, 2000, 500, 8),
    Case("qwen3-30b-a3b", "H200", "bf16", 1, 8000, 1000, 8),
    Case("qwen3-30b-a3b", "H200", "bf16", 4, 1000, 1000, 128),
    Case("qwen3-30b-a3b", "B200", "bf16", 1, 2000, 500, 16),
)
# Fixed at the same time, and first compared once the constants were set.
HELD_OUT = (
    Case("Qwen/Qwen3-8B", "H100", "bf16", 1, 2000, 500, 32),
    Case("Qwen/Qwen3-8B", "L40S", "bf16", 1, 512, 256, 8),
    Case("Qwen/Qwen3-32B", "H100", "bf16", 2, 1000, 500, 16),
    Case("Qwen/Qwen3-32B", "H200", "fp8", 1, 4000, 1000, 32),
    Case("Qwen/Qwen3-32B", "A100", "bf16", 2, 1000, 250, 4),
    Case("llama-3.1-8b", "H200", "fp8", 1, 256, 256, 64),
    Case("llama-3.1-8b", "B200", "bf16", 1, 4000, 500, 16),
    Case("llama-3.1-405b", "H200", "bf16", 8, 2000, 500, 16),
    Case("mixtral-8x7b", "H100", "fp8", 2, 8000, 500, 8),
    Case("mistralai/Mixtral-8x22B-v0.1", "H100", "bf16", 8, 2000, 500, 32),
    Case("mistralai/Mixtral-8x22B-v0.1", "H200", "fp8", 4, 512, 256, 4),
    Case("qwen3-30b-a3b", "H100", "bf16", 1, 2000, 250, 16),
    Case("mixtral-8x7b", "A100", "bf16", 2, 1000, 500, 4),
    Case("Qwen/Qwen3-235B-A22B", "H200", "bf16", 8, 4000, 500, 32),
)
