"""The inspect and fetch Jobs with a draft model, from a folder, a mock of Hugging Face and a bucket."""

import json
import shutil
from pathlib import Path

import pytest

from llm_operator.api.facts import InspectedModel
from llm_operator.api.sources import Source
from llm_operator.api.tasks import DRAFT_TOKEN_VARIABLE, DraftEntry, FetchTask, SyncTask
from llm_operator.jobs.bucket_sync import pull
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from tests.jobs.test_transfer import CODE, NEW, OLD, hub, in_folder  # noqa: F401
from tests.support.drafts import PLAIN, write_head
from tests.support.hub import TOKEN
from tests.support.s3 import bucket, s3  # noqa: F401

TINY = PLAIN | CODE | {"hidden_size": 64, "intermediate_size": 8, "draft_vocab_size": 8}
STORED = {"config.json", "model.safetensors"}


@pytest.fixture
def head(tmp_path):
    folder = write_head(tmp_path / "head", TINY)
    for name in ("eagle3.py", "pytorch_model.bin"):
        (folder / name).write_text("x")
    return folder


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def with_draft(tmp_path, uri, folder=None, **source):
    return in_folder(tmp_path).replace(draft=Source(uri=uri, **source), draft_folder=folder and str(folder))


def fetching(task, root, secret=None):
    model = InspectedModel.from_json(inspect(task))
    return FetchTask(
        **dict(task) | {"content": model.content},
        entry=f"{root}/weights",
        engine_entry=f"{root}/engine",
        draft_entry=DraftEntry(content=model.facts.draft.content, entry=f"{root}/draft"),
        store_secret=secret,
        serves_weights=True,
        engine_inputs={},
    )


def test_only_weights_and_settings_are_stored_and_a_lost_entry_comes_back(tmp_path, head):
    task = fetching(with_draft(tmp_path, "pvc://claim/head", head), tmp_path)
    for damage in (lambda folder: (folder / "model.safetensors").unlink(), shutil.rmtree, Path.stat):
        assert "sizeBytes" in fetch(task)
        folder = store.open_entry(tmp_path / "draft")
        assert set(files_of(folder)) == STORED
        assert json.loads((folder / "config.json").read_text()) | CODE == TINY
        assert "auto_map" not in (folder / "config.json").read_text()
        damage(folder)


def test_a_head_that_changed_since_its_inspection_is_not_stored(tmp_path, head):
    task = fetching(with_draft(tmp_path, "pvc://claim/head", head), tmp_path)
    write_head(head, TINY | {"draft_vocab_size": 16})
    with pytest.raises(Failure, match=r"speculative\.model: The files of pvc://claim/head changed"):
        fetch(task)


def test_a_pinned_model_is_not_read_again_for_a_new_head(tmp_path, head):
    task = with_draft(tmp_path, "pvc://claim/head", head).replace(content=OLD, folder=str(tmp_path / "gone"))
    assert set(inspect(task)) == {"draft"}


def test_the_pinned_commit_is_fetched_with_the_heads_own_token(tmp_path, head, hub, monkeypatch):  # noqa: F811
    hub.commits[OLD] = files_of(head)
    monkeypatch.setenv("HF_TOKEN", "the-models")
    monkeypatch.setenv(DRAFT_TOKEN_VARIABLE, TOKEN)
    task = fetching(with_draft(tmp_path, "hf://org/gated"), tmp_path)
    hub.commits[NEW] = files_of(write_head(tmp_path / "newer", TINY | {"draft_vocab_size": 16}))
    fetch(task)
    stored = files_of(store.open_entry(tmp_path / "draft"))
    assert stored["model.safetensors"] == hub.commits[OLD]["model.safetensors"]


@pytest.mark.parametrize(
    ("uri", "source", "without", "reason", "fix"),
    [
        ("hf://org/gated", {}, "", "ModelGated", "spec.engine.speculative.model.secretName"),
        ("hf://org/none", {}, "", "ModelNotFound", "spec.engine.speculative.model.uri"),
        ("hf://org/open", {"revision": "v9"}, "", "ModelNotFound", "spec.engine.speculative.model.revision"),
        ("hf://org/open", {}, "model.safetensors", "ModelIncomplete", "save the model as safetensors"),
    ],
)
def test_a_head_that_cannot_be_read_gives_its_cause(tmp_path, head, hub, uri, source, without, reason, fix):  # noqa: F811
    hub.commits[OLD] = {name: data for name, data in files_of(head).items() if name != without}
    with pytest.raises(Failure, match=r"^spec\.engine\.speculative\.model: ") as caught:
        inspect(with_draft(tmp_path, uri, **source))
    assert caught.value.reason == reason
    assert fix in str(caught.value)


def test_a_head_goes_from_a_bucket_to_a_bucket_store_and_into_a_pod(tmp_path, head, bucket):  # noqa: F811
    bucket.put("head", files_of(head))
    task, root = with_draft(tmp_path, f"{bucket.uri}/head", secret_name=bucket.secret), f"{bucket.uri}/store"
    fetch(fetching(task, root, bucket.secret))
    pull(SyncTask(store=root, store_secret=bucket.secret, folder=str(tmp_path / "pod"), entries=["draft"]))
    assert set(files_of(store.open_entry(tmp_path / "pod/draft"))) == STORED
