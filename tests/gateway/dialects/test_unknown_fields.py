"""The content filter reads a field that no dialect knows, and skips only named metadata."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.gateway.pods import chunk, sse

FILTERED = {"gateway": {"filter": {"denyPatterns": [r"\btop secret\b"], "holdCharacters": 16}}}
USAGE = {"prompt_tokens": 1, "completion_tokens": 1}
# Where a text may be in a choice, given the name of its message.
POSITIONS = {
    "reasoning": lambda name, text: {name: {"reasoning_content": text}},
    "refusal": lambda name, text: {name: {"refusal": text}},
    "two names at once": lambda name, text: {name: {"reasoning": text, "reasoning_content": text}},
    "beside content": lambda name, text: {name: {"content": "x", "thought": text}},
    "nested": lambda name, text: {name: {"details": [{"type": "summary", "text": text}]}},
    "named like metadata": lambda name, text: {name: {"audio": {"id": text}}},
    "tool call": lambda name, text: {name: {"tool_calls": [{"custom": {"input": text}}]}},
    "beside the message": lambda name, text: {name: {}, "thought": text},
}


def whole(choice, **more):
    return json.dumps(
        {"choices": [{"index": 0, "finish_reason": "stop"} | choice], "usage": USAGE} | more
    ).encode()


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [{"role": "assistant", "reasoning_content": "top secret"}]},
        {"messages": [{"role": "user", "source": {"type": "top secret"}}]},
        {"messages": [{"role": "user", "source": {"top secret": 1}}]},
        {"messages": [{"tool_calls": [{"function": {"arguments": {"role": "top secret"}}}]}]},
        {"content": [{"text": "top se", "cache_control": {"ttl": "1h"}}, {"text": "cret"}]},
        {"instructions": "top secret"},
        {"chat_template_kwargs": {"documents": ["top secret"]}},
    ],
    ids=lambda fields: str(fields)[-40:],
)
async def test_an_unknown_field_of_a_prompt_is_read(scene, fields):
    gateway, token, pod = await scene.serving(spec=FILTERED)
    refused = await gateway.ask(token, **fields)
    assert (refused.status, refused.data["error"]["code"], pod.requests) == (400, "content_filter", [])


@pytest.mark.parametrize("position", POSITIONS)
@pytest.mark.parametrize("text", ["It is top secret here.", "It is top secretary."])
async def test_an_unknown_field_of_an_answer_is_read(scene, position, text):
    gateway, token, pod = await scene.serving(spec=FILTERED)
    reason = "content_filter" if "here" in text else "stop"
    pod.fail(200, whole(POSITIONS[position]("message", text)))
    async with gateway.post(token) as response:
        assert (await response.json())["choices"][0]["finish_reason"] == reason

    events = [sse({"choices": [{"index": 0} | POSITIONS[position]("delta", letter)]}) for letter in text]
    pod.stream([*events, chunk({}, "stop")])
    chunks = (await gateway.ask(token, stream=True)).data
    assert chunks[-1]["choices"][0]["finish_reason"] == reason
    assert len(chunks) - 1 == len(text) if reason == "stop" else len(chunks) - 1 <= len("It is ")


async def test_text_beside_the_choices_is_read(scene):
    gateway, token, pod = await scene.serving(spec=FILTERED)
    pod.fail(200, whole({"message": {"content": "a"}}, citations=["a", "top secret"]))
    assert (await gateway.ask(token)).data["choices"][0]["finish_reason"] == "content_filter"


async def test_metadata_and_images_are_not_read(scene):
    pattern = "assistant|user|chat|function|call_|image|base64|stop|fp_|customer"
    gateway, token, pod = await scene.serving(spec={"gateway": {"filter": {"denyPatterns": [pattern]}}})
    call = {"id": "call_1", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    message = {"role": "assistant", "content": "Hi", "tool_calls": [call]}
    pod.fail(200, whole({"message": message}, id="chatcmpl-1", model="chat", system_fingerprint="fp_1"))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert (await gateway.ask(token, [image], user="customer", stop="stop")).said == "Hi"


async def test_the_end_of_the_reasoning_does_not_hold_back_the_answer(scene):
    gateway, token, pod = await scene.serving(spec=FILTERED)

    async def endless(request, _):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(chunk({"reasoning_content": "Hmm."}) + chunk({"content": "word "}) * 80)
        await asyncio.Future()

    pod.handler, received = endless, b""
    async with asyncio.timeout(30), gateway.post(token, stream=True) as response:
        while b"word" not in received:
            received += await response.content.readany()
    assert b"Hmm." in received


@pytest.mark.parametrize(
    "extra",
    [
        json.dumps({f"field{number}": "a" for number in range(100)}),
        '{"deep":' + "[" * 5000 + "]" * 5000 + "}",
    ],
    ids=["wide", "deep"],
)
async def test_an_answer_with_too_many_fields_or_levels_to_read_is_a_502(scene, extra):
    gateway, token, pod = await scene.serving(spec=FILTERED)
    body = whole({"message": "@"}).replace(b'"@"', extra.encode())
    for stream in (False, True):
        pod.fail(200, b"data: %s\n\ndata: [DONE]\n\n" % body if stream else body)
        assert (await gateway.ask(token, stream=stream)).status == 502
