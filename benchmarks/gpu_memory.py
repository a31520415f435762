"""Compares the planned weights and KV cache with what a model takes on a GPU.

    python benchmarks/gpu_memory.py tests/fixtures/configs/qwen2.5-7b.json ...

transformers builds the model from config.json with random weights, and prompts fill its cache, so the
measurement owes nothing to the planner's formulas. It needs PyTorch and transformers, and no TensorRT-LLM.
"""

import argparse
import gc
import json
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from llm_operator.api.plan import EngineOptions
from llm_operator.api.quantities import MIB
from llm_operator.models.config import read_facts
from llm_operator.planning.sizing import memory
from llm_operator.runtimes.protocol import Recipe

TOLERANCE = 0.03
CHUNK_TOKENS = 256


def planned_mib(config, requests, tokens):
    options = EngineOptions(
        dtype="bfloat16", max_seq_len=tokens, max_batch_size=requests, max_beam_width=1, max_num_tokens=tokens
    )
    recipe = Recipe(read_facts(config), options)
    return memory.weights_mib(recipe), requests * memory.least_kv_cache_mib(recipe)


def allocated_mib():
    gc.collect()
    torch.cuda.synchronize()
    return torch.cuda.memory_allocated() / MIB


def load(config):
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=torch.bfloat16).eval()


@torch.inference_mode()
def filled_cache(model, requests, tokens):
    prompts = torch.randint(model.config.vocab_size, (requests, tokens), device=model.device)
    cache = None
    for chunk in prompts.split(CHUNK_TOKENS, dim=1):
        cache = model(chunk, past_key_values=cache, use_cache=True, logits_to_keep=1).past_key_values
    return cache


def measured_mib(config, requests, tokens):
    empty = allocated_mib()
    model = load(config)
    loaded = allocated_mib()
    cache = filled_cache(model, requests, tokens)
    filled = allocated_mib()
    del cache
    return loaded - empty, filled - loaded


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("configs", nargs="+", type=Path, metavar="CONFIG")
    parser.add_argument("--requests", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=2048, help="of each request")
    arguments = parser.parse_args()
    print(
        f"{torch.cuda.get_device_name()}, {arguments.requests} requests of {arguments.tokens} tokens, MiB\n"
    )
    print("| Model | Weights planned | measured | KV cache planned | measured | Error of the sum |")
    print("|---|---|---|---|---|---|")
    errors = []
    for path in arguments.configs:
        config = json.loads(path.read_bytes())
        plan = planned_mib(config, arguments.requests, arguments.tokens)
        taken = measured_mib(config, arguments.requests, arguments.tokens)
        errors.append(sum(plan) / sum(taken) - 1)
        cells = " | ".join(f"{size:,.0f}" for size in (plan[0], taken[0], plan[1], taken[1]))
        print(f"| {path.stem} | {cells} | {errors[-1]:+.2%} |", flush=True)
    return int(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
