"""The backend's commands, run by the launcher in the stand-in image, with real Triton."""

import json
import queue
import urllib.request
from dataclasses import replace

import pytest
from tokenizers import Tokenizer
from tritonclient.grpc import InferenceServerClient, InferRequestedOutput

from llm_operator.api.serving import Serving
from llm_operator.local.subprocesses import wait_for
from llm_operator.portable import store
from llm_operator.portable.launch import Step
from llm_operator.runtimes.codec import Generation, Sampling
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.standins.container import NAMESPACE, Container
from tests.standins.nodes import H100
from tests.standins.nvidia_standin.answers import answer
from tests.standins.recipes import build_spec, recipe_for, server_spec
from tests.support.models import write_sparse_model
from tests.support.replica import free_ports

pytestmark = pytest.mark.triton

ONE = {"product": H100, "migProfile": None, "computeCapability": 90, "memoryMiB": 81559, "count": 1}
TWO = ONE | {"count": 2}
SMALL_SLICE = ONE | {"migProfile": "1g.10gb", "memoryMiB": 9984}
SPLIT = recipe_for(tp=2, max_batch_size=2, max_seq_len=2048)
CODEC = RUNTIME.codec()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def container(tmp_path_factory, cpu_runtime, data):
    made = []

    def make(gpus=ONE, **options):
        made.append(Container(tmp_path_factory.mktemp("container"), cpu_runtime, data, gpus, **options))
        return made[-1]

    yield make
    for each in made:
        each.kill()


@pytest.fixture(scope="module")
def spec_to_build(data, smollm):
    def make(name="llama-3.1-8b", recipe=None, spoil=lambda folder: None):
        weights = data / f"weights-{len(list(data.glob('weights-*')))}"
        with store.writer_folder(weights) as folder:
            spoil(write_sparse_model(folder, name, smollm))
            store.commit(folder, {}, [], checksums=False)
        return build_spec(recipe or recipe_for(name), f"/data/{weights.name}", f"/data/engine-{weights.name}")

    return make


@pytest.fixture(scope="module")
def engine(container, spec_to_build):
    """An engine of two ranks, built on one GPU."""
    spec = spec_to_build(recipe=SPLIT)
    assert container().run(spec)["ok"]
    return spec.output.entry


@pytest.fixture(scope="module")
def ports(container, engine):
    ports, server = free_ports(), container(TWO)
    server.start(server_spec(SPLIT, Serving(max_queue=3), ports, engine))
    wait_for(
        "Triton", lambda: server.process.poll() is not None or fetch(ports.triton_metrics, "/metrics"), 60
    )
    assert server.process.poll() is None, server.log
    yield ports
    server.terminate()
    assert server.finish()["ok"]


def fetch(port, path, body=None):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read().decode()


def active(ports):
    series = 'nv_trt_llm_request_metrics{model="tensorrt_llm",request_type="active",version="1"} '
    return int(fetch(ports.triton_metrics, "/metrics").partition(series)[2].split()[0])


@pytest.fixture
def stream(ports):
    responses = queue.Queue()
    with InferenceServerClient(f"127.0.0.1:{ports.triton_grpc}") as client:
        client.start_stream(lambda result, error: responses.put(error or result))

        class Stream:
            def send(self, prompt, max_tokens=500, end_ids=(2,)):
                inputs = CODEC.encode(Generation(prompt, max_tokens, end_ids, Sampling()))
                outputs = [InferRequestedOutput(name) for name in CODEC.outputs]
                client.async_stream_infer(
                    CODEC.model, inputs, outputs=outputs, enable_empty_final_response=True
                )

            def receive(self):
                """The tokens up to the next final response."""
                tokens = []
                while not isinstance(result := responses.get(timeout=30), Exception):
                    tokens += CODEC.decode(result).token_ids
                    if result.get_response().parameters["triton_final_response"].bool_param:
                        return tokens
                raise result

            def cancel(self):
                client.stop_stream(cancel_requests=True)

        yield Stream()


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama-3.1-70b", {"tp": 2, "pp": 2}),
        ("mixtral-8x7b", {"tp": 2, "convert": ["--moe_ep_size=2"]}),
        ("qwen2.5-7b", {"tp": 4, "quantize": "int4_wo"}),
        ("gemma-2-9b", {"tp": 2, "quantize": "int8_wo"}),
        ("phi-3-mini", {"tp": 2}),
        ("gpt2", {"dtype": "float32"}),
    ],
)
def test_each_family_builds_all_its_ranks_on_one_gpu(container, spec_to_build, data, name, changes):
    recipe = recipe_for(name, **changes)
    spec = spec_to_build(name, recipe)
    assert container().run(spec)["ok"]
    built = store.open_entry(data / spec.output.entry.removeprefix("/data/")) / "engine"
    ranks = [f"rank{rank}.engine" for rank in range(recipe.ranks)]
    assert sorted(path.name for path in built.iterdir()) == ["config.json", *ranks]
    assert (
        json.loads((built / "config.json").read_text())["pretrained_config"]["dtype"] == recipe.options.dtype
    )


