"""Encoder-decoder models, adapters and groups: built and served in the stand-in image, with real Triton."""

import json
import queue
import re
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from tokenizers import Tokenizer
from tritonclient.grpc import InferenceServerClient, InferRequestedOutput

from llm_operator.api.plan import Lora
from llm_operator.api.serving import Serving
from llm_operator.local.subprocesses import wait_for
from llm_operator.planning.planner import make_plan, recipe_of
from llm_operator.portable import store
from llm_operator.runtimes.codec import Generation, Sampling
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.standins.container import Container
from tests.standins.nvidia_standin.answers import answer
from tests.standins.recipes import build_spec, recipe_for, server_spec
from tests.standins.test_image import CODEC, ONE, TWO, fetch
from tests.support.deployments import request_for
from tests.support.models import TOKENIZER_FILES, config, write_sparse_model
from tests.support.replica import free_ports

pytestmark = pytest.mark.triton

MBART = Path(__file__).parents[2] / "examples/translation-mbart.yaml"
END, CHINESE = 2, 250025


class Bench:
    def __init__(self, folder, cpu_runtime, smollm):
        self.folder, self.cpu_runtime, self.smollm = folder, cpu_runtime, smollm
        self.data, self.containers, self.ports = folder / "data", [], free_ports()

    def container(self, gpus=ONE):
        folder = self.folder / f"container-{len(self.containers)}"
        self.containers.append(Container(folder, self.cpu_runtime, self.data, gpus))
        return self.containers[-1]

    def build(self, name, recipe, gpus=ONE):
        with store.writer_folder(self.data / "weights") as folder:
            if recipe.facts.encoder_layers:
                (folder / "config.json").write_text(json.dumps(config(name)))
                write_tensors(folder / "model.safetensors", {"shared.weight": np.zeros((8, 8))})
                for file in TOKENIZER_FILES:
                    (folder / file).write_bytes((self.smollm / file).read_bytes())
            else:
                write_sparse_model(folder, name, self.smollm)
            store.commit(folder, {}, [], checksums=False)
        builder = self.container(gpus)
        assert builder.run(build_spec(recipe, "/data/weights", "/data/engine"))["ok"], builder.log

    def add_adapter(self, value, rank, outputs):
        """For the first layer of Llama-3.1-8B. `outputs` has each attention module's width."""
        tensors = {}
        for module, width in outputs.items():
            name = f"base_model.model.model.layers.0.self_attn.{module}"
            tensors[f"{name}.lora_A.weight"] = np.full((rank, 4096), value)
            tensors[f"{name}.lora_B.weight"] = np.ones((width, rank))
        with store.writer_folder(self.data / f"adapter-{value}") as folder:
            (folder / "adapter_config.json").write_text(json.dumps({"r": rank, "lora_alpha": 16}))
            write_tensors(folder / "adapter_model.safetensors", tensors)
            store.commit(folder, {}, [], checksums=False)
        return f"/data/adapter-{value}"

    def spec(self, recipe, **more):
        return server_spec(recipe, Serving(), self.ports, "/data/engine", **more)

    def serve(self, recipe, gpus=ONE, **more):
        server = self.container(gpus)
        server.start(self.spec(recipe, **more))
        self.await_triton(server)

    def await_triton(self, server):
        wait_for("Triton", lambda: server.process.poll() is not None or self.models() is not None, 90)
        assert server.process.poll() is None, server.log

    def models(self):
        metrics = fetch(self.ports.triton_metrics, "/metrics")
        return set(re.findall(r'nv_inference_count\{model="(\w+)"', metrics))

    def ask(self, prompt, max_tokens=100, beams=1, **more):
        responses, tokens = queue.Queue(), []
        inputs = CODEC.encode(Generation(prompt, max_tokens, [END], Sampling(beam_width=beams), **more))
        outputs = [InferRequestedOutput(name) for name in CODEC.outputs]
        with InferenceServerClient(f"127.0.0.1:{self.ports.triton_grpc}") as client:
            client.start_stream(lambda result, error: responses.put(error or result))
            client.async_stream_infer(CODEC.model, inputs, outputs=outputs, enable_empty_final_response=True)
            while not isinstance(result := responses.get(timeout=30), Exception):
                tokens += CODEC.decode(result).token_ids
                if result.get_response().parameters["triton_final_response"].bool_param:
                    return tokens
        raise result


