"""The GPU memory of a Python server's CUDA graphs."""

import math

from llm_operator.runtimes.protocol import Recipe

# Fitted to vLLM with Llama-3.1-8B on an H100, and assumed for pytorch.
LAYER_MIB = 0.5
LARGEST_BATCH = 512


def memory_mib(recipe: Recipe) -> int:
    """vLLM captures batches of 1, 2 and 4, then every 8 up to 256 and every 16 beyond, up to twice its limit."""
    largest = min(2 * recipe.options.max_batch_size, LARGEST_BATCH)
    graphs = 3 + min(largest, 256) // 8 + max(largest - 256, 0) // 16
    return math.ceil(graphs * recipe.stage_layers * LAYER_MIB)
