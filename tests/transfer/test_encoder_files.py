"""An encoder's sentence-transformers files are read from every kind of source, and pinned."""

import json
from collections import Counter

import pytest

from llm_operator.api.facts import InspectedModel
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.transfer.repositories import open_repository
from tests.support.tiny_encoders import BERT, pooled
from tests.transfer.test_bucket_stores import WEIGHTS, fetch_task
from tests.transfer.test_chat_templates import source  # noqa: F401

SENTENCE = {"sentence_bert_config.json": {"max_seq_length": 99}}


def encoded(files):
    return {name: json.dumps(content).encode() for name, content in files.items()}


def test_the_pooling_is_inspected_and_a_later_change_is_not_fetched(source, tmp_path):  # noqa: F811
    task, add = source
    add(encoded({"config.json": BERT} | pooled("Normalize", pooling_mode="cls") | SENTENCE))
    facts = InspectedModel.from_json(inspect(task)).facts
    expected = {"task": "Embed", "maxInputTokens": 99, "pooling": ["cls"], "normalize": True}
    assert facts.encoder.to_json() == expected
    fetch(fetch_task(task, tmp_path / "first", amendments=facts.amendments))
    assert (store.open_entry(tmp_path / "first" / WEIGHTS) / "sentence_bert_config.json").is_file()

    add(encoded(pooled("Normalize", pooling_mode="max")))
    with pytest.raises(Failure) as failure:
        fetch(fetch_task(task, tmp_path / "second", amendments=facts.amendments))
    assert failure.value.reason == "ModelChanged"


def test_an_inspection_reads_each_settings_file_once(source, monkeypatch):  # noqa: F811
    task, add = source
    settings = {"config.json": BERT} | pooled("Normalize", pooling_mode="cls") | SENTENCE
    add(encoded(settings))
    repository, reads = open_repository(task.source, task.folder), Counter()
    read = repository.read

    def counted(name, start, length):
        reads[name] += 1
        return read(name, start, length)

    monkeypatch.setattr(repository, "read", counted)
    monkeypatch.setattr("llm_operator.jobs.inspect_model.open_repository", lambda *_: repository)
    inspect(task)
    assert {name: reads[name] for name in settings} == dict.fromkeys(settings, 1)


def test_they_change_nothing_for_a_model_that_generates(source):  # noqa: F811
    task, add = source
    before = inspect(task)
    # With modules.json it would be an embedding model.
    add(
        encoded({name: each for name, each in (pooled("Dense") | SENTENCE).items() if name != "modules.json"})
    )
    assert inspect(task) == before
