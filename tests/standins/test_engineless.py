"""The pytorch and vllm repositories in real Triton, behind the real frontend."""

import contextlib
import shutil

import openai
import pytest
from tokenizers import Tokenizer

from llm_operator.api.plan import EngineOptions, Lora
from llm_operator.api.serving import Serving
from llm_operator.models.config import read_facts
from llm_operator.portable import store
from llm_operator.portable.launch import LaunchSpec, Server
from llm_operator.runtimes import runtime_for
from llm_operator.runtimes.protocol import TOKENIZER_FOLDER, Recipe
from tests.standins.container import Container
from tests.standins.engineless_images import IMAGE_PLACE, add_llmapi, give_eyes, turn_into_vllm
from tests.standins.engineless_requests import PIXEL, QUESTION, WITH_IMAGE, expected
from tests.standins.guided_requests import Order, assert_scored, order
from tests.standins.nodes import H100
from tests.standins.nvidia_standin.answers import answer
from tests.standins.recipes import WORKSPACE
from tests.support import replica, tiny_models
from tests.support.adapters import write_adapter
from tests.support.models import config, write_sparse_model

pytestmark = pytest.mark.triton

GPUS = {"product": H100, "migProfile": None, "computeCapability": 90, "memoryMiB": 81559, "count": 2}
OPTIONS = EngineOptions(
    dtype="bfloat16", max_seq_len=512, max_batch_size=4, max_beam_width=1, max_num_tokens=512
)
ADAPTERS = {"legal": {"r": 2}, "medical": {"r": 6}}
# What the stand-in makes of one image.
IMAGE_TOKENS = 64


@pytest.fixture(scope="module")
def data(tmp_path_factory, smollm):
    """A store, with the entries `weights`, `engine`, and one for each adapter."""
    data = tmp_path_factory.mktemp("data")

    def entry(name, fill):
        with store.writer_folder(data / name) as folder:
            fill(folder)
            store.commit(folder, {}, [], checksums=False)
        return folder

    weights = entry("weights", lambda folder: give_eyes(write_sparse_model(folder, "qwen2.5-7b", smollm)))
    small = shutil.ignore_patterns("*.safetensors*")
    entry("engine", lambda folder: shutil.copytree(weights, folder / TOKENIZER_FOLDER, ignore=small))
    for name, settings in ADAPTERS.items():
        entry(name, lambda folder, settings=settings: write_adapter(folder, tiny_models.LLAMA, **settings))
    return data


@pytest.fixture(scope="module")
def model(data):
    return store.open_entry(data / "weights")


@pytest.fixture(scope="module")
def container(tmp_path_factory, cpu_runtime, data):
    def make(backend, **gpus):
        made = Container(tmp_path_factory.mktemp(backend), cpu_runtime, data, GPUS | gpus)
        {"pytorch": add_llmapi, "vllm": turn_into_vllm}[backend](made.root)
        return made

    return make


def server_spec(backend, ports, adapters=()):
    runtime, settings = runtime_for(backend), Serving()
    options = OPTIONS.replace(lora=Lora(max_rank=6)) if adapters else OPTIONS
    recipe = Recipe(read_facts(config("qwen2.5-vl-7b")), options, tensor_parallel=2)
    assert runtime.check_model(recipe.facts, options, settings) is None
    script = runtime.prepare_server(recipe, settings, WORKSPACE, None, len(adapters))
    links = {WORKSPACE.adapter(number): f"/data/{name}" for number, name in enumerate(adapters, 1)}
    return LaunchSpec(
        WORKSPACE.root,
        env=script.env,
        links=links | {WORKSPACE.model: "/data/weights"},
        folders=script.folders,
        files=script.files,
        steps=script.steps,
        server=Server(runtime.server_command(recipe, settings, WORKSPACE, ports), ports.admin),
        signatures=runtime.signatures,
    )


@contextlib.contextmanager
def served(backend, server, data, adapters=()):
    ports = replica.free_ports()
    settings = replica.frontend_config(
        data / "engine", ports, backend=backend, takes_images=True, adapters=list(adapters)
    )
    server.start(server_spec(backend, ports, adapters))
    try:
        with replica.stopped_afterwards(replica.start_frontend(settings, data / f"{backend}.json")) as (
            frontend,
        ):
            replica.wait_until(
                lambda: server.process.poll() is not None or replica.get(ports.admin, "/readyz")[0] == 200,
                frontend,
            )
            assert server.process.poll() is None, server.log
            with openai.OpenAI(
                base_url=f"http://127.0.0.1:{ports.openai}/v1",
                api_key="unused",
                max_retries=0,
                http_client=openai.DefaultHttpxClient(trust_env=False),
            ) as client:
                client.ports = ports
                yield client
        server.terminate()
        assert server.finish()["ok"]
    finally:
        server.kill()


