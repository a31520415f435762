"""The fetch Job finds only what is whole, and replaces what is damaged."""

import json

import pytest

from llm_operator.jobs.fetch import fetch
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from tests.jobs.test_evict import write
from tests.jobs.test_stage_calibration import fetch_task
from tests.jobs.test_transfer import in_folder


def a_file(entry):
    return min(store.open_entry(entry).iterdir())


DAMAGE = {
    "same size": lambda entry: a_file(entry).write_bytes(bytes(a_file(entry).stat().st_size)),
    "cut": lambda entry: a_file(entry).write_bytes(b"b"),
    "lost": lambda entry: a_file(entry).unlink(),
    "manifest": lambda entry: (entry / store.MANIFEST).write_text("{"),
}


@pytest.fixture
def task(tmp_path):
    return fetch_task(tmp_path, in_folder(tmp_path))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("name", "found"), [("engine", {"sizeBytes": 10}), ("checkpoint", {"quantized": True})]
)
def test_a_damaged_product_is_emptied_and_can_be_made_again(tmp_path, task, name, found, damage):
    entry = write(tmp_path / name)
    assert fetch(task) == found
    DAMAGE[damage](entry)
    assert fetch(task) == {}
    assert list(entry.iterdir()) == []
    store.verify_entry(tmp_path / "weights")
    write(entry)
    assert fetch(task) == found


@pytest.mark.parametrize("damage", ["cut", "lost", "manifest"])
@pytest.mark.parametrize("name", ["weights", "samples"])
def test_a_damaged_input_is_fetched_again(tmp_path, task, name, damage):
    fetch(task)
    before = store.read_manifest(tmp_path / name)
    DAMAGE[damage](tmp_path / name)
    fetch(task)
    assert store.verify_entry(tmp_path / name).files == before.files
    assert not (tmp_path / name / before.folder).exists()


@pytest.mark.parametrize("name", ["engine", "checkpoint", "weights", "samples"])
def test_an_entry_of_a_newer_format_is_never_discarded(tmp_path, task, name):
    entry = write(tmp_path / name)
    (entry / store.MANIFEST).write_text(json.dumps({"formatVersion": store.FORMAT_VERSION + 1}))
    before = set(entry.rglob("*"))
    with pytest.raises(Failure, match="upgrade the operator"):
        fetch(task)
    assert set(entry.rglob("*")) == before
