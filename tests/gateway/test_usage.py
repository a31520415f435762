"""What a request is charged when it ends before the pod has sent its usage, and what a refusal leaves behind."""

import asyncio

import pytest
from aiohttp import web

from llm_operator.gateway.balancing import upstream
from tests.gateway.pods import chunk, sse

COUNT = {"prompt_tokens": 811, "completion_tokens": 152}
CHARGED = {"promptTokens": 811, "completionTokens": 152, "estimated": False}


def count_with(pod, usage=COUNT):
    """As the frontend does, it answers once the request has stopped."""

    async def counter(request):
        assert request.match_info["request"] == pod.headers[-1]["x-request-id"]
        while pod.running:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        return web.json_response({"usage": usage})

    pod.counter = counter


def never_end(pod, text="Hello"):
    async def handler(request, body):
        if body.get("stream"):
            response = web.StreamResponse()
            await response.prepare(request)
            await response.write(chunk({"content": text}))
        await asyncio.Future()

    pod.handler = handler


async def leave(scene, gateway, token, pod, *, stream=False):
    if stream:
        async with gateway.post(token, stream=True) as response:
            await response.content.readany()
    else:
        asking = asyncio.create_task(gateway.ask(token))
        await scene.until(lambda: pod.running)
        asking.cancel()
    await scene.until(lambda: gateway.audit)
    return gateway.audit[0]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_pays_the_pod_s_count_within_its_limit(scene, stream):
    gateway, _, pod = await scene.serving()
    token = scene.key(tokensPerMinute=900)
    never_end(pod)
    count_with(pod)
    line = await leave(scene, gateway, token, pod, stream=stream)
    assert line.items() >= (CHARGED | {"status": 499}).items()
    assert "has spent" in (await gateway.ask(token)).data["error"]["message"]


async def test_an_answer_that_the_filter_ends_pays_the_pod_s_count_and_says_so(scene):
    gateway, token, pod = await scene.serving(spec={"gateway": {"filter": {"denyPatterns": ["secret"]}}})
    never_end(pod, "a secret " * 100)
    count_with(pod)
    answer = await gateway.ask(token, stream=True, stream_options={"include_usage": True})
    assert answer.data[-1]["usage"].items() >= COUNT.items()
    assert gateway.audit[0].items() >= (CHARGED | {"filtered": "answer"}).items()


async def test_leaving_while_the_gateway_waits_for_the_count_saves_nothing(scene):
    gateway, token, pod = await scene.serving(spec={"gateway": {"filter": {"denyPatterns": ["secret"]}}})
    never_end(pod, "a secret " * 100)
    asking = asyncio.create_task(gateway.ask(token, stream=True))

    async def counter(_):
        asking.cancel()
        await gateway.admin("/healthz")
        return web.json_response({"usage": COUNT})

    pod.counter = counter
    await scene.until(lambda: gateway.audit)
    assert gateway.audit[0].items() >= CHARGED.items()


async def test_a_request_that_runs_to_its_end_asks_for_no_count(scene):
    gateway, token, pod = await scene.serving()
    count_with(pod)
    for stream in (False, True):
        await gateway.ask(token, stream=stream)
    assert [line["promptTokens"] for line in gateway.audit] == [10, 10]


async def silent(_):
    await asyncio.Future()


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b" " * (1 << 20))
    await asyncio.Future()


async def oversized(_):
    return web.json_response({"usage": COUNT, "more": " " * 2000})


async def negative(_):
    return web.json_response({"usage": COUNT | {"prompt_tokens": -1}})


async def forgetful(_):
    return web.json_response({"usage": dict.fromkeys(COUNT, 0)})


@pytest.mark.parametrize("counter", [None, silent, endless, oversized, negative, forgetful])
async def test_the_estimate_stays_for_a_pod_that_gives_no_count(scene, monkeypatch, counter):
    monkeypatch.setattr(upstream, "USAGE_SECONDS", 0.2)
    gateway, token, pod = await scene.serving()
    never_end(pod)
    pod.counter = counter
    line = await leave(scene, gateway, token, pod, stream=True)
    assert (line["estimated"], line["promptTokens"] > 0, line["completionTokens"]) == (True, True, 1)


async def test_the_audit_line_names_a_refusal_whoever_makes_it_and_whenever(scene):
    gateway, token, pod = await scene.serving()
    await gateway.ask("wrong")
    await gateway.ask(token, stream="yes")
    pod.fail(400, sse({"error": {"message": "no", "code": "bad", "param": f"metadata.{token}"}})[6:])
    await gateway.ask(token)

    async def stalling(request, _):
        error = sse({"error": {"message": "no", "code": "engine_stalled"}})
        return web.Response(body=chunk({"content": "a"}) + error)

    pod.handler = stalling
    await gateway.ask(token, stream=True)
    assert [
        (line["status"], line["errorCode"], line["errorParam"], line["pod"]) for line in gateway.audit
    ] == [
        (401, "invalid_api_key", "", ""),
        (400, "", "stream", ""),
        (400, "bad", "metadata?", pod.name),
        (502, "engine_stalled", "", pod.name),
    ]
