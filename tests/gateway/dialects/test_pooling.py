"""/v1/embeddings and /v1/rerank, with a scripted pod."""

import json

import pytest

from llm_operator.api.gateway import Offer
from llm_operator.gateway.dialects.pooling import SPECIAL_TOKENS, Embeddings, Rerank
from llm_operator.openai_api.pooling import MAX_SLOTS

FILTER = {"gateway": {"filter": {"denyPatterns": ["secret"]}}}
USAGE = {"usage": {"prompt_tokens": 7, "total_tokens": 7}}
# Base64 can spell any word.
VECTORS = {"object": "list", "data": [{"object": "embedding", "index": 0, "embedding": "secretAA"}]} | USAGE
RANKING = {
    "id": "rerank-0a",
    "results": [{"index": 0, "relevance_score": 1, "document": {"text": "a"}}],
} | USAGE
ROUTES = pytest.mark.parametrize(
    ("path", "fields", "answer"),
    [(Embeddings.path, {"input": "a"}, VECTORS), (Rerank.path, {"query": "a", "documents": ["a"]}, RANKING)],
    ids=["embeddings", "rerank"],
)


async def post(gateway, token, path, fields):
    headers = {"Authorization": f"Bearer {token}"}
    response = await gateway.http.post(path, json={"model": "chat"} | fields, headers=headers)
    return response.status, await response.json()


@ROUTES
async def test_a_request_needs_a_key_and_is_limited_counted_and_audited(scene, path, fields, answer):
    gateway, _, pod = await scene.serving(spec=FILTER)
    pod.fail(200, json.dumps(answer).encode())
    token = scene.key(name="limited", tokensPerMinute=14)
    assert (await post(gateway, "wrong", path, fields))[0] == 401
    assert [await post(gateway, token, path, fields) for _ in range(2)] == [(200, answer)] * 2
    status, refusal = await post(gateway, token, path, fields)
    assert (status, refusal["error"]["code"], len(pod.requests)) == (429, "rate_limit_exceeded", 2)
    assert await gateway.metric("llm_gateway_tokens_total", key="limited", type="prompt") == 14
    expected = {"route": path, "status": 200, "promptTokens": 7, "completionTokens": 0, "estimated": False}
    assert gateway.audit[1].items() >= expected.items()


@pytest.mark.parametrize(
    ("path", "fields", "code"),
    [
        (Embeddings.path, {"input": "a secret"}, "content_filter"),
        (Embeddings.path, {"input": ["a", "a secret"]}, "content_filter"),
        (Embeddings.path, {"input": "a", "instruction": "a secret"}, "content_filter"),
        (Embeddings.path, {"input": [101, 3595, 102]}, "unsupported_parameter"),
        (Embeddings.path, {"input": [[101, 3595, 102]]}, "unsupported_parameter"),
        (Embeddings.path, {"input": ["a", [101, 3595, 102]]}, "unsupported_parameter"),
        (Rerank.path, {"query": "a secret", "documents": ["a"]}, "content_filter"),
        (Rerank.path, {"query": "a", "documents": ["a", "a secret"]}, "content_filter"),
        (Rerank.path, {"query": "a", "documents": [{"text": "a secret"}]}, "content_filter"),
        (Rerank.path, {"query": [3595], "documents": ["a"]}, "unsupported_parameter"),
        (Rerank.path, {"query": "a", "documents": [{"text": [3595]}]}, "unsupported_parameter"),
    ],
)
async def test_neither_denied_text_nor_token_ids_pass_a_filter(scene, path, fields, code):
    gateway, token, pod = await scene.serving(spec=FILTER)
    status, body = await post(gateway, token, path, fields)
    assert (status, body["error"]["code"], pod.requests) == (400, code, [])


@ROUTES
async def test_denied_text_in_an_unknown_field_of_an_answer_is_an_error(scene, path, fields, answer):
    gateway, token, pod = await scene.serving(spec=FILTER)
    pod.fail(200, json.dumps(answer | {"note": "a secret"}).encode())
    status, body = await post(gateway, token, path, fields)
    assert (status, body["error"]["code"]) == (400, "content_filter")
    assert (gateway.audit[0]["filtered"], gateway.audit[0]["promptTokens"]) == ("answer", 7)


@ROUTES
async def test_an_answer_without_usage_is_not_relayed(scene, path, fields, answer):
    gateway, token, pod = await scene.serving()
    pod.fail(200, json.dumps(answer | {"usage": None}).encode())
    assert (await post(gateway, token, path, fields))[0] == 502


@ROUTES
async def test_a_repeated_request_is_answered_from_the_cache(scene, valkey, path, fields, answer):
    gateway, token, pod = await scene.serving(spec={"gateway": {"cache": {}}}, redis_url=valkey.url)
    pod.fail(200, json.dumps(answer).encode())
    (_, first), (_, second) = [await post(gateway, token, path, fields) for _ in range(2)]
    assert first.pop("id", 1) != second.pop("id", 2)
    assert (first, len(pod.requests)) == (second, 1)


async def test_requests_one_after_another_spread_over_the_pods(scene):
    gateway, token, first = await scene.serving()
    pods = [first, await scene.pod()]
    for pod in pods:
        pod.fail(200, json.dumps(VECTORS).encode())
    for _ in range(40):
        await post(gateway, token, Embeddings.path, {"input": "a"})
    assert all(pod.requests for pod in pods)


@pytest.mark.parametrize(
    ("dialect", "fields", "slots", "reserved"),
    [
        (Embeddings(), {"input": "abc"}, 1, 5 + SPECIAL_TOKENS),
        (Embeddings(), {"input": [1] * 500}, 1, 100),
        (Embeddings(), {"input": ["a" * 500] * 50}, MAX_SLOTS, 5000),
        (Embeddings(), {"input": []}, 1, 2 + SPECIAL_TOKENS),
        (Rerank(), {"query": "a" * 48, "documents": ["b"] * 3}, 3, 3 * (53 + SPECIAL_TOKENS)),
        (Rerank(), {"documents": []}, 1, 0),
    ],
)
def test_slots_and_reserved_tokens_follow_the_inputs(dialect, fields, slots, reserved):
    request = dialect.parse(json.dumps({"model": "chat"} | fields).encode())
    offer = Offer(models=["chat"], concurrency=4, max_queue=4, max_seq_len=100)
    assert (request.choices, dialect.max_total_tokens(request, offer)) == (slots, reserved)
