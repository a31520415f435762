"""The pods of a vllm replica that spans nodes, and the group that real vLLM forms from their commands."""

import contextlib
import json
import subprocess
import urllib.request

import numpy as np
import pytest
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from llm_operator.api.frontend import Ports
from llm_operator.api.plan import EngineOptions
from llm_operator.api.serving import Serving
from llm_operator.models.config import read_facts
from llm_operator.models.template_formats import NONE
from llm_operator.portable import launch
from llm_operator.portable.launch import LaunchSpec, Server
from llm_operator.runtimes.protocol import Recipe, Workspace
from llm_operator.runtimes.vllm import RUNTIME
from tests.support import vllm
from tests.support.deployments import objects_for, variables_of
from tests.support.fleets import whole
from tests.support.groups import IPV4, free_port, pods_in

NODES = [whole(name, group=8) for name in "ab"]
WIDTH, WORDS, LAYERS, EXPERTS = 128, 64, 3, 4
TINY = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "torch_dtype": "float32",
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "moe_intermediate_size": WIDTH,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": WIDTH // 2,
    "num_experts": EXPERTS,
    "num_experts_per_tok": 2,
    "vocab_size": WORDS,
    "max_position_embeddings": 128,
    "tie_word_embeddings": False,
}
# A later stage allocates its input in the warm-up, which only the CPU build skips when it compiles nothing.
WARM_UP_FLAG = '--compilation-config={"mode": 1}'
WARM_UP = {"TORCH_COMPILE_DISABLE": "0", "TORCHDYNAMO_DISABLE": "1"}
REFERENCE = """
import sys, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
tokens = [1, 2, 3]
for _ in range(8):
    tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
print(*(f"w{token}" for token in tokens[3:]))
"""


def spec_of(template):
    return LaunchSpec.from_json(variables_of(template["spec"]["containers"][0])[launch.VARIABLE])


def test_every_pod_of_a_group_runs_the_server_and_only_the_leader_answers():
    group = objects_for({}, "deepseek-v3", NODES)["LeaderWorkerSet"]["spec"]["leaderWorkerTemplate"]
    leader, worker = group["leaderTemplate"], group["workerTemplate"]
    spec = spec_of(leader)
    command = " ".join(spec.server.command)
    assert (group["size"], spec.server.nodes, spec_of(worker)) == (2, 2, spec)
    assert "--tensor-parallel-size=8 --pipeline-parallel-size=2 --distributed-executor-backend=mp" in command
    assert f"--nnodes=2 --master-addr {launch.node(0)}" in command
    assert "--host=127.0.0.1" in command
    assert {"--headless", launch.OWN_INDEX} <= set(spec.server.worker_flags)
    assert spec.env["VLLM_HOST_IP"] == launch.OWN_ADDRESS
    # The launch spec would override the chart's.
    assert not {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"} & set(spec.env)
    assert [(each["name"], each.get("ports")) for each in worker["spec"]["containers"]] == [("server", None)]


@pytest.mark.parametrize("experts", [False, True])
def test_on_one_node_the_ranks_stay_on_loopback_and_the_plan_sets_expert_parallelism(experts):
    edits = {"backend": "vllm", "gpu.tensorParallel": 2, "gpu.expertParallel": experts}
    spec = spec_of(objects_for(edits, "qwen3-30b-a3b", NODES)["Deployment"]["spec"]["template"])
    assert ("--enable-expert-parallel" in spec.server.command) == experts
    assert (spec.server.worker_flags, spec.env["VLLM_HOST_IP"]) == ([], "127.0.0.1")
    assert spec.env["GLOO_SOCKET_IFNAME"] == spec.env["NCCL_SOCKET_IFNAME"] == "lo"


def write_tiny_model(folder):
    shapes = {"model.embed_tokens": (WORDS, WIDTH), "lm_head": (WORDS, WIDTH), "model.norm": (WIDTH,)}
    layer = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"} | {"mlp.gate": (EXPERTS, WIDTH)}
    layer |= {f"self_attn.{name}_norm": (WIDTH // 2,) for name in "qk"}
    layer |= {f"{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    for expert in range(EXPERTS):
        layer |= {f"mlp.experts.{expert}.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    for index in range(LAYERS):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    random, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        values = (random.normal(0, 0.1, shape) + (len(shape) == 1)).astype("<f4").tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    (folder / "config.json").write_text(json.dumps(TINY))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    Tokenizer(WordLevel({f"w{n}": n for n in range(WORDS)}, "w0")).save(str(folder / "tokenizer.json"))


def complete(port):
    body = {"model": "base", "prompt": [1, 2, 3], "max_tokens": 8, "temperature": 0}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as answer:
        return json.load(answer)["choices"][0]["text"].split()


def undivided_answer(folder):
    command = [vllm.python(), "-I", "-c", REFERENCE, folder / "model"]
    return subprocess.check_output(command, env=vllm.variables(folder), text=True).split()


@contextlib.contextmanager
def running_group(folder, flags=(), env=None, **split):
    """Yields the two pods and the leader's port. Both pods must stop cleanly afterwards."""
    workspace, ports, serving = (
        Workspace(str(folder)),
        Ports(server_http=free_port()),
        Serving(),
    )
    write_tiny_model(folder / "model")
    options = EngineOptions(
        dtype="float32", max_seq_len=64, max_batch_size=2, max_beam_width=1, max_num_tokens=64
    )
    # As an inspection finds it: with config.json alone, the formats are guessed from the architecture.
    facts = read_facts(TINY).replace(tool_call_format=NONE, reasoning_format=NONE)
    recipe = Recipe(facts, options, nodes=2, **split)
    assert RUNTIME.check_split(recipe) is None
    script = RUNTIME.prepare_server(recipe, serving, workspace, kv_cache_tokens=4096)
    command = RUNTIME.server_command(recipe, serving, workspace, ports, kv_cache_tokens=4096)
    server = Server([*command, *flags, f"--master-port={free_port()}"], free_port(), 2, script.worker_flags)
    spec = LaunchSpec("", env=script.env, server=server, signatures=RUNTIME.signatures)
    with pods_in(folder) as start:
        pods = [start(spec, IPV4[:2], index, vllm.variables(folder) | (env or {})) for index in range(2)]
        pods[0].wait_for("Application startup complete", seconds=400)
        yield pods, ports.server_http
        for pod in pods:
            pod.process.terminate()
        assert [pod.report()["ok"] for pod in pods] == [True, True]


@pytest.mark.vllm
@pytest.mark.long
def test_real_vllm_in_uneven_stages_answers_as_transformers_does(tmp_path):
    with running_group(tmp_path, [WARM_UP_FLAG], WARM_UP, pipeline_parallel=2) as (_, port):
        words = complete(port)
    assert len(words) == 8
    assert words == undivided_answer(tmp_path)


@pytest.mark.vllm
@pytest.mark.long
def test_real_vllm_gives_each_node_half_of_the_experts(tmp_path):
    """No request is sent: the CPU build's kernel ignores which experts a rank holds."""
    with running_group(tmp_path, tensor_parallel=2, expert_parallel=True) as (pods, _):
        for rank, pod in enumerate(pods):
            assert f"[EP Rank {rank}/2] Expert parallelism is enabled" in pod.log
            assert f"Local/global number of experts: {EXPERTS // 2}/{EXPERTS}" in pod.log
