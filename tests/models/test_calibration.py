"""Calibration files as people save them, and the built-in text."""

import gzip
import json

import pytest

from llm_operator.models import calibration_text
from llm_operator.portable.report import Failure

SAMPLES = ["Der Vertrag endet am 3. März.", 'She said "no", {twice}.', "合同\u2028到期 ✅"]
RECORDS = [{"id": number, "text": text} for number, text in enumerate(SAMPLES)]
FORMS = {
    "lines.txt": "\n".join(SAMPLES),
    "records.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
    "strings.ndjson": "\n".join(map(json.dumps, SAMPLES)),
    "as-jq-prints.jsonl": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "lines-in-fact.JSON": "\n".join(map(json.dumps, RECORDS)),
    "lines-without-suffix": "\n".join(map(json.dumps, RECORDS)),
    "strings.json": json.dumps(SAMPLES),
    "records.json": json.dumps(RECORDS, indent=2),
    "array-without-suffix": json.dumps(RECORDS),
}
SAVINGS = {
    "clean": lambda text: text + "\n",
    "no last newline": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n") + "\r\n",
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n \n" + text.replace("\n", " \n\n\t\n") + "\n\n",
}


def refusal(name, data):
    with pytest.raises(Failure) as failure:
        calibration_text.parse(name, data)
    assert (failure.value.report.reason, failure.value.report.retry) == ("CalibrationUnreadable", False)
    return failure.value.report.message


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_samples(name, saving):
    assert calibration_text.parse(name, SAVINGS[saving](FORMS[name]).encode()) == SAMPLES


@pytest.mark.parametrize("name", ["lines.txt", "records.jsonl"])
def test_files_with_a_bom_each_may_be_joined(name):
    part = f"\ufeff{FORMS[name]}\n".encode()
    assert calibration_text.parse(name, part + part) == SAMPLES * 2


@pytest.mark.parametrize("first", ['{"a": 1} is an object.', '["a"] is a list.', '"Stop," she said.'])
def test_a_txt_file_is_plain_text_whatever_it_starts_with(first):
    assert calibration_text.parse("a.txt", f"{first}\nMore".encode()) == [first, "More"]


def test_json_lines_in_a_txt_file_are_not_taken_for_prose():
    assert calibration_text.parse("a.txt", FORMS["records.jsonl"].encode()) == SAMPLES


def test_a_conversation_is_one_sample():
    messages = [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": "Rain"},
    ]
    assert calibration_text.parse("a.jsonl", json.dumps({"messages": messages}).encode()) == [
        "Weather?\n\nRain"
    ]


@pytest.mark.parametrize(
    ("name", "data", "line", "cause"),
    [
        ("a.jsonl", b'"a"\r\n\r\n{"text": "b",}\r\n"c"', 3, "not valid JSON"),
        ("a.jsonl", b'"a"\n{"text": "b"\n{"text": "c"}', 2, "not valid JSON"),
        ("a.jsonl", b'"a"\n{"text": "cut o', 2, "not valid JSON"),
        ("a.jsonl", b"Plain words", 1, "name a plain text file *.txt"),
        ("a.jsonl", b'"a"\n{"prompt": "b"}', 2, 'Give a string, {"text": "..."}'),
        ("a.jsonl", b'"a"\n{"text": null}', 2, "not a sample"),
        ("a.jsonl", b'{"messages": ["a"]}', 1, "not a sample"),
        ("a.jsonl", b'"a"\n"\\ud83d"', 2, "half of an escaped character"),
        ("a.jsonl", b'"a"\n' + b"[" * 10**5, 2, "too deep"),
        ("a.json", b'[\n "a"\n "b"\n]', 3, "lacks a comma"),
        ("a.json", b'[\n "a",\n "b"', 3, "closing bracket"),
        ("a.json", b'[\n {\n  "text": b\n }\n]', 3, "not valid JSON"),
        ("a.json", b'[{\n  "id": 1,\n  "text": b\n}]', 3, "not valid JSON"),
        ("a.json", b'["a"]\n["b"]', 2, "more follows the JSON array"),
        ("a.txt", "a\nMärz".encode("cp1252"), 2, "Save the file as UTF-8"),
        ("a.txt", "a\nb".encode("utf-16"), 1, "Save the file as UTF-8"),
        ("a.txt", "a\nb".encode("utf-16-le"), 1, "Save the file as UTF-8"),
        ("a.jsonl.gz", gzip.compress(b'"a"', mtime=0), 1, "uncompressed"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_the_file_the_line_and_the_cause(name, data, line, cause):
    message = refusal(f"pvc://data/{name}", data)
    assert message.startswith(f"pvc://data/{name}, line {line}: ")
    assert cause in message


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf \r\n", b"[]", b'{"text": " "}'])
def test_a_file_without_text_is_refused(data):
    assert refusal("a", data).startswith("a holds no text")


def test_the_pointer_of_a_clone_without_git_lfs_is_not_calibrated_on():
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 99\n"
    assert "git lfs pull" in refusal("a.txt", pointer)


def test_the_size_limit():
    assert len(calibration_text.parse("a.txt", b"a" * 2**25)) == 1
    assert "larger than the limit of 32 MiB" in refusal("a.txt", b"a" * (2**25 + 1))


def test_only_as_many_samples_are_kept_as_can_be_asked_for():
    numbers = [str(number) for number in range(9000)]
    assert calibration_text.parse("a.txt", "\n".join(numbers).encode()) == numbers[:8192]


def test_the_digest_in_engine_keys_is_that_of_the_built_in_text():
    samples = calibration_text.default_samples()
    assert calibration_text.samples_digest(samples) == calibration_text.DEFAULT_DIGEST
    # AWQ takes 32.
    assert len(set(filter(None, samples))) == len(samples) >= 32
