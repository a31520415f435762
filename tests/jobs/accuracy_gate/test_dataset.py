"""The accuracy gate's file."""

import json

import pytest

from llm_operator.jobs.accuracy_gate import dataset
from llm_operator.jobs.accuracy_gate.dataset import Question
from llm_operator.portable.report import Failure

URI = "pvc://data/eval.jsonl"
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "2\u2028+ 2?"}]
FIRST = '{"prompt": "Capital of Österreich?", "expected": "Wien", "id": 7}'
SECOND = json.dumps({"prompt": None, "messages": CHAT, "expected": [4, "four"]}, ensure_ascii=False)


def refusal(data):
    with pytest.raises(Failure) as caught:
        dataset.parse(URI, data)
    assert (caught.value.report.reason, caught.value.report.retry) == ("DatasetUnreadable", False)
    return caught.value.report.message


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"{FIRST}\n{SECOND}", (1, 2)),
        (f"\ufeff{FIRST}\r\n{SECOND}\r\n", (1, 2)),
        (f"{FIRST}\r{SECOND}\r", (1, 2)),
        (f"\n {FIRST} \n\t\n\ufeff{SECOND}\n\n", (2, 4)),
        (f"[\n{FIRST},\n{SECOND}\n]", (2, 3)),
    ],
)
def test_a_file_is_read_however_it_was_saved(text, lines):
    prompt = "Capital of Österreich?"
    assert dataset.parse(URI, text.encode()) == [
        Question(lines[0], [{"role": "user", "content": prompt}], prompt, ["Wien"]),
        Question(lines[1], CHAT, None, ["4", "four"]),
    ]


@pytest.mark.parametrize("number", ["0", "-3", "1.50", "1e3", "12345678901234567890.1"])
def test_a_number_is_expected_as_it_was_written(number):
    (question,) = dataset.parse(URI, f'{{"prompt": "p", "expected": {number}}}'.encode())
    assert question.expected == [number]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"prompt": "secret", "expected": "a"', "not valid JSON"),
        ("secret,a", "not valid JSON"),
        ('"secret"', "not a case"),
        ('{"question": "secret", "expected": "a"}', "exactly one of `prompt` and `messages`"),
        ('{"prompt": "secret", "messages": [], "expected": "a"}', "exactly one of"),
        ('{"prompt": " ", "expected": "a"}', "`prompt` must be text"),
        ('{"prompt": ["secret"], "expected": "a"}', "`prompt` must be text"),
        ('{"messages": [], "expected": "a"}', "`messages` must be a list"),
        ('{"messages": [{"content": "secret"}], "expected": "a"}', "`messages` must be a list"),
        ('{"messages": [{"role": "secret", "content": "b"}], "expected": "a"}', "messages[0].role"),
        ('{"messages": [{"role": "user", "content": "\\ud83d"}], "expected": "a"}', "half of an escaped"),
        ('{"prompt": "secret", "answer": "a"}', "`expected` is missing"),
        *(
            (f'{{"prompt": "secret", "expected": {it}}}', "is empty")
            for it in ('""', '" "', "[]", '["a", ""]')
        ),
        *(
            (f'{{"prompt": "secret", "expected": {it}}}', "in quotes")
            for it in ("true", "NaN", "{}", "[[1]]")
        ),
        pytest.param("[" * 100_000, "too deep", id="deep"),
    ],
)
def test_a_bad_line_is_named_and_not_quoted(line, cause):
    message = refusal(f"{FIRST}\r\n\r\n{line}\r\n{SECOND}".encode())
    assert message.startswith(f"{URI}, line 3: ")
    assert cause in message
    assert "secret" not in message


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf\r\n \n", b"[]"])
def test_a_file_without_cases_is_refused(data):
    assert refusal(data).startswith(f"{URI} holds no cases")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(encoding):
    assert "Save the file as UTF-8" in refusal(FIRST.encode(encoding))


def test_the_number_of_cases_has_a_limit():
    line = f"{FIRST}\n".encode()
    assert len(dataset.parse(URI, line * 10_000)) == 10_000
    assert "line 10001: this is past the limit of 10000 cases" in refusal(line * 10_001)
