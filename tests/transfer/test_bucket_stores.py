"""The Jobs with a real S3 server as source and as store."""

import hashlib
import json
import time

import obstore
import pytest

from llm_operator.api.sources import Source
from llm_operator.api.tasks import CalibrationTask, EvaluateTask, EvictTask, FetchTask, InspectTask, SyncTask
from llm_operator.jobs import evict, store_entries
from llm_operator.jobs.accuracy_gate.evaluate import evaluate
from llm_operator.jobs.bucket_sync import pull, push
from llm_operator.jobs.fetch import fetch
from llm_operator.jobs.inspect_model import inspect
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.transfer import uploads
from llm_operator.transfer.blobs import MIB, Blob, Corrupted
from llm_operator.transfer.bucket_entries import BucketEntry
from llm_operator.transfer.repositories import open_repository
from tests.jobs.test_evict import write
from tests.jobs.test_transfer import FILES, SAFE, SHARD, in_folder

WEIGHTS, ENGINE = "weights/w", "engines/e"


def told(work, *arguments):
    with pytest.raises(Failure) as failure:
        work(*arguments)
    return failure.value.report


def in_bucket(bucket, files=FILES):
    bucket.put("model", files)
    return InspectTask(source=Source(uri=f"{bucket.uri}/model/", secret_name=bucket.secret))


def fetch_task(source, root, secret=None, **more):
    where = {"entry": f"{root}/{WEIGHTS}", "engine_entry": f"{root}/{ENGINE}", "store_secret": secret}
    return FetchTask(**dict(source.replace(content=inspect(source)["content"])), **where, **more)


def sync_task(bucket, folder, *names):
    return SyncTask(store=bucket.uri, store_secret=bucket.secret, folder=str(folder), entries=[*names])


def pushed(bucket, folder, name=ENGINE):
    """The name of one of its objects."""
    entry = write(folder / name)
    assert push(sync_task(bucket, folder, name)) == {"sizeBytes": 10}
    return f"{name}/{store.read_manifest(entry).folder}/rank0.engine"


def content(entry):
    folder = store.open_entry(entry)
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("source", "kind"), [("bucket", "bucket"), ("bucket", "folder"), ("folder", "bucket")]
)
def test_every_route_stores_what_a_folder_does_and_no_code(bucket, tmp_path, source, kind):
    fetch(fetch_task(in_folder(tmp_path), tmp_path / "expected"))
    model = (
        in_bucket(bucket, FILES | {"onnx/config.json": b"x"}) if source == "bucket" else in_folder(tmp_path)
    )
    assert inspect(model)["facts"] == inspect(in_folder(tmp_path))["facts"]
    assert fetch(fetch_task(model, bucket.uri if kind == "bucket" else tmp_path, bucket.secret)) == {}
    if kind == "bucket":
        assert len(bucket.names(WEIGHTS)) == len(SAFE) + 1
        pull(sync_task(bucket, tmp_path, WEIGHTS))
        stored = store.verify_entry(tmp_path / WEIGHTS).files[SHARD]
        assert stored.sha256 == hashlib.sha256(SAFE[SHARD]).hexdigest()
    assert content(tmp_path / WEIGHTS) == content(tmp_path / "expected" / WEIGHTS)
    assert content(tmp_path / WEIGHTS).keys() == SAFE.keys()


def test_a_change_is_noticed_before_and_during_the_fetch_and_a_readme_is_none(bucket, tmp_path):
    task = fetch_task(in_bucket(bucket), tmp_path)
    bucket.put("model", {"README.md": b"new"})
    repository = open_repository(task.source, None)
    assert repository.content == task.content
    bucket.put("model", {SHARD: SAFE[SHARD][:-1] + b"!"})
    assert told(fetch, task).reason == "ModelChanged"
    during = told(store_entries.copy_into, str(tmp_path / WEIGHTS), None, repository, [SHARD], {})
    assert (during.reason, SHARD in during.message) == ("ModelChanged", True)
    assert list((tmp_path / WEIGHTS).iterdir()) == []


