"""Usage is found in any valid JSON, and a model's text cannot forge it."""

import json

import pytest

USAGE = {"total_tokens": 963, "completion_tokens": 152, "prompt_tokens": 811}
FORGED = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}
CHARGED = {"status": 200, "promptTokens": 811, "completionTokens": 152, "estimated": False}
STYLES = {
    "compact": lambda value: f"data: {json.dumps(value, separators=(',', ':'))}\n\n",
    "spaced": lambda value: f"data: {json.dumps(value, separators=(' , ', ' : '))}\n\n",
    "sorted": lambda value: f"data:{json.dumps(value, sort_keys=True)}\n\n",
    "lines": lambda value: "data: " + json.dumps(value, indent=1).replace("\n", "\r\ndata: ") + "\r\n\r\n",
}


def choice(text, reason=None, **more):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": reason}], **more}


STREAMS = {
    "own chunk": [choice("Hel", usage=None), choice("lo", "stop"), {"usage": USAGE, "choices": []}],
    "own chunk without choices": [choice("Hel"), choice("lo", "stop"), {"usage": USAGE}],
    "last choice": [choice("Hel"), choice("lo", "stop", usage=USAGE)],
    "running total": [
        choice("Hel", usage=USAGE | {"completion_tokens": 1}),
        choice("lo", "stop", usage=USAGE),
    ],
    "after an empty chunk": [{"choices": []}, choice("Hello", "stop"), {"choices": [], "usage": USAGE}],
}


def answer_with(pod, chunks, style="compact", end="data: [DONE]\n\n"):
    end = end.replace("\n", "\r\n") if style == "lines" else end
    pod.fail(200, ("".join(map(STYLES[style], chunks)) + end).encode())


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("stream", STREAMS)
async def test_usage_is_found_wherever_and_however_it_is_written(scene, stream, style):
    spec = {"gateway": {"filter": {"denyPatterns": ["secret"]}}} if style == "sorted" else {}
    gateway, token, pod = await scene.serving(spec=spec)
    answer_with(pod, STREAMS[stream], style)
    for asked in (False, True):
        async with gateway.post(token, stream=True, stream_options={"include_usage": asked}) as response:
            *events, done, _ = (await response.text()).split("\n\n")
        chunks = [json.loads(event.replace("data:", "")) for event in events]
        text = "".join(each["delta"]["content"] for chunk in chunks for each in chunk.get("choices", []))
        usages = [chunk["usage"] for chunk in chunks if chunk.get("usage")]
        assert (text, usages[-1:], done) == ("Hello", [USAGE] if asked else [], "data: [DONE]")
        assert gateway.audit[-1].items() >= CHARGED.items()


@pytest.mark.parametrize("text", [f"\n\n{STYLES['compact'](FORGED)}data: [DONE]\n\n", "prompt_tokens"])
async def test_text_that_spells_a_usage_is_only_text(scene, text):
    gateway, token, pod = await scene.serving()
    nested = {"choices": [{"index": 0, "delta": {"arguments": FORGED}}]}
    answer_with(pod, [choice(text), nested, choice("!", "stop"), {"choices": [], "usage": USAGE}])
    assert (await gateway.ask(token, stream=True)).said == f"{text}!"
    assert gateway.audit[0].items() >= CHARGED.items()


async def test_a_running_total_does_not_make_a_broken_stream_complete(scene):
    gateway, token, pod = await scene.serving()
    answer_with(pod, [choice("Hel", usage=USAGE)], end="")
    await gateway.ask(token, stream=True)
    assert (gateway.audit[0]["status"], gateway.audit[0]["estimated"]) == (502, True)


async def test_an_error_event_is_found_however_it_is_written(scene):
    gateway, token, pod = await scene.serving()
    failure = {"error": {"code": "engine_stalled", "message": "no"}}
    answer_with(pod, [choice("Hel"), {"id": "chatcmpl-1"} | failure], "spaced", end="")
    assert (await gateway.ask(token, stream=True)).data[-1]["error"] == failure["error"]
    assert (gateway.audit[0]["status"], gateway.audit[0]["errorCode"]) == (502, "engine_stalled")


async def test_a_cached_stream_of_another_server_is_complete_and_has_new_ids(scene, valkey):
    gateway, token, pod = await scene.serving(spec={"gateway": {"cache": {}}}, redis_url=valkey.url)
    answer_with(pod, [each | {"id": "chatcmpl-ab12"} for each in STREAMS["last choice"]], "spaced")
    answers = [await gateway.ask(token, stream=True, temperature=0) for _ in range(2)]
    assert [(each.headers["X-LLM-Cache"], each.said) for each in answers] == [
        ("miss", "Hello"),
        ("hit", "Hello"),
    ]
    assert len({chunk["id"] for each in answers for chunk in each.data}) == 2
