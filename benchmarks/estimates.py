"""Prints the error of the planner's estimates.

    python -m benchmarks.estimates [STEP_TIMES.json]

The file holds {"gpu": NAME, "runs": [...]}. A run has model, phase (decode or prefill) and ms, and then
batch and context, or tokens. NVIDIA's published throughput and our runs of vLLM are compared in any case.
"""

import argparse
import json
import statistics
from pathlib import Path

from llm_operator.api.deployment import Objective
from llm_operator.api.plan import EngineOptions, Quantization
from llm_operator.hardware.catalogue import Catalogue
from llm_operator.models.config import read_facts
from llm_operator.planning.performance.estimates import estimate
from llm_operator.planning.performance.forward_pass import step_seconds
from llm_operator.planning.sizing import memory
from llm_operator.runtimes.protocol import Recipe
from tests.support.vllm_runs import RUNS

CONFIGS = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "configs"
FP8 = Quantization(format="fp8", kv_cache="fp8")
GPUS = {
    "H200 FP8": ("NVIDIA-H200", FP8),
    "H100 FP8": ("NVIDIA-H100-80GB-HBM3", FP8),
    "L40S FP8": ("NVIDIA-L40S", FP8),
    "A100 FP16": ("NVIDIA-A100-SXM4-80GB", None),
}
# Output tokens per second at full load, on the GPUs above, from the Performance Overview of TensorRT-LLM
# 0.18.2's documentation (engines, version 0.17). The key is model, TP, input tokens, output tokens.
PUBLISHED = {
    ("llama-3.1-8b", 1, 128, 128): (29526, 28837, 9105, 6627),
    ("llama-3.1-8b", 1, 1000, 1000): (17538, 15245, 4055, 3787),
    ("llama-3.1-8b", 1, 2048, 128): (3794, 3557, 1067, 800),
    ("mistral-7b", 1, 1000, 1000): (18426, 16036, 4178, 3897),
    ("llama-3.1-70b", 2, 1000, 1000): (5165, 4391, None, 473),
    ("llama-3.1-70b", 4, 1000, 1000): (8911, 7431, 1209, 1922),
    ("llama-3.1-70b", 8, 1000, 1000): (13181, 11451, 1334, 3320),
}
# The table does not say how many requests ran. These stand for "as many as fit".
MAX_BATCH_SIZE = 2048
KV_CACHE_FRACTION = 0.9


def recipe_for(model, ranks=1, quantization=None):
    config = json.loads(next(CONFIGS.rglob(f"{model}.json")).read_bytes())
    options = EngineOptions(
        dtype="float16",
        max_seq_len=4096,
        max_batch_size=MAX_BATCH_SIZE,
        max_beam_width=1,
        max_num_tokens=8192,
        quantization=quantization,
    )
    return Recipe(read_facts(config), options, ranks)


def print_steps(measured):
    speed = Catalogue().find(measured["gpu"].replace(" ", "-")).speed
    print("| Model | Step | Measured, ms | Estimated, ms | Error |\n|---|---|---|---|---|")
    for run in measured["runs"]:
        if run["phase"] == "decode":
            step, work = f"batch {run['batch']}", {"batch": run["batch"], "context": run["context"]}
        else:
            step, work = f"prompt of {run['tokens']}", {"prompt": run["tokens"]}
        ms = 1000 * step_seconds(recipe_for(run["model"]), speed, linked=False, **work)
        print(f"| {run['model']} | {step} | {run['ms']:.2f} | {ms:.2f} | {ms / run['ms'] - 1:+.1%} |")
    print()


def full_load_throughput(model, ranks, prompt, answer, gpu):
    product, recipe = Catalogue().find(gpu[0]), recipe_for(model, ranks, gpu[1])
    plan = memory.gpu_memory(recipe, product.memory_mib, KV_CACHE_FRACTION)
    if not (requests := memory.concurrency(recipe, plan, prompt + answer)):
        return None
    load = Objective(input_tokens=prompt, output_tokens=answer, concurrency=requests)
    return estimate(recipe, product.speed, linked=product.speed.nvlink_gbs > 0, load=load).tokens_per_second


def print_throughput():
    print(f"| Model, TP | Tokens in/out | {' | '.join(GPUS)} |\n|{'---|' * (2 + len(GPUS))}")
    errors = []
    for (model, ranks, prompt, answer), figures in PUBLISHED.items():
        cells = []
        for gpu, published in zip(GPUS.values(), figures, strict=True):
            if published is None:
                cells.append("-")
            elif estimated := full_load_throughput(model, ranks, prompt, answer, gpu):
                errors.append(estimated / published - 1)
                cells.append(f"{published:,} ({errors[-1]:+.0%})")
            else:
                cells.append(f"{published:,} (no room)")
        print(f"| {model}, {ranks} | {prompt}/{answer} | {' | '.join(cells)} |")
    sizes = [abs(error) for error in errors]
    within = sum(size <= 0.15 for size in sizes)
    print(f"\nMedian error {statistics.median(sizes):.0%}; {within} of {len(sizes)} are within 15%.")


def print_vllm_runs():
    print("\n| Model | CUDA graphs | Tokens in/out | At once | First token, ms | Per token, ms | Tokens/s |")
    print(f"|{'---|' * 7}")
    for run in RUNS:
        own = run.estimate()
        cells = [run.model, "On" if run.cuda_graphs else "Off", f"{run.prompt}/{run.answer}", run.concurrency]
        cells += [
            f"{measured:,g} ({estimated / measured - 1:+.0%})"
            for measured, estimated in (
                (run.ttft_ms, own.loaded_ttft_ms),
                (run.tpot_ms, own.tpot_ms),
                (run.tokens_per_second, own.tokens_per_second),
            )
        ]
        print(f"| {' | '.join(map(str, cells))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("steps", nargs="?", type=Path, metavar="STEP_TIMES.json")
    if steps := parser.parse_args().steps:
        print_steps(json.loads(steps.read_bytes()))
    print_throughput()
    print_vllm_runs()


if __name__ == "__main__":
    main()
