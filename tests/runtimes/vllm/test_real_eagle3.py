"""`serve` with real vLLM, a tiny random Llama and a tiny random EAGLE 3 head."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openai
import pytest
from tokenizers import Tokenizer

from llm_operator.api import frontend
from tests.support import drafts, replica, tiny_models, vllm
from tests.support.deployments import manifest
from tests.support.downloads import smollm
from tests.support.models import TOKENIZER_FILES

pytestmark = [pytest.mark.vllm, pytest.mark.long]

NVIDIA_SMI = "#!/bin/sh\necho 'NVIDIA H100 80GB HBM3, 81559, 9.0'\n"
TARGET = tiny_models.LLAMA | {
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 8,
    "vocab_size": 49152,
    "eos_token_id": 2,
    "torch_dtype": "float32",
}
HEAD = TARGET | {"num_hidden_layers": 1, "draft_vocab_size": TARGET["vocab_size"]}
WORDS = (" yes", " no")
# The CPU build spreads each request's temperature and top_k over its draft tokens into a copy, which it drops.
# The frontend's warm-up samples, so the engine would die of what the memory held. A GPU runs another kernel.
REPAIR = """
def expand(output, values, ends, old, new, MAX_NUM_TOKENS=None):
    counts = ends.diff(prepend=ends.new_zeros(1))
    output.copy_(values.masked_fill(values == old, new).repeat_interleave(counts))

def register():
    from vllm.utils import cpu_triton_utils
    # In place, because vLLM may hold the function already.
    cpu_triton_utils._expand_kernel_impl.__code__ = expand.__code__
"""


def write_plugin(folder):
    record = folder / "repair-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: repair\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[vllm.general_plugins]\nrepair = repair:register\n")
    (folder / "repair.py").write_text(REPAIR)
    return str(folder)


def write(folder, config, shapes, tokens, seed):
    """Only two tokens can be the likeliest, so that a random head guesses some and misses others."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    random = np.random.RandomState(seed)
    tensors = {name: random.normal(float("norm" in name), 0.1, shape) for name, shape in shapes.items()}
    output = tensors["lm_head.weight"]
    direction = output[0].copy()
    output[:] = 0
    output[tokens] = direction, -direction
    tiny_models.write_safetensors(folder / "model.safetensors", tensors, "F16")


def admin_port(process):
    for pid in replica.children(process.pid):
        variables = dict(
            each.split("=", 1) for each in Path(f"/proc/{pid}/environ").read_text().split("\0")[:-1]
        )
        if frontend.VARIABLE in variables:
            return json.loads(variables[frontend.VARIABLE])["ports"]["admin"]
    raise AssertionError("the frontend is not running")


def test_vllm_drafts_with_the_head_and_the_counters_move(tmp_path):
    tokenizer = Tokenizer.from_file(str(smollm() / "tokenizer.json"))
    tokens = [tokenizer.encode(word).ids[0] for word in WORDS]
    write(tmp_path / "model", TARGET, dict(tiny_models.shapes(TARGET)), tokens, 0)
    write(tmp_path / "head", HEAD, drafts.head_shapes(HEAD), tokens, 1)
    for name in TOKENIZER_FILES:
        shutil.copyfile(smollm() / name, tmp_path / "model" / name)
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    edits = {
        "backend": "vllm",
        "engine": {"dtype": "float32", "maxBatchSize": 4, "speculative": drafts.eagle3("pvc://models/head")},
        "serving": {"cudaGraphs": False, "kvCacheFraction": 0.1},
    }
    (tmp_path / "chat.json").write_text(json.dumps(manifest(edits)))
    command = [sys.executable, "-m", "llm_operator", "serve", "-f", "chat.json", "--port=0"]
    command += ["--model-dir=model", "--draft-dir=head"]
    env = vllm.variables(tmp_path) | {
        "PATH": f"{tmp_path}:{vllm.search_path()}",
        "PYTHONPATH": write_plugin(tmp_path / "plugin"),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    process = subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True)
    with replica.stopped_afterwards(process):
        lines = []
        assert any(lines.append(line) or "Ready: " in line for line in process.stderr), "".join(lines)
        direct = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(base_url=lines[-1].split()[-1], api_key="unused", http_client=direct) as client:
            answer = client.completions.create(model="chat", prompt="Well?", max_tokens=100, temperature=0)
        port = admin_port(process)
        replica.wait_until(lambda: replica.metric(port, "accepted_draft_tokens_total") >= 10)
        drafted, accepted = (replica.metric(port, f"{kind}draft_tokens_total") for kind in ("", "accepted_"))

    words = answer.choices[0].text.split()
    assert len(words) == answer.usage.completion_tokens == 100
    assert set(words) <= {word.strip() for word in WORDS}
    assert accepted < drafted