@pytest.mark.parametrize("kind", ["bucket", "folder"])
def test_a_backend_that_builds_nothing_gets_its_entry_and_keeps_its_weights(bucket, tmp_path, kind):
    root = bucket.uri if kind == "bucket" else tmp_path
    task = fetch_task(in_folder(tmp_path), root, bucket.secret, engine_inputs={"a": 1}, serves_weights=True)
    result = fetch(task)
    engine = store_entries.verify_or_discard(task.engine_entry, bucket.secret)
    assert (result, engine.inputs) == ({"sizeBytes": engine.size}, {"a": 1})
    assert set(engine.files) == {f"tokenizer/{name}" for name in SAFE if "safetensors" not in name}
    assert b"auto_map" not in store_entries.read_entry(task.engine_entry, bucket.secret)[
        "tokenizer/config.json"
    ].read(0, MIB)
    BucketEntry(task.entry, bucket.secret).discard() if kind == "bucket" else store.discard(
        tmp_path / WEIGHTS
    )
    for serves_weights in (False, True):
        assert fetch(task.replace(serves_weights=serves_weights)) == result
        assert bool(store_entries.verify_or_discard(task.entry, bucket.secret)) == serves_weights


def test_calibration_text_comes_from_a_bucket_and_is_staged_in_one(bucket, tmp_path):
    bucket.put("data", {"text.jsonl": '{"text": "Ende März"}\n'.encode()})
    uri = f"{bucket.uri}/data/text.jsonl"
    source = in_folder(tmp_path).replace(calibration_file=uri, calibration_secret=bucket.secret)
    where = {"entry": f"{bucket.uri}/calibration/c", "checkpoint_entry": f"{bucket.uri}/checkpoints/c"}
    wanted = CalibrationTask(digest=inspect(source)["calibration"], **where)
    fetch(fetch_task(source, bucket.uri, bucket.secret, calibration=wanted))
    pull(sync_task(bucket, tmp_path, "calibration/c"))
    assert json.loads(content(tmp_path / "calibration/c")["train.jsonl"]) == {"text": "Ende März"}
    for absent in (f"{uri}.gz", "s3://team"):
        report = told(inspect, source.replace(calibration_file=absent))
        assert (report.reason, absent in report.message) == ("CalibrationNotFound", True)


@pytest.mark.parametrize(("name", "words"), [("eval.jsonl", "line 2"), ("typo.jsonl", "does not exist")])
def test_the_gate_reads_its_dataset_from_a_bucket(bucket, name, words):
    bucket.put("data", {"eval.jsonl": b'{"prompt": "a", "expected": "b"}\n{"prompt": "a"}\n'})
    uri, rest = (
        f"{bucket.uri}/data/{name}",
        {"metric": "Contains", "max_tokens": 1, "model_name": "m", "url": ""},
    )
    report = told(
        evaluate, EvaluateTask(dataset_file=uri, dataset_uri=uri, dataset_secret=bucket.secret, **rest)
    )
    assert words in report.message


def test_the_first_push_counts_and_the_second_leaves_nothing(bucket, tmp_path, monkeypatch):
    upload = uploads.upload

    def overtaken(*arguments):
        monkeypatch.setattr(uploads, "upload", upload)
        pushed(bucket, tmp_path / "first")
        return upload(*arguments)

    monkeypatch.setattr(uploads, "upload", overtaken)
    pushed(bucket, tmp_path / "second")
    first = tmp_path / "first" / ENGINE
    assert bucket.get(f"{ENGINE}/{store.MANIFEST}") == (first / store.MANIFEST).read_bytes()
    assert {name.split("/")[2] for name in bucket.names()} == {"complete", store.read_manifest(first).folder}


