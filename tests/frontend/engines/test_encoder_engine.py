"""The encoder engine, in front of real Triton and a model whose faults a test scripts."""

import asyncio
import contextlib
import json
from pathlib import Path

import openai
import pytest

from llm_operator.api.frontend import (
    FIRST_TOKEN_METRIC,
    IN_FLIGHT_METRIC,
    PRIORITY_HEADER,
    READY_PATH,
)
from llm_operator.api.serving import Serving
from llm_operator.openai_api.pooling import MAX_SLOTS
from llm_operator.portable import store
from llm_operator.portable.launch import LaunchSpec, Server
from llm_operator.runtimes.protocol import TOKENIZER_FOLDER
from llm_operator.runtimes.triton import base_command_flags
from tests.frontend.harness import get, running_frontend, until
from tests.support import replica
from tests.support.bert_tokenizer import write_bert_tokenizer

pytestmark = pytest.mark.triton

MODEL_CONFIG = """
backend: "python"
max_batch_size: 1
dynamic_batching {}
instance_group { kind: KIND_CPU }
input { name: "input_ids" data_type: TYPE_INT32 dims: -1 }
input { name: "token_type_ids" data_type: TYPE_INT32 dims: -1 }
output { name: "pooled" data_type: TYPE_FP32 dims: -1 }
"""
# Of the default frontend: a batch of 4 and a queue of 4.
CAPACITY = 8
QUEUED = "nv_inference_pending_request_count"


@pytest.fixture(scope="module")
def triton(cpu_runtime, triton_folder):
    ports, models = replica.free_ports(), f"{triton_folder}/work/models"
    spec = LaunchSpec(
        workdir=f"{triton_folder}/work",
        env={"HOLD_FILE": f"{triton_folder}/hold"},
        files={
            f"{models}/encoder/config.pbtxt": MODEL_CONFIG,
            f"{models}/encoder/1/model.py": Path(__file__).with_name("encoder_model.py").read_text(),
        },
        server=Server(
            ["python3", "-m", "llm_cpu.triton", *base_command_flags(models, ports, Serving())], ports.admin
        ),
    )
    launcher = replica.start_launcher(spec, cpu_runtime, triton_folder / "report")
    with replica.stopped_afterwards(launcher):
        replica.wait_until(lambda: replica.get(ports.triton_http, "/v2/health/ready")[0] == 200, launcher)
        yield ports


@pytest.fixture
async def start(triton, tmp_path):
    with store.writer_folder(tmp_path / "entry") as folder:
        write_bert_tokenizer(folder / TOKENIZER_FOLDER)
        store.commit(folder, {}, [], checksums=False)
    async with contextlib.AsyncExitStack() as stack:

        async def start(task="Embed", **settings):
            config = replica.frontend_config(
                tmp_path / "entry", replica.beside(triton), task=task, **settings
            )
            frontend = await stack.enter_async_context(running_frontend(config))
            await until(lambda: replica.get(config.ports.admin, READY_PATH)[0] == 200)
            return frontend

        yield start


@pytest.fixture
def hold(triton_folder, triton):
    """The model stops at the word `hold` until this file is removed."""
    file = triton_folder / "hold"
    file.touch()
    yield file
    file.unlink(missing_ok=True)
    replica.wait_until(lambda: replica.metric(triton.triton_metrics, QUEUED) == 0)


def embed(frontend, given, **options):
    return asyncio.create_task(frontend.client.embeddings.create(model="chat", input=given, **options))


async def until_queued(triton, count):
    await until(lambda: replica.metric(triton.triton_metrics, QUEUED) == count)


async def test_a_request_larger_than_the_queue_is_answered_in_order_and_counted_once(frontend):
    counts = [1 + number * 7 % 11 for number in range(100)]
    answer = await embed(frontend, ["a " * count for count in counts])
    assert [each.embedding for each in answer.data] == [[count + 2, 0] for count in counts]
    tokens = sum(counts) + 2 * len(counts)
    assert (answer.usage.prompt_tokens, answer.usage.total_tokens) == (tokens, tokens)
    names = ("llm_input_tokens_total", "llm_output_tokens_total", f"{FIRST_TOKEN_METRIC}_count")
    await until(lambda: [replica.metric(frontend.ports.admin, name) for name in names] == [tokens, 0, 1])


