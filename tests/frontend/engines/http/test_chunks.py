import pytest

from llm_operator.frontend.engines.http.chunks import ChunkReader
from llm_operator.frontend.engines.http.connection import read_error
from tests.frontend.engines.http.scripted import DONE, chunk, end, event, opening


def read(*pieces, top_logprobs=0):
    reader = ChunkReader(lambda token: bytes([token]), top_logprobs)
    for piece in pieces:
        reader.feed(piece)
    return reader


@pytest.mark.parametrize("size", [1, 2, 7, 64, 9999])
def test_a_stream_is_read_however_it_is_cut(size):
    stream = opening(300) + b": a comment\r\n\r\n" + chunk("你好\n\ndata: ", 3) + chunk("!") + end()
    reader = read(*(stream[start : start + size] for start in range(0, len(stream), size)))
    found = reader.text, reader.prompt_tokens, reader.tokens, reader.reason, reader.failure
    assert found == ("你好\n\ndata: !", 300, 4, "stop", None)


@pytest.mark.parametrize(
    ("reason", "stop", "tokens"),
    [("stop", None, 2), ("stop", 9, 2), ("tool_calls", None, 2), ("stop", "a", 3), ("length", None, 3)],
)
def test_an_end_token_is_not_counted(reason, stop, tokens):
    assert read(chunk("a", 3, finish_reason=reason, stop_reason=stop)).tokens == tokens


def test_trtllm_serve_s_chunks_are_counted_by_their_usage():
    def counted(tokens, *choices):
        return event(choices=choices, usage={"prompt_tokens": 9, "completion_tokens": tokens})

    reader = read(counted(0, {"delta": {"role": "assistant"}}).replace(b"\n\n", b" \n\n"))
    assert not reader.has_begun
    reader.feed(counted(3, {"delta": {"content": "ab", "reasoning_content": "so"}}))
    reader.feed(counted(4, {"delta": {}, "finish_reason": "stop"}) + counted(4) + DONE)
    assert (reader.text, reader.reasoning, reader.prompt_tokens, reader.tokens) == ("ab", "so", 9, 3)


def test_logprobs_are_sorted_cut_and_finite_and_leave_out_the_end_token():
    top = [
        {"token": "token_id:228", "logprob": -5},
        {"token": "b", "logprob": -2},
        {"token": "c", "logprob": -1},
    ]
    tokens = [top[0] | {"bytes": [63], "top_logprobs": top}, {"token": "d", "logprob": None}, top[1]]
    reader = read(chunk("a", 3, logprobs={"content": tokens}, finish_reason="stop"), top_logprobs=2)
    assert reader.logprobs == [(b"\xe4", -5, [(b"c", -1, []), (b"b", -2, [])]), (b"d", -9999, [])]
    listed = {"tokens": ["a"], "token_logprobs": [-3], "top_logprobs": [{"a": -3, "b": -1}]}
    reader = read(event(choices=[{"text": "a", "logprobs": listed}]), top_logprobs=1)
    assert reader.logprobs == [(b"a", -3, [(b"b", -1, [])])]


@pytest.mark.parametrize(
    ("data", "cause", "status"),
    [
        (event(error={"message": "no", "code": 400}), "no", 400),
        (event(object="error", message="no", code=400), "no", 400),
        (event(error="no"), "no", 0),
        (chunk("", finish_reason="abort"), "ended the answer early", 0),
        (b"data: null\n\n", "not in OpenAI's format", 0),
    ],
)
def test_a_failure_keeps_the_text_before_it_and_ends_the_reading(data, cause, status):
    reader = read(chunk("a") + data + chunk("b"))
    assert (reader.text, cause in str(reader.failure), reader.failure.status) == ("a", True, status)


def test_an_error_that_is_no_json_is_quoted_in_short():
    assert str(read_error(b"\xff" + b"a" * 999, 502)) == "\N{REPLACEMENT CHARACTER}" + "a" * 499