@pytest.fixture(scope="module")
def pytorch(container, data):
    with served("pytorch", container("pytorch"), data) as client:
        yield client


@pytest.fixture(scope="module")
def vllm(container, data):
    with served("vllm", container("vllm"), data, ["legal", "medical"]) as client:
        yield client


@pytest.fixture(params=["pytorch", "vllm"])
def either(request):
    return request.getfixturevalue(request.param)


def ask(client, content=QUESTION, model="chat", **options):
    return client.chat.completions.create(
        model=model, messages=[{"role": "user", "content": content}], **options
    )


def outcome(completion):
    usage = completion.usage
    return completion.choices[0].message.content, usage.prompt_tokens, usage.completion_tokens


def test_an_answer_streams_token_by_token_with_usage(either, model):
    *chunks, last = ask(either, stream=True, stream_options={"include_usage": True}, temperature=0)
    pieces = [piece for chunk in chunks if (piece := chunk.choices[0].delta.content)]
    text, prompt_tokens, tokens = expected(model, QUESTION)
    assert ("".join(pieces), last.usage.prompt_tokens, last.usage.completion_tokens) == (
        text,
        prompt_tokens,
        tokens,
    )
    assert len(pieces) > tokens / 2
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_a_sampled_answer_ends_at_max_tokens(either, model):
    completion = ask(either, max_tokens=5, temperature=0.7, top_p=0.9)
    assert (completion.usage.completion_tokens, completion.choices[0].finish_reason) == (5, "length")
    assert expected(model, QUESTION)[0].startswith(completion.choices[0].message.content)


def test_a_plain_prompt_gets_one_first_token_too(either, model):
    completion = either.completions.create(model="chat", prompt=QUESTION, max_tokens=100)
    assert completion.choices[0].text == expected(model, QUESTION)[0]


@pytest.mark.parametrize("adapter", ["legal", "medical"])
def test_vllm_gets_the_adapter_that_was_named(vllm, model, data, adapter):
    weights = (store.open_entry(data / adapter) / "adapter_model.safetensors").read_bytes()
    assert outcome(ask(vllm, model=f"chat:{adapter}")) == expected(model, QUESTION, weights)


def test_vllm_gets_the_image_and_its_tokens_are_counted(vllm, model):
    text, prompt_tokens, tokens = expected(model, IMAGE_PLACE + QUESTION, PIXEL)
    assert outcome(ask(vllm, WITH_IMAGE)) == (text, prompt_tokens + IMAGE_TOKENS, tokens)


def test_vllm_shows_its_steps_in_the_series_that_the_codec_names(vllm):
    name, labels = runtime_for("vllm").codec().iteration_gauge
    fragments = (name, *(f'{key}="{value}"' for key, value in labels.items()))
    before = replica.metric(vllm.ports.triton_metrics, *fragments)
    ask(vllm, max_tokens=3, seed=-1, presence_penalty=2)
    assert replica.metric(vllm.ports.triton_metrics, *fragments) >= before + 3


def test_vllm_holds_an_answer_to_its_schema(vllm):
    assert isinstance(order(vllm), Order)


@pytest.mark.parametrize("alternatives", [0, 2])
def test_vllm_scores_each_token_and_the_likeliest_in_its_place(vllm, model, alternatives):
    completion = ask(vllm, logprobs=True, top_logprobs=alternatives)
    assert_scored(completion, answer(Tokenizer.from_file(str(model / "tokenizer.json")).encode(QUESTION).ids))
    for each in completion.choices[0].logprobs.content:
        assert [top.logprob for top in each.top_logprobs] == [-1 / 1024, -2 / 1024][:alternatives]


@pytest.mark.parametrize(
    "options",
    [
        {"content": WITH_IMAGE},
        {"seed": 1},
        {"frequency_penalty": 1},
        {"logprobs": True},
        {"response_format": {"type": "json_object"}},
    ],
)
def test_pytorch_refuses_what_its_model_would_drop(pytorch, options):
    with pytest.raises(openai.BadRequestError, match="the pytorch backend"):
        ask(pytorch, **options)


@pytest.mark.parametrize(
    ("backend", "gpus", "reason", "field"),
    [
        ("vllm", {"computeCapability": 75}, "UnsupportedGpu", "spec.engine.dtype"),
        ("pytorch", {"memoryMiB": 4000}, "GpuOutOfMemory", "spec.gpu"),
    ],
)
def test_a_failed_start_names_its_cause(container, backend, gpus, reason, field):
    report = container(backend, **gpus).run(server_spec(backend, replica.free_ports()))
    assert report["reason"] == reason
    assert field in report["message"]
