"""The frontend with a text codec, in front of real Triton and a model whose answers are known."""

import asyncio
import json
import logging
import time

import openai
import pytest

from llm_operator.api.frontend import (
    FIRST_TOKEN_METRIC,
    IN_FLIGHT_METRIC,
    KV_CACHE_METRIC,
    LIVE_PATH,
    PER_TOKEN_METRIC,
    PRIORITY_HEADER,
    READY_PATH,
    REQUESTS_METRIC,
)
from llm_operator.api.serving import SamplingDefaults
from llm_operator.frontend import routes
from llm_operator.runtimes.codec import Series
from tests.frontend.harness import TextCodec, chat, get, running, until
from tests.support import replica

pytestmark = [pytest.mark.triton, pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")]


async def test_a_chat_is_answered_whole_and_never_logged(frontend, caplog):
    caplog.set_level(logging.INFO)
    answer = await chat(frontend, [{"type": "text", "text": "ab ab 😀"}], model="org/alias")
    assert (answer.model, answer.object) == ("org/alias", "chat.completion")
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == ("ab ab 😀", "stop")
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens, answer.usage.total_tokens) == (
        7,
        10,
        17,
    )
    assert "ab ab" not in caplog.text


async def test_a_stream_has_a_role_then_text_then_a_reason_then_usage(frontend):
    stream = await chat(
        frontend, "abcdefghi", max_tokens=6, stream=True, stream_options={"include_usage": True}
    )
    role, *text, last, totals = [chunk async for chunk in stream]
    assert role.choices[0].delta.role == "assistant"
    assert [chunk.choices[0].delta.content for chunk in text] == ["abc", "def"]
    assert last.choices[0].finish_reason == "length"
    assert (totals.choices, totals.usage.completion_tokens) == ([], 6)


async def test_a_stop_string_ends_the_stream_and_the_model_s_work(frontend, triton):
    stream = await frontend.client.completions.create(
        model="chat", prompt="endless", stop="ess.", stream=True
    )
    choices = [chunk.choices[0] async for chunk in stream]
    assert ("".join(choice.text for choice in choices), choices[-1].finish_reason) == ("endl", "stop")
    await until(lambda: running(triton) == 0)


async def test_a_request_s_options_go_before_the_defaults(start):
    frontend = await start(defaults=SamplingDefaults(temperature=0.5, top_k=9, max_tokens=99))
    answer = await chat(frontend, "options", temperature=0, seed=3, presence_penalty=1)
    options = json.loads(answer.choices[0].message.content)
    expected = {"temperature": 0, "top_k": 9, "top_p": 1, "seed": 3, "presence_penalty": 1, "max_tokens": 99}
    assert options.items() >= expected.items()


@pytest.mark.parametrize(("template", "result"), [("[{{ messages[0].content }}]", "[hi]"), (None, "hi")])
async def test_predict_uses_the_chat_template_if_there_is_one(start, template, result):
    frontend = await start(template=template)
    response = await frontend.http.post("/predict", json={"input_text": "hi"})
    assert await response.json() == {"result": result}