@pytest.mark.parametrize("size", [10, 17 * MIB])
def test_a_file_with_the_wrong_checksum_never_becomes_an_object(bucket, tmp_path, size):
    (tmp_path / "file").write_bytes(bytes(size))
    with pytest.raises(Corrupted):
        store_entries.write_entry(
            bucket.uri, bucket.secret, {"file": Blob.of_file(tmp_path / "file", "0" * 64)}, {}
        )
    assert bucket.names() == set()


DAMAGE = {
    "same size": lambda bucket, name: obstore.put(bucket.store, name, b"BYTES"),
    "cut": lambda bucket, name: obstore.put(bucket.store, name, b"b"),
    "lost": lambda bucket, name: obstore.delete(bucket.store, name),
    "manifest": lambda bucket, _: bucket.put(ENGINE, {store.MANIFEST: b"{"}),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_pull_reports_damage_and_the_fetch_clears_it(bucket, tmp_path, damage):
    DAMAGE[damage](bucket, pushed(bucket, tmp_path / "build"))
    task = sync_task(bucket, tmp_path / "pod", ENGINE)
    report = told(pull, task)
    assert (report.reason, ENGINE in report.message) == (store.DAMAGED, True)
    assert store.read_manifest(tmp_path / "pod" / ENGINE) is None
    mending = fetch_task(in_folder(tmp_path), bucket.uri, bucket.secret)
    assert fetch(mending) == ({"sizeBytes": 10} if damage == "same size" else {})
    assert (fetch(mending.replace(suspect=True)), bucket.names(ENGINE)) == ({}, set())
    report = told(pull, task)
    assert (report.reason, ENGINE in report.message) == (store.MISSING, True)
    pushed(bucket, tmp_path / "rebuild")
    pull(task)
    assert store.verify_entry(tmp_path / "pod" / ENGINE) == store.read_manifest(tmp_path / "rebuild" / ENGINE)


def test_pull_takes_only_what_the_manifest_names_inside_its_folder(bucket, tmp_path):
    name, task = pushed(bucket, tmp_path / "build"), sync_task(bucket, tmp_path / "pod", ENGINE)
    obstore.put(bucket.store, f"{name}.py", b"x")
    pull(task)
    assert content(tmp_path / "pod" / ENGINE) == content(tmp_path / "build" / ENGINE)
    good = json.loads(bucket.get(f"{ENGINE}/{store.MANIFEST}"))
    file = good["files"]["rank0.engine"]
    for edit in ({"folder": ".."}, {"files": {"../x": file}}, {"files": {str(tmp_path / "x"): file}}):
        bucket.put(ENGINE, {store.MANIFEST: json.dumps(good | edit).encode()})
        assert "outside its folder" in told(pull, task).message


def test_evict_removes_named_then_forgotten_entries_and_dead_writers(bucket, tmp_path, monkeypatch):
    def remaining_after(retention_seconds):
        where = {"store": bucket.uri, "store_secret": bucket.secret, "retention_seconds": retention_seconds}
        evict.evict(EvictTask(remove=["adapters/a", ENGINE, "models/m"], keep=[ENGINE], **where))
        return {"/".join(name.split("/")[:2]) for name in bucket.names()}

    for name in ("adapters/a", "adapters/ab", ENGINE, "models/m"):
        pushed(bucket, tmp_path, name)
    whole = bucket.names(ENGINE)
    for name in (ENGINE, WEIGHTS):
        bucket.put(name, {"writer/half": b"x"})
    assert remaining_after(3600) == {"adapters/ab", ENGINE, WEIGHTS, "models/m"}
    assert remaining_after(0) == {ENGINE, WEIGHTS, "models/m"}
    assert bucket.names(ENGINE) > whole
    tomorrow = time.time() + evict.WRITER_SILENCE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert remaining_after(0) == {ENGINE, "models/m"}
    assert bucket.names(ENGINE) == whole