def write_tensors(path, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        start, data = len(data), data + values.astype("float32").tobytes()
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def bench(tmp_path, cpu_runtime, smollm):
    made = Bench(tmp_path, cpu_runtime, smollm)
    yield made
    for container in made.containers:
        container.kill()


def test_the_mbart_example_takes_two_start_tokens_and_beams_and_has_no_ensemble(bench):
    request = request_for(yaml.safe_load(MBART.read_text())["spec"], "mbart-large-50")
    recipe = recipe_of(request.facts, make_plan(request))
    length, beams, start = (
        recipe.options.max_seq_len,
        request.spec.serving.defaults.beam_width,
        [END, CHINESE],
    )
    bench.build("mbart-large-50", recipe)
    bench.serve(recipe)
    assert bench.models() == {"tensorrt_llm"}
    assert bench.ask([5, 6], decoder_ids=start) == answer([5, 6], decoder_ids=start)
    assert bench.ask([5, 6], decoder_ids=start, beams=beams) == answer([5, 6], decoder_ids=start)
    assert RUNTIME.max_prompt_tokens(recipe, Serving()) == length
    assert len(bench.ask([5] * length, max_tokens=3, decoder_ids=start)) == 3
    with pytest.raises(Exception, match="exceeds maximum encoder input length"):
        bench.ask([5] * (length + 1), decoder_ids=start)


def test_t5_keeps_the_ensemble_which_starts_with_the_padding_token(bench, smollm):
    recipe = recipe_for("t5-small", tp=2, max_seq_len=256)
    bench.build("t5-small", recipe)
    bench.serve(recipe, TWO)
    tokenizer = Tokenizer.from_file(str(smollm / "tokenizer.json"))
    padding = tokenizer.token_to_id(json.loads((smollm / "tokenizer_config.json").read_text())["pad_token"])
    expected = tokenizer.decode(answer(tokenizer.encode("Hello there").ids, decoder_ids=[padding]))
    body = {"text_input": "Hello there", "max_tokens": 100}
    reply = fetch(bench.ports.triton_http, "/v2/models/ensemble/generate", body)
    assert json.loads(reply)["text_output"] == expected


def test_each_adapter_answers_under_its_number_over_a_quantized_base(bench):
    lora = Lora(max_rank=256, target_modules=["q_proj", "v_proj", "down_proj"])
    recipe = recipe_for(dtype="float16", quantize="int4_wo", lora=lora)
    bench.build("llama-3.1-8b", recipe)
    # Each takes a page, and the backend's default of 1 GiB would hold two.
    shapes = [(7, 256, {"v_proj": 1024}), (3, 8, {"q_proj": 4096, "v_proj": 1024}), (9, 1, {"q_proj": 4096})]
    bench.serve(recipe, adapter_entries=[bench.add_adapter(*shape) for shape in shapes])
    answers = [bench.ask([5], adapter=number) for number in range(4)]
    assert answers == [answer([5], adapter=value) for value in (None, 7, 3, 9)]
    with pytest.raises(Exception, match="LoRA task 4 not found in cache"):
        bench.ask([5], adapter=4)


def test_a_group_runs_a_stage_on_each_node_and_its_worker_outlasts_the_leaders_drain(bench):
    recipe = recipe_for(tp=2, pp=2, nodes=2)
    bench.build("llama-3.1-8b", replace(recipe, nodes=1))
    leader, worker = bench.container(TWO), bench.container(TWO)
    for index, pod in enumerate((leader, worker)):
        pod.join(["127.0.0.2", "127.0.0.3"], index)
    spec = bench.spec(recipe)
    leader.start(spec)
    wait_for("the leader to wait", lambda: "waiting for chat-0-1.chat.default" in leader.log, 60)
    assert "mpirun" not in leader.log
    worker.start(spec)
    bench.await_triton(leader)
    wait_for("every rank", lambda: leader.log.count("is using GPU") == 3, 30)
    assert dict(re.findall(r"rank (\d) is on node (\d)", leader.log)) == dict(
        zip("0123", "0011", strict=True)
    )
    assert dict(re.findall(r"Rank (\d) is using GPU (\d)", leader.log)) == dict(
        zip("123", "101", strict=True)
    )
    assert leader.log.count("transfer buffers of 0 MiB") >= 3
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.3", spec.server.drain_port), source_address=("127.0.0.2", 0))

    with socket.create_server(("127.0.0.1", spec.server.drain_port)) as frontend:
        frontend.settimeout(30)
        worker.terminate()
        leader.terminate()
        for _ in range(3):
            frontend.accept()[0].close()
        assert bench.ask([5]) == answer([5])
        assert worker.process.poll() is None
    assert leader.finish()["ok"]
    assert worker.finish()["ok"]
