"""The inspect Job pins the calibration text, and the fetch Job stages it."""

import json
from pathlib import Path

import pytest

from llm_operator.api.tasks import CalibrationTask, FetchTask
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect
from llm_operator.models import calibration_text
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from tests.jobs.test_transfer import in_folder, refusal

URI = "pvc://data/legal.jsonl"
TEXT = '{"text": "Ende März"}\n{"text": "Two\\nlines"}\n'


@pytest.fixture
def own(tmp_path):
    (file := tmp_path / "legal.jsonl").write_bytes(TEXT.encode())
    return in_folder(tmp_path).replace(calibration_file=str(file), calibration_uri=URI)


def fetch_task(tmp_path, task):
    found = inspect(task)
    wanted = CalibrationTask(
        digest=found.get("calibration"),
        entry=str(tmp_path / "samples"),
        checkpoint_entry=str(tmp_path / "checkpoint"),
    )
    entries = {"entry": str(tmp_path / "weights"), "engine_entry": str(tmp_path / "engine")}
    return FetchTask(**dict(task.replace(content=found["content"])), calibration=wanted, **entries)


def staged(tmp_path):
    (file,) = store.open_entry(tmp_path / "samples").iterdir()
    assert file.name == "train.jsonl"
    return [json.loads(line)["text"] for line in file.read_bytes().splitlines()]


def test_the_users_text_is_staged_as_a_train_split(tmp_path, own):
    assert fetch(fetch_task(tmp_path, own)) == {}
    assert staged(tmp_path) == ["Ende März", "Two\nlines"]


def test_the_text_of_a_pinned_model_is_read_though_the_models_files_have_gone(tmp_path, own):
    found = inspect(own)
    pinned = own.replace(content=found["content"], folder=str(tmp_path / "gone"))
    assert inspect(pinned) == {"calibration": found["calibration"]}


def test_without_a_file_the_built_in_text_is_staged(tmp_path):
    fetch(fetch_task(tmp_path, in_folder(tmp_path)))
    assert staged(tmp_path) == calibration_text.default_samples()


def test_nothing_is_staged_for_a_build_that_does_not_calibrate(tmp_path):
    fetch(fetch_task(tmp_path, in_folder(tmp_path)).replace(calibration=None))
    assert not (tmp_path / "samples").exists()


def test_the_digest_follows_the_samples_and_not_how_they_are_saved(own):
    first, file = inspect(own)["calibration"], Path(own.calibration_file)
    file.write_bytes(b'\xef\xbb\xbf[\r\n"Ende M\\u00e4rz", "Two\\nlines"]\r\n')
    assert inspect(own)["calibration"] == first
    file.write_bytes(b'"Ende April"')
    assert inspect(own)["calibration"] != first


def test_text_that_changed_after_inspection_is_refused_before_the_download(tmp_path, own):
    task = fetch_task(tmp_path, own)
    Path(own.calibration_file).write_text('"Other"')
    with pytest.raises(Failure, match=f"{URI} changed after it was inspected"):
        fetch(task)
    assert [store.read_manifest(tmp_path / name) for name in ("samples", "weights")] == [None, None]


def test_staged_text_outlives_the_users_file(tmp_path, own):
    fetch(task := fetch_task(tmp_path, own))
    Path(own.calibration_file).unlink()
    assert fetch(task) == {}


def test_a_stored_checkpoint_needs_no_text_but_still_the_tokenizer(tmp_path, own):
    task = fetch_task(tmp_path, own)
    Path(own.calibration_file).unlink()
    with store.writer_folder(tmp_path / "checkpoint") as folder:
        (folder / "config.json").write_text("{}")
        store.commit(folder, {}, [], checksums=False)
    assert fetch(task) == {"quantized": True}
    assert "tokenizer.json" in store.read_manifest(tmp_path / "weights").files


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), ("model", "is a folder")])
def test_what_is_not_a_file_is_refused_with_the_field(tmp_path, own, name, cause):
    told = refusal(own.replace(calibration_file=str(tmp_path / name)))
    assert told.reason == "CalibrationNotFound"
    assert told.message.startswith(f"{URI} {cause}. Point spec.engine.quantization.calibration.uri")


def test_an_error_names_the_uri_and_not_the_mount(own):
    Path(own.calibration_file).write_text('"a"\n{')
    assert refusal(own).message.startswith(f"{URI}, line 2: ")


def test_a_file_larger_than_the_memory_is_refused_unread(own):
    with Path(own.calibration_file).open("wb") as file:
        file.truncate(2**40)
    assert "limit of 32 MiB" in refusal(own).message
