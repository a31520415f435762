"""The KV cache's pools: how many blocks they get, and how many a request takes."""

import math
import os
import re
import sys
from dataclasses import dataclass

from .machine import Refusal

UNITS = {"b": 1, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30}
# Assumed, for each process that opens a GPU.
CONTEXT_BYTES = 450 << 20
# Set by tritonserver, unless its flags keep it off the other ranks' GPUs.
OPENS_EVERY_GPU = "STANDIN_OPENS_EVERY_GPU"


@dataclass(frozen=True)
class Pool:
    blocks: int
    tokens_per_block: int
    # The most tokens of one request that it holds.
    window: int
    # For what the encoder has read.
    cross: bool = False
    # In host memory. No running request can use them.
    host_blocks: int = 0

    def needed(self, sequence, new_tokens):
        """Beams share the whole blocks of their prompt."""
        size = self.tokens_per_block
        if self.cross:
            return math.ceil(len(sequence.source) / size)
        shared = min(len(sequence.prompt), self.window) // size
        total = math.ceil(min(len(sequence.prompt) + new_tokens, self.window) / size)
        return shared + (total - shared) * sequence.beams


def allocate(settings, config, free_bytes, local_ranks):
    """`free_bytes` is what the weights leave. The first pool is that of the widest window."""
    model, limits = config["pretrained_config"], config["build_config"]
    free_bytes -= CONTEXT_BYTES * (local_ranks if OPENS_EVERY_GPU in os.environ else 1)
    if limits["lora_config"]:
        free_bytes *= 1 - float(settings.get("lora_cache_gpu_memory_fraction", 0.05))
    budget = free_bytes * float(settings.get("kv_cache_free_gpu_mem_fraction", 0.9))
    crossed = float(settings.get("cross_kv_cache_fraction", 0))
    pattern = [*map(int, settings.get("max_attention_window_size", str(limits["max_seq_len"])).split(","))]
    windows, size = sorted(set(pattern), reverse=True), limits["plugin_config"]["tokens_per_block"]
    # The cap is ignored where windows differ.
    cap = int(settings.get("max_tokens_in_paged_kv_cache", sys.maxsize)) if len(windows) == 1 else sys.maxsize

    print(f"stand-in: transfer buffers of {_transfer_bytes() / UNITS['mb']:g} MiB", flush=True)

    def blocks(share, layers=1.0, parts=1):
        own = budget * share - _transfer_bytes()
        if own <= 0:
            # The real subtraction is unsigned, so it asks for more than any GPU has.
            raise Refusal("[TensorRT-LLM][ERROR] CUDA runtime error in ::cudaMalloc: out of memory")
        return min(int(own / parts / (layers * _token_bytes(model))) // size, math.ceil(cap / size))

    # Every rank pins this much, whether or not blocks are reused.
    host_bytes = int(settings.get("kv_cache_host_memory_bytes", 0))
    if host_bytes:
        print(f"stand-in: pinned {host_bytes / UNITS['mb']:g} MiB of host memory", flush=True)

    def host_blocks(layers):
        return int(host_bytes * (1 - crossed) / len(windows) / (layers * _token_bytes(model))) // size

    pools = [
        Pool(
            blocks(1 - crossed, pattern.count(window) / len(pattern), len(windows)),
            size,
            # A chunk of a prompt is written before what it pushes out of the window is dropped.
            min(window + limits["max_num_tokens"], limits["max_seq_len"]),
            host_blocks=host_blocks(pattern.count(window) / len(pattern)),
        )
        for window in windows
    ]
    return pools + ([Pool(blocks(crossed), size, limits["max_encoder_input_len"], True)] if crossed else [])


def _token_bytes(model):
    mapping = model["mapping"]
    heads = math.ceil(model["num_key_value_heads"] / mapping["tp_size"])
    width = 1 if model["quantization"]["kv_cache_quant_algo"] else 4 if model["dtype"] == "float32" else 2
    return 2 * model["num_hidden_layers"] / mapping["pp_size"] * heads * model["head_size"] * width


def _transfer_bytes():
    """One buffer to send and one to receive."""
    text = os.environ.get("TRTLLM_KVCACHE_TRANSFER_BUFFER_SIZE", "512MB")
    number, unit = re.fullmatch(r"([\d.]*)(.*)", text.strip().lower()).groups()
    if not number or unit not in UNITS:
        raise Refusal(f"Unknown unit in memory size: {unit}")
    return 2 * float(number) * UNITS[unit]
