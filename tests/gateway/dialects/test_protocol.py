import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_operator.gateway.dialects.chat import Chat
from llm_operator.gateway.dialects.json_body import decode_request
from llm_operator.gateway.dialects.protocol import Dialect, ParsedRequest, Usage
from llm_operator.gateway.dialects.registry import DIALECTS
from llm_operator.gateway.dialects.sse import EventBuffer
from llm_operator.gateway.dialects.text_fields import SKIP, prompt_strings
from tests.gateway.pods import chunk, sse


@settings(derandomize=True)
@given(st.integers(1, 400), st.sampled_from([b"\n", b"\r\n"]))
def test_events_are_found_however_the_bytes_arrive(size, newline):
    text = chunk({"content": '"choices":[] "prompt_tokens" \n\n'}) * 3
    ending = sse({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 3}}) + b"data: [DONE]\n\n"
    request = Chat().parse(b'{"model": "chat", "stream": true, "stream_options": {"include_usage": true}}')
    stream, buffer, parser = (
        (text + ending).replace(b"\n", newline),
        EventBuffer(),
        Chat().stream_parser(request),
    )
    relayed = b""
    for start in range(0, len(stream), size):
        if not parser.usage:
            relayed += parser.scan(buffer.feed(stream[start : start + size]))
    assert (relayed, parser.ending(), parser.usage) == (text, ending, Usage(5, 3))


@pytest.mark.parametrize("stream", [False, True])
async def test_a_denied_completion_keeps_its_own_shape(scene, stream):
    gateway, token, pod = await scene.serving(spec={"gateway": {"filter": {"denyPatterns": ["secret"]}}})
    choices = [{"index": 0, "text": "a secret", "finish_reason": "stop"}]
    event = sse({"choices": choices, "usage": {"prompt_tokens": 1, "completion_tokens": 2}})
    pod.fail(200, event + b"data: [DONE]\n\n" if stream else event[6:])
    body, headers = {"model": "chat", "prompt": "Hi", "stream": stream}, {"Authorization": f"Bearer {token}"}
    response = await gateway.http.post("/v1/completions", json=body, headers=headers)
    answer = json.loads((await response.text()).removeprefix("data: ").partition("\n")[0])
    assert answer["choices"] == [
        {"index": 0, "text": "", "logprobs": None, "finish_reason": "content_filter"}
    ]


class Scores(Dialect):
    """A format that shares nothing with chat."""

    path = "/v1/scores"

    def parse(self, body):
        model, fields = decode_request(body)
        return ParsedRequest(self, model, fields, json.dumps(fields).encode())

    def prompt_text(self, request):
        return "\n".join(prompt_strings(request.fields, {"model": SKIP}))

    def routing_prefix(self, request):
        return b"", 0

    def max_total_tokens(self, request, offer):
        return len(request.body)

    def is_deterministic(self, request, offer):
        return True

    def usage(self, answer):
        return Usage(json.loads(answer)["spent"], 0)

    def answer_texts(self, answer):
        return []

    def denied_answer(self, answer, usage):
        return b"{}"

    def with_new_ids(self, answer):
        return answer

    def authorization(self, headers):
        return f"Bearer {headers['x-key']}"

    def error_body(self, error):
        return json.dumps({"why": error.code}).encode()


async def test_a_dialect_alone_gives_a_route_its_keys_filter_cache_and_usage(scene, valkey, monkeypatch):
    spec = {"gateway": {"cache": {}, "filter": {"denyPatterns": ["secret"]}}}
    gateway, token, pod = await scene.serving(spec=spec, redis_url=valkey.url)
    pod.fail(200, b'{"spent": 7}')

    async def ask(text, headers):
        response = await gateway.http.post(
            Scores.path, json={"model": "chat", "input": text}, headers=headers
        )
        return response.status, await response.json()

    assert (await ask("Hi", {"Authorization": f"Bearer {token}"}))[0] == 404
    monkeypatch.setitem(DIALECTS, Scores.path, Scores())
    assert await ask("a secret", {"x-key": token}) == (400, {"why": "content_filter"})
    assert [await ask("Hi", {"x-key": token}) for _ in range(2)] == [(200, {"spent": 7})] * 2
    assert (len(pod.requests), await gateway.metric("llm_gateway_tokens_total")) == (1, 7)
