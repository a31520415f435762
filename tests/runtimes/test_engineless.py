"""What the pytorch and vllm backends both admit, and both refuse."""

import pytest

from llm_operator.api.plan import BuildArguments, EngineOptions, Quantization
from llm_operator.api.serving import Serving
from llm_operator.models.config import read_facts
from llm_operator.runtimes import runtime_for
from llm_operator.runtimes.protocol import Objection, Recipe
from tests.support.models import config

BOTH = ["pytorch", "vllm"]
FP8_CACHE = Quantization(kv_cache="fp8")


def recipe_for(backend, name="llama-3.1-8b", tp=1, pp=1, facts=None, **changes):
    read = read_facts(config(name)).replace(**facts or {})
    options = EngineOptions(
        dtype=runtime_for(backend).default_dtype(read),
        max_seq_len=1024,
        max_batch_size=16,
        max_beam_width=1,
        max_num_tokens=2048,
    )
    return Recipe(read, options.replace(**changes), tp, pp)


def objection(backend, gpu=90, serving=None, **changes):
    runtime, recipe = runtime_for(backend), recipe_for(backend, **changes)
    return (
        runtime.check_model(recipe.facts, recipe.options, Serving(**serving or {}))
        or runtime.check_split(recipe)
        or (
            (mismatch := runtime.check_gpu(recipe, gpu))
            and Objection("UnsupportedGpu", f"{mismatch.cause}. {mismatch.advice}")
        )
    )


@pytest.mark.parametrize("backend", BOTH)
@pytest.mark.parametrize(
    "changes",
    [
        {"name": "llama-4-scout", "tp": 8},
        {"name": "llama-3.1-70b", "tp": 4, "pp": 2},
        {"name": "qwen2.5-vl-7b"},
        {"name": "qwen3-32b-fp8"},
        {"name": "deepseek-v3", "tp": 8},
        {"quantization": FP8_CACHE, "gpu": 80},
    ],
)
def test_both_take(backend, changes):
    assert objection(backend, **changes) is None


@pytest.mark.parametrize("backend", BOTH)
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"quantization": Quantization(format="fp8")}, "spec.engine.quantization.format"),
        ({"quantization": Quantization(kv_cache="int8")}, "spec.engine.quantization.kvCache"),
        ({"quantization": FP8_CACHE.replace(exclude_layers=["lm_head"])}, "quantization.excludeLayers"),
        (
            {"quantization": Quantization(kv_cache="fp8", calibration={"samples": 8})},
            "quantization.calibration",
        ),
        ({"extra_args": BuildArguments(build=["--fast_build"])}, "spec.engine.extraArgs"),
        ({"max_beam_width": 2}, "spec.engine.maxBeamWidth"),
        ({"facts": {"rope_scaling": "other"}}, "other RoPE scaling"),
        ({"facts": {"published_quantization": "hqq"}}, "published as hqq"),
        ({"serving": {"extra_args": ["--http-port=1"]}}, "spec.serving.extraArgs"),
        ({"tp": 3}, "Sizes that work: 1, 2, 4, 8."),
        ({"name": "qwen2.5-7b", "tp": 7}, "4 key-value heads"),
        ({"tp": 8, "pp": 2}, "at most 8 GPUs"),
        ({"gpu": 70}, "spec.gpu.products"),
    ],
)
def test_both_refuse(backend, changes, words):
    assert words in objection(backend, **changes).message