async def test_models_are_listed_and_found_by_name(frontend):
    assert [model.id async for model in frontend.client.models.list()] == ["chat", "org/alias"]
    assert (await frontend.client.models.retrieve("org/alias")).id == "org/alias"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/v2/nothing", None, 404, "No such route"),
        ("GET", "/v1/models/other", None, 404, "Use one of: chat, org/alias"),
        ("GET", "/v1/completions", None, 405, "takes POST"),
        ("POST", "/v1/completions", '{"model": "other", "prompt": "a"}', 404, "'other' does not exist"),
        ("POST", "/v1/completions", "{", 400, "not valid JSON"),
        ("POST", "/v1/embeddings", '{"model": "chat", "input": "a"}', 400, "this one's is Generate"),
        ("POST", "/v1/rerank", "{}", 400, "needs a model whose task is Rerank"),
        ("POST", "/predict", "{}", 400, "input_text"),
        ("POST", "/predict", json.dumps({"input_text": "a " * 600}), 400, "over the limit of 511"),
        ("POST", "/predict", " " * (5 << 20), 413, "over the limit of 4194304 bytes"),
        ("POST", "/v1/completions", '{"model": "chat", "prompt": "fail"}', 500, "it broke"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_every_error_has_openai_s_shape(frontend, method, path, body, status, words):
    response = await frontend.http.request(method, path, data=body)
    error = (await response.json())["error"]
    assert (response.status, set(error)) == (status, {"message", "type", "param", "code"})
    assert words in error["message"]
    assert f'llm_requests_total{{code="{status}"}} 1.0' in (await get(frontend.ports.admin, "/metrics"))[1]


async def test_a_failure_within_a_stream_reaches_the_client_and_the_counter(frontend):
    stream = await chat(frontend, "fail", stream=True)
    with pytest.raises(openai.APIError, match="it broke"):
        [chunk async for chunk in stream]
    await until(lambda: replica.metric(frontend.ports.admin, 'llm_requests_total{code="500"}') == 1)


async def test_without_triton_the_replica_is_alive_but_not_ready(start, frontend):
    alone = await start(replica.free_ports())
    with pytest.raises(openai.InternalServerError) as refusal:
        await chat(alone, "a", stream=True)
    assert refusal.value.status_code == 503
    assert [(await get(alone.ports.admin, path))[0] for path in (LIVE_PATH, READY_PATH)] == [200, 503]
    await until(lambda: replica.get(frontend.ports.admin, READY_PATH)[0] == 200)


@pytest.mark.parametrize("stream", [True, False])
async def test_a_client_that_leaves_cancels_its_request(frontend, triton, stream):
    body = {"model": "chat", "prompt": "endless", "stream": stream}

    async def ask():
        async with frontend.http.post("/v1/completions", json=body) as response:
            await response.read()

    asking = asyncio.create_task(ask())
    await until(lambda: running(triton) == 1)
    asking.cancel()
    await until(lambda: replica.metric(frontend.ports.admin, IN_FLIGHT_METRIC) == 0)


async def test_requests_past_the_queue_get_a_429_until_a_slot_is_free(start):
    frontend = await start(max_batch_size=1, max_queue=1)
    async with await chat(frontend, "endless", stream=True):
        async with await chat(frontend, "endless", stream=True):
            with pytest.raises(openai.RateLimitError, match="limit of 2 requests"):
                await chat(frontend, "a")
            assert f"{IN_FLIGHT_METRIC} 2.0" in (await get(frontend.ports.admin, "/metrics"))[1]
        await until(lambda: replica.metric(frontend.ports.admin, IN_FLIGHT_METRIC) == 1)
        assert (await chat(frontend, "a")).choices[0].message.content == "a"


async def test_each_answer_is_timed_once_and_one_token_has_no_pace(frontend):
    started = time.monotonic()
    for max_tokens in (1, 33):
        await chat(frontend, "slow" * 20, max_tokens=max_tokens)
    elapsed = time.monotonic() - started

    def figures(name):
        return [replica.metric(frontend.ports.admin, f"{name}_{part}") for part in ("count", "sum")]

    firsts, waited = await asyncio.to_thread(figures, FIRST_TOKEN_METRIC)
    paces, pace = await asyncio.to_thread(figures, PER_TOKEN_METRIC)
    assert (firsts, paces) == (2, 1)
    # The model sleeps for 50 ms before each of the 12 responses, and the last 10 hold 30 tokens.
    assert waited >= 0.1
    assert 0.6 <= waited + 30 * pace <= elapsed


async def test_the_kv_cache_is_reported_only_by_a_backend_that_has_one(start, frontend):
    class WithCache(TextCodec):
        kv_cache_gauge = Series("blocks", {"kind": "fraction"})

    assert KV_CACHE_METRIC not in (await get(frontend.ports.admin, "/metrics"))[1]
    loading, serving = await start(replica.free_ports(), codec=WithCache), await start(codec=WithCache)
    assert f"{KV_CACHE_METRIC} 0.0\n" in (await get(loading.ports.admin, "/metrics"))[1]
    assert f"{KV_CACHE_METRIC} 0.25\n" in (await get(serving.ports.admin, "/metrics"))[1]


async def test_an_old_connection_is_closed_and_its_successor_is_kept(frontend, monkeypatch):
    async def connection_header():
        async with frontend.http.post("/predict", json={"input_text": "a"}) as response:
            await response.read()
            return response.headers.get("Connection")

    monkeypatch.setattr(routes, "CONNECTION_SECONDS", 1.0)
    assert await connection_header() is None
    await asyncio.sleep(1.1)
    assert [await connection_header(), await connection_header()] == ["close", None]


async def test_a_draining_replica_still_answers_but_closes_connections(start):
    frontend = await start(drain_delay_seconds=600.0)
    assert "Connection" not in (await frontend.http.get("/v1/models")).headers
    frontend.stopping.set()
    await until(lambda: replica.get(frontend.ports.admin, READY_PATH)[0] == 503)
    for stream in (True, False):
        body = {"model": "chat", "prompt": "a", "stream": stream}
        async with frontend.http.post("/v1/completions", json=body) as response:
            assert (response.status, response.headers["Connection"]) == (200, "close")


async def test_a_pooled_connection_is_served_after_the_port_has_closed(frontend):
    async with await chat(frontend, "endless", stream=True):
        await (await frontend.http.get("/v1/models")).read()
        frontend.stopping.set()
        await until(lambda: replica.get(frontend.ports.openai, "/v1/models")[0] is None)
        response = await frontend.http.post("/predict", json={"input_text": "late"})
        assert (await response.json(), response.headers["Connection"]) == ({"result": "late"}, "close")
        assert (await get(frontend.ports.admin, LIVE_PATH))[0] == 200
    await frontend.task
    assert (await get(frontend.ports.admin, LIVE_PATH))[0] is None


async def test_adapters_are_listed_and_served_under_every_name(start):
    frontend = await start(adapters=["legal", "sql"])
    names = [model.id async for model in frontend.client.models.list()]
    assert names == ["chat", "org/alias", "chat:legal", "org/alias:legal", "chat:sql", "org/alias:sql"]
    assert (await frontend.client.models.retrieve("org/alias:sql")).id == "org/alias:sql"
    answers = [await chat(frontend, "options", model=name) for name in names]
    assert [answer.model for answer in answers] == names
    assert [json.loads(answer.choices[0].message.content)["adapter"] for answer in answers] == [
        0,
        0,
        1,
        1,
        2,
        2,
    ]
    with pytest.raises(openai.NotFoundError, match="chat:legal"):
        await chat(frontend, "a", model="chat:other")


async def test_every_route_takes_languages_and_beams(start):
    tasks = {"translation_en_to_de": {"prefix": "options "}}
    config = {"model_type": "t5", "decoder_start_token_id": 4, "task_specific_params": tasks}
    frontend = await start(files={"config": config}, max_beam_width=2)
    extra = {"source_language": "en", "target_language": "de", "beam_width": 2}
    completion = await frontend.client.completions.create(model="chat", prompt="a", extra_body=extra)
    prediction = await frontend.http.post("/predict", json={"input_text": "a"} | extra)
    for text in (
        (await chat(frontend, "a", extra_body=extra)).choices[0].message.content,
        completion.choices[0].text,
        (await prediction.json())["result"],
    ):
        assert json.loads(text).items() >= {"decoder_ids": [4], "beam_width": 2}.items()


async def test_batch_work_yields_to_live_requests_and_is_in_none_of_their_metrics(start, triton):
    frontend, batch = await start(max_batch_size=2), {"extra_headers": {PRIORITY_HEADER: "batch"}}

    async def figures():
        names = IN_FLIGHT_METRIC, REQUESTS_METRIC, f"{FIRST_TOKEN_METRIC}_count", f"{PER_TOKEN_METRIC}_count"
        return [await asyncio.to_thread(replica.metric, frontend.ports.admin, name) for name in names]

    await until(lambda: replica.get(frontend.ports.admin, READY_PATH)[0] == 200 and running(triton) == 0)
    before = await figures()
    assert (await chat(frontend, "abcdef", **batch)).choices[0].message.content == "abcdef"
    async with await chat(frontend, "endless", stream=True, **batch):
        with pytest.raises(openai.RateLimitError, match="no room for batch work") as refusal:
            await chat(frontend, "a", **batch)
        assert refusal.value.response.headers["Retry-After"] == "1"
        assert await figures() == before == [0, 1, 0, 0]
        assert (await chat(frontend, "abcdef")).choices[0].message.content == "abcdef"
        assert (await figures())[1:] == [2, 1, 1]
    with pytest.raises(openai.BadRequestError, match="the only value is `batch`"):
        await chat(frontend, "a", extra_headers={PRIORITY_HEADER: "low"})
