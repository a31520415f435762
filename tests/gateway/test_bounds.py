"""Bad requests, slow clients and pods that misbehave."""

import asyncio
import contextlib
import json
import logging
import socket

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_operator.gateway.dialects.chat import Chat
from llm_operator.gateway.dialects.json_body import count_values
from llm_operator.openai_api.errors import ApiError
from tests.gateway.pods import chunk


def head(token, length, more=""):
    lines = f"Host: gateway\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n{more}"
    return f"POST /v1/chat/completions HTTP/1.1\r\n{lines}\r\n".encode()


@contextlib.asynccontextmanager
async def connection(gateway, data=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.settings.port)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    writer.write(data)
    with contextlib.closing(writer):
        yield reader, writer


def test_a_body_may_begin_with_a_byte_order_mark():
    assert Chat().parse('{"model": "chat"}\r\n'.encode("utf-8-sig")).body == b'{"model":"chat"}'


async def test_every_bad_request_is_refused_in_openai_s_shape(scene):
    gateway, token, pod = await scene.serving(max_body_mib=1)

    async def without_a_length():
        for _ in range(17):
            yield b" " * 65536

    chat = "POST", "/v1/chat/completions"
    for method, path, body, status, words in [
        ("GET", "/v1/moderations", None, 404, "No such route"),
        ("GET", "/v1/completions", None, 405, "takes POST"),
        (*chat, b"", 400, "not a valid JSON object"),
        (*chat, b"[]", 400, "not a valid JSON object"),
        (*chat, b'{"model": "\xff"}', 400, "not a valid JSON object"),
        (*chat, b'{"model": 1}', 400, "model: is required"),
        (*chat, b'{"model": "chat", "stream": "yes"}', 400, "stream: must be"),
        (*chat, b'{"model": "chat", "stream_options": []}', 400, "stream_options: must be"),
        (*chat, b"[" * 100_000, 400, "more than 64 levels"),
        (*chat, b"[" + b"0," * 300_001, 400, "more than 300000 JSON values"),
        (*chat, without_a_length(), 413, "over the limit of 1048576 bytes"),
    ]:
        response = await gateway.http.request(
            method, path, data=body, headers={"Authorization": f"bearer {token}"}
        )
        error = (await response.json())["error"]
        assert (response.status, set(error)) == (status, {"message", "type", "param", "code"})
        assert words in error["message"]
    assert pod.requests == []


@settings(derandomize=True)
@given(st.lists(st.booleans(), min_size=60, max_size=68), st.text('[]{}"\\,é'))
def test_depth_is_counted_outside_strings(levels, text):
    value = text
    for is_list in levels:
        value = [text, value] if is_list else {text: value}
    with pytest.raises(ApiError) if len(levels) > 64 else contextlib.nullcontext():
        count_values(json.dumps(value).encode())


async def test_a_refusal_does_not_wait_for_the_body_and_an_accepted_one_gets_100_continue(scene):
    gateway, token, _ = await scene.serving(max_body_mib=1)
    expect = "Expect: 100-continue\r\n"
    for request, status in (
        (head("wrong", 9), 401),
        (head(token, 2 << 20, expect), 413),
        (head(token, 9, expect), 100),
    ):
        async with connection(gateway, request) as (reader, _):
            assert (await reader.readline()).split()[1] == b"%d" % status


async def test_a_malformed_request_leaves_no_key_in_the_log(scene, caplog):
    caplog.set_level(logging.DEBUG)
    gateway, token, _ = await scene.serving()
    async with connection(gateway, head(f"{token}\x01", 0)) as (reader, _):
        assert b" 400 " in await reader.readline()
    assert token not in caplog.text


async def test_a_client_that_stalls_while_sending_is_dropped(scene):
    gateway, token, _ = await scene.serving(client_seconds=0.2)
    async with connection(gateway, b"POST /v1/chat") as (reader, _):
        assert await reader.read() == b""
    async with connection(gateway, head(token, 9) + b"{") as (reader, _):
        assert b" 408 " in await reader.readline()


async def test_a_client_that_stops_reading_stops_the_pod_and_is_then_dropped(scene):
    gateway, token, pod = await scene.serving(client_seconds=1)
    event, written = chunk({"content": "x" * 10_000}), 0

    async def flood(request, body):
        nonlocal written
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(event)
            written += len(event)

    pod.handler, body = flood, b'{"model": "chat", "stream": true}'
    async with connection(gateway, head(token, len(body)) + body):
        await scene.until(lambda: gateway.audit and not pod.running)
    assert gateway.audit[0]["status"] == 499
    assert written < 32 << 20  # what the kernel's buffers take


async def test_one_namespace_s_bodies_leave_half_the_memory_to_the_others(scene):
    gateway, token, pod = await scene.serving(buffer_mib=16)
    scene.deployment("other")
    await scene.pod("other")
    pod.going.clear()
    held = []
    for number in range(3):
        held.append(asyncio.create_task(gateway.ask(token, "x" * 600_000)))
        await scene.until(lambda number=number: pod.running > number)
    assert (await gateway.ask(token, "x" * 600_000)).status == 429
    assert (await gateway.ask(scene.key("other"), "x" * 300_000)).status == 200
    pod.going.set()
    assert [each.status for each in await asyncio.gather(*held)] == [200] * 3
    assert (await gateway.ask(token, "x" * 600_000)).status == 200


async def test_idle_connections_make_way_for_a_request(scene):
    gateway, token, _ = await scene.serving(max_connections=2)
    async with connection(gateway) as (oldest, _), connection(gateway):
        assert (await gateway.ask(token)).status == 200
        assert await oldest.read() == b""


@pytest.mark.parametrize(
    ("status", "body", "stream"),
    [
        (307, b"elsewhere", False),
        (401, None, False),
        (400, b"<html>", False),
        (400, b" " * 100_000, False),
        (200, b"<html>", False),
        (200, b'{"usage": {"prompt_tokens": -5, "completion_tokens": 0}}', False),
        (200, b" " * (33 << 20), False),
        (200, b"x" * (2 << 20), True),
        (200, b'data: {"choices":[]}\n\n', True),
    ],
    ids=lambda value: str(value)[:16],
)
async def test_what_a_pod_must_not_say_becomes_a_502(scene, status, body, stream):
    gateway, token, pod = await scene.serving()
    pod.fail(
        status,
        body,
        Location=f"http://{pod.address}:{scene.pod_ports.openai}/v1/again",
        **{"Set-Cookie": "a=b"},
    )
    refused = await gateway.ask(token, stream=stream)
    assert (refused.status, refused.data["error"]["code"], len(pod.requests)) == (502, "bad_gateway", 1)
    assert not {"Location", "Set-Cookie"} & set(refused.headers)


async def test_the_usage_event_goes_only_to_a_client_that_asked(scene):
    gateway, token, _ = await scene.serving()
    plain = await gateway.ask(token, stream=True)
    asked = await gateway.ask(token, stream=True, stream_options={"include_usage": True})
    assert (plain.data[-1]["choices"][0]["finish_reason"], asked.data[-1]["usage"]["total_tokens"]) == (
        "stop",
        14,
    )
    assert await gateway.metric("llm_gateway_tokens_total", type="completion") == 8
    assert await gateway.metric("llm_gateway_time_to_first_byte_seconds_count") == 2
