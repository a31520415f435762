"""The KV cache of one request beside what real vLLM's hybrid manager asks for. `-s` prints the figures."""

import json
import subprocess
from pathlib import Path

import pytest

from llm_operator.api.plan import EngineOptions
from llm_operator.models.config import read_facts
from llm_operator.planning.sizing.cache_layouts import hybrid
from llm_operator.runtimes.protocol import Recipe
from tests.support import models, real_models, vllm

pytestmark = pytest.mark.vllm

# The function of in_vllm.py that describes each model's layers.
KINDS = {
    "gemma-3-27b": "sliding",
    "google--gemma-4-26B-A4B": "sliding",
    "openai--gpt-oss-120b": "sliding",
    "XiaomiMiMo--MiMo-V2-Flash": "mimo",
    "Qwen--Qwen3.5-27B": "qwen",
    "Qwen--Qwen3.5-397B-A17B": "qwen",
    "nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "nemotron",
    "nvidia--NVIDIA-Nemotron-3-Super-120B-A12B-FP8": "nemotron",
    "moonshotai--Kimi-K3": "kimi",
    "deepseek-ai--DeepSeek-V3.2": "sparse",
    "zai-org--GLM-5.2": "sparse",
    "deepseek-ai--DeepSeek-V4-Flash": "compressed",
    "deepseek-ai--DeepSeek-V4-Pro": "compressed",
}
CASES = [(name, ranks, length) for name in KINDS for ranks in (1, 8) for length in (768, 131_072)]
BATCH_TOKENS = 8192


def config_of(name):
    return real_models.configs()[name][0] if "--" in name else models.config(name)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    done = subprocess.run(
        [vllm.python(), Path(__file__).with_name("in_vllm.py")],
        input=json.dumps([(KINDS[name], config_of(name), *rest, BATCH_TOKENS) for name, *rest in CASES]),
        env=vllm.variables(tmp_path_factory.mktemp("home")),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(zip(CASES, json.loads(done.stdout.splitlines()[-1]), strict=True))


@pytest.mark.parametrize(("name", "ranks", "length"), CASES)
def test_a_request_takes_what_vllm_reserves_for_it(theirs, name, ranks, length):
    options = EngineOptions(
        dtype="bfloat16", max_seq_len=length, max_batch_size=1, max_beam_width=1, max_num_tokens=BATCH_TOKENS
    )
    ours = hybrid.longest_request_bytes(Recipe(read_facts(config_of(name)), options, ranks))
    print(f"{name} on {ranks} GPUs, {length} tokens: {ours / 2**20:,.0f} MiB")
    assert ours == theirs[name, ranks, length]
