"""Runs in aiconfigurator's environment. Reads cases as JSON, and writes its figures to the file named."""

import json
import sys
from pathlib import Path

from aiconfigurator.cli.api import cli_estimate

FP8 = {"gemm_quant_mode": "fp8_static", "kvcache_quant_mode": "fp8", "moe_quant_mode": "fp8"}


def results(case):
    """Of one prompt alone, and under load. Experts are split by tensor parallelism, as in our engines."""
    options = {"isl": case["prompt"], "osl": case["answer"], "tp_size": case["ranks"]}
    options |= {"moe_tp_size": case["ranks"], "moe_ep_size": 1} | (FP8 if case["format"] == "fp8" else {})
    return (
        cli_estimate(case["folder"], case["system"], mode="static_ctx", batch_size=1, **options),
        cli_estimate(case["folder"], case["system"], batch_size=case["concurrency"], **options),
    )


def figures(alone, loaded):
    return {
        "ttftMs": alone.ttft,
        "loadedTtftMs": loaded.ttft,
        "tpotMs": loaded.tpot,
        "tokensPerSecond": loaded.raw["tokens/s"],
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps([figures(*results(case)) for case in json.load(sys.stdin)]))