async def test_other_dimensions_are_refused_at_no_cost(frontend):
    with pytest.raises(openai.BadRequestError, match="have 2 dimensions"):
        await embed(frontend, "a", dimensions=1)
    assert len((await embed(frontend, "a", dimensions=2)).data[0].embedding) == 2
    await until(lambda: replica.metric(frontend.ports.admin, "llm_input_tokens_total") == 3)


@pytest.mark.parametrize(
    ("task", "path", "advice"),
    [
        ("Embed", "/v1/chat/completions", "Use /v1/embeddings,"),
        ("Embed", "/v1/rerank", "Use /v1/embeddings,"),
        ("Rerank", "/v1/embeddings", "Use /v1/rerank,"),
        ("Rerank", "/v1/completions", "Use /v1/rerank,"),
        ("Rerank", "/predict", "Use /v1/rerank,"),
    ],
)
async def test_a_route_of_another_task_is_refused(start, task, path, advice):
    response = await (await start(task)).http.post(path, json={"model": "chat"})
    error = (await response.json())["error"]
    assert (response.status, error["code"]) == (400, "unsupported_task")
    assert f"this one's is {task}. {advice}" in error["message"]


@pytest.mark.parametrize(("word", "cause"), [("fail", "it broke"), ("nan", "not finite")])
async def test_one_failed_input_fails_its_request_and_no_other(frontend, word, cause):
    with pytest.raises(openai.InternalServerError, match=cause):
        await embed(frontend, ["a", word, *["a b"] * 50])
    assert (await embed(frontend, "a")).data[0].embedding == [3, 0]


async def test_a_bulk_request_takes_its_slots_and_a_full_queue_refuses_more(start, triton, hold):
    frontend = await start(max_queue=MAX_SLOTS - 3)
    bulk = embed(frontend, ["hold"] * 100)
    await until_queued(triton, MAX_SLOTS - 1)
    last = embed(frontend, "a")
    await until_queued(triton, MAX_SLOTS)
    await until(lambda: replica.metric(frontend.ports.admin, IN_FLIGHT_METRIC) == MAX_SLOTS + 1)
    with pytest.raises(openai.RateLimitError, match="its limit of 17 requests"):
        await embed(frontend, "a")
    hold.unlink()
    assert [len((await each).data) for each in (bulk, last)] == [100, 1]
    await until(lambda: replica.metric(frontend.ports.admin, IN_FLIGHT_METRIC) == 0)


async def test_batch_work_keeps_to_its_share_and_does_not_scale_up(frontend, triton, hold):
    bulk = embed(frontend, ["hold"] * 20, extra_headers={PRIORITY_HEADER: "batch"})
    await until_queued(triton, 2)
    assert await asyncio.to_thread(replica.metric, frontend.ports.admin, IN_FLIGHT_METRIC) == 0
    hold.unlink()
    assert len((await bulk).data) == 20


async def test_a_client_that_leaves_pays_for_the_batch_and_not_for_the_queue(frontend, triton, hold):
    asking = embed(frontend, ["hold"] * 100, extra_headers={"x-request-id": "left"})
    await until_queued(triton, CAPACITY - 1)
    asking.cancel()
    usage = json.loads((await get(frontend.ports.admin, "/usage/left"))[1])["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (4 * 3, 0)
    hold.unlink()
    await until(lambda: replica.metric(frontend.ports.admin, IN_FLIGHT_METRIC) == 0)


async def test_a_hung_model_ends_its_requests_and_makes_the_pod_unready_until_it_recovers(start, hold):
    frontend = await start(stall_seconds=1.0)
    with pytest.raises(openai.InternalServerError, match="has stopped answering"):
        await embed(frontend, ["hold", "hold"])
    assert (await get(frontend.ports.admin, READY_PATH))[0] == 503
    hold.unlink()
    await until(lambda: replica.get(frontend.ports.admin, READY_PATH)[0] == 200)


async def test_a_drain_finishes_the_inputs_that_triton_has_not_been_sent(frontend, triton, hold):
    bulk = embed(frontend, ["hold"] * 50)
    await until_queued(triton, CAPACITY - 1)
    frontend.stopping.set()
    await until(lambda: replica.get(frontend.ports.openai, "/v1/models")[0] is None)
    hold.unlink()
    assert len((await bulk).data) == 50
    await asyncio.wait_for(frontend.task, 60)