@pytest.mark.parametrize(
    ("gpus", "name", "changes", "reason"),
    [
        ({"count": 0}, "gpt2", {}, "GpuUnavailable"),
        (SMALL_SLICE, "llama-3.1-8b", {}, "GpuOutOfMemory"),
        (ONE, "qwen2.5-7b", {"tp": 8}, "InvalidSplit"),
        (ONE, "gpt2", {"facts": {"architecture": "LlamaForCausalLM"}}, "UnsupportedArchitecture"),
        (ONE, "gpt2", {"build": ["--max_output_len=1"]}, "UnsupportedOption"),
        (ONE | {"computeCapability": 100}, "gpt2", {"quantize": "int8_wo"}, "UnsupportedGpu"),
    ],
)
def test_a_build_that_cannot_work_fails_with_its_reason(
    container, spec_to_build, gpus, name, changes, reason
):
    assert container(gpus).run(spec_to_build(name, recipe_for(name, **changes)))["reason"] == reason


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "modeling.py").touch(), "could have run ['modeling.py']"),
        (lambda folder: next(folder.glob("*.safetensors")).open("ab").write(b"0"), "SafetensorError"),
    ],
)
def test_the_converter_refuses_code_and_damaged_weights(container, spec_to_build, spoil, words):
    assert words in container().run(spec_to_build("gpt2", spoil=spoil))["log"][-1]


def test_a_test_can_fail_kill_or_hold_a_build(container, spec_to_build):
    builder, spec = container(), spec_to_build("gpt2")
    builder.standins.fail_builds(NAMESPACE, "Error Code 2: OutOfMemory")
    assert builder.run(spec)["reason"] == "GpuOutOfMemory"
    builder.standins.kill_builds(NAMESPACE)
    assert builder.run(spec)["reason"] == "HostOutOfMemory"
    builder.standins.hold_builds(NAMESPACE)
    builder.start(spec)
    wait_for("the hold", lambda: "build is held" in builder.log, 30)
    assert builder.process.poll() is None
    builder.standins.release(NAMESPACE)
    assert builder.finish()["ok"]


@pytest.mark.parametrize(
    ("gpus", "options", "recipe", "advice"),
    [
        (TWO, {"tensorrt": "10.13.3.9"}, SPLIT, "another version of TensorRT"),
        (TWO | {"computeCapability": 80}, {}, SPLIT, "another kind of GPU"),
        (TWO | {"product": "NVIDIA-H200"}, {}, SPLIT, "cannot read the engine"),
        (TWO, {}, replace(SPLIT, tensor_parallel=1), "another number of ranks"),
    ],
)
def test_an_engine_is_refused_on_another_image_gpu_or_rank_count(
    container, engine, gpus, options, recipe, advice
):
    report = container(gpus, **options).run(server_spec(recipe, Serving(), free_ports(), engine))
    assert report["reason"] == "EngineIncompatible"
    assert advice in report["message"]


def test_the_templates_do_not_load_with_a_number_left_unfilled(container, engine):
    spec = server_spec(SPLIT, Serving(), free_ports(), engine)
    server = container(TWO)
    assert server.run(replace(spec, steps=spec.steps[:-1]))["reason"] == "ProgramFailed"
    assert "ensemble/config.pbtxt" in server.log


def test_the_image_is_read_only(container, engine):
    spec = server_spec(SPLIT, Serving(), free_ports(), engine)
    report = container().run(replace(spec, steps=[Step("touch", ["touch", "/app/file"])], server=None))
    assert "Permission denied" in report["log"][-1]


def test_the_answer_depends_on_the_prompt_and_ends_at_a_limit_or_a_stop_word(stream):
    whole = answer([5, 6])
    assert whole != answer([5, 7])
    stream.send([5, 6])
    assert stream.receive() == whole
    stream.send([5, 6], max_tokens=3)
    assert stream.receive() == whole[:3]
    stream.send([5, 6], end_ids=(2, whole[4]))
    assert stream.receive() == whole[:5]


def test_the_longest_prompt_is_the_one_that_the_frontend_is_told(stream):
    longest = RUNTIME.max_prompt_tokens(SPLIT, Serving())
    stream.send([5] * longest)
    assert len(stream.receive()) == 1
    stream.send([5] * (longest + 1))
    with pytest.raises(Exception, match="exceeds maximum input length"):
        stream.receive()


def test_all_that_the_frontend_admits_is_answered(stream):
    admitted = 2 + 3
    for _ in range(admitted):
        stream.send([5], max_tokens=4)
    assert sum(len(stream.receive()) for _ in range(admitted)) == 4 * admitted


def test_a_cancelled_request_leaves_the_batch(stream, ports):
    stream.send([5], max_tokens=2000, end_ids=())
    wait_for("the request to run", lambda: active(ports) == 1, 10)
    stream.cancel()
    wait_for("the request to end", lambda: active(ports) == 0, 10)


def test_the_ensemble_takes_and_gives_text(ports, smollm):
    tokenizer = Tokenizer.from_file(str(smollm / "tokenizer.json"))
    expected = tokenizer.decode(answer(tokenizer.encode("Hello there").ids))
    body = {"text_input": "Hello there", "max_tokens": 100}
    assert (
        json.loads(fetch(ports.triton_http, "/v2/models/ensemble/generate", body))["text_output"] == expected
    )
    events = fetch(ports.triton_http, "/v2/models/ensemble/generate_stream", body | {"stream": True})
    pieces = [json.loads(line.removeprefix("data: "))["text_output"] for line in events.split("\n") if line]
    assert len(pieces) > 1
    assert "".join(pieces) == expected
