"""The real commands, killed midway and run again. A relay counts the bytes."""

import os
import random
import subprocess
import sys
import time

import pytest

from llm_operator.api import tasks
from llm_operator.api.sources import Source
from llm_operator.jobs import store_entries
from llm_operator.jobs.bucket_sync import pull
from llm_operator.jobs.fetch import fetch
from llm_operator.portable import report, store
from llm_operator.transfer import blobs
from llm_operator.transfer.blobs import RANGE_BYTES, Blob
from llm_operator.transfer.downloads import download
from tests.jobs.test_transfer import FILES, INDEX, OLD, SAFE, SHARD, encoded, on_hub
from tests.support.relay import Relay
from tests.support.s3 import credentials
from tests.transfer.test_bucket_stores import WEIGHTS, content, fetch_task, in_bucket, sync_task, told

LARGE, TAIL = "model-2.safetensors", 300_000
# Headers, listings and the small files.
OVERHEAD = 100_000
LAST_RANGE = f"bytes={2 * RANGE_BYTES}-".encode()


@pytest.fixture(scope="module")
def model():
    size = 2 * RANGE_BYTES + TAIL
    header = encoded({"v": {"dtype": "U8", "shape": [size - 108], "data_offsets": [0, size - 108]}}).ljust(
        100
    )
    large = (100).to_bytes(8, "little") + header + random.Random(0).randbytes(size - 108)
    return FILES | {INDEX: encoded({"weight_map": {"w": SHARD, "v": LARGE}}), LARGE: large}


def kill_once(reached, command, task, env, tmp_path):
    env = env | {tasks.VARIABLE: task.model_dump_json(), report.PATH_VARIABLE: str(tmp_path / "report")}
    env |= {"PATH": os.defpath, "HOME": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-m", "llm_operator", "job", command], env=env) as job:
        try:
            while not reached():
                assert job.poll() is None
                time.sleep(0.02)
        finally:
            job.kill()


def two_ranges_and_a_file_are_in(entry):
    def reached():
        noted = sum(journal.read_text().count("=") for journal in entry.glob(f"*/{LARGE}.ranges"))
        return noted == 2 and any(entry.glob(f"*/{SHARD}"))

    return reached


def through(relay, bucket):
    relay.moved, relay.hold = {"up": 0, "down": 0}, None
    bucket.mount(bucket.secret, credentials(relay.url))


def test_a_killed_fetch_into_a_claim_takes_only_the_missing_and_the_lost_range(bucket, tmp_path, model):
    task, entry = fetch_task(in_bucket(bucket, model), tmp_path), tmp_path / WEIGHTS
    with Relay(bucket.endpoint) as relay:
        relay.hold = LAST_RANGE
        by_variables = task.replace(source=Source(uri=task.source.uri))
        kill_once(
            two_ranges_and_a_file_are_in(entry), "fetch", by_variables, credentials(relay.url), tmp_path
        )
        assert store.read_manifest(entry) is None
        # As when the node lost power before it had flushed the first range.
        with next(entry.glob("*/*.partial")).open("r+b") as partial:
            partial.write(bytes(4096))
        through(relay, bucket)
        fetch(task)
    assert 0 < relay.moved["down"] - RANGE_BYTES - TAIL < OVERHEAD
    assert content(entry).keys() == {*SAFE, LARGE}
    assert content(entry)[LARGE] == model[LARGE]
    assert len(list(entry.iterdir())) == 2


def test_a_killed_pull_takes_only_the_missing_range(bucket, tmp_path, model):
    files = {name: Blob.of_bytes(model[name]) for name in (SHARD, LARGE)}
    store_entries.write_entry(f"{bucket.uri}/{WEIGHTS}", bucket.secret, files, {})
    task, entry = sync_task(bucket, tmp_path, WEIGHTS), tmp_path / WEIGHTS
    with Relay(bucket.endpoint) as relay:
        relay.hold = LAST_RANGE
        by_variables = task.replace(store_secret=None)
        kill_once(two_ranges_and_a_file_are_in(entry), "pull", by_variables, credentials(relay.url), tmp_path)
        through(relay, bucket)
        pull(task)
        pull(task)
    assert 0 < relay.moved["down"] - TAIL < OVERHEAD
    assert content(entry) == {name: model[name] for name in files}


def test_a_killed_fetch_into_a_bucket_sends_only_the_missing_file(bucket, tmp_path, model):
    task = fetch_task(in_bucket(bucket, model), bucket.uri, bucket.secret)
    with Relay(bucket.endpoint) as relay:
        relay.hold = f"/{SHARD} HTTP".encode()
        by_variables = task.replace(source=Source(uri=task.source.uri), store_secret=None)

        def reached():
            return any(name.endswith(f".held/{LARGE}") for name in bucket.names(WEIGHTS))

        kill_once(reached, "fetch", by_variables, credentials(relay.url), tmp_path)
        through(relay, bucket)
        fetch(task)
    assert all(0 < moved - len(model[SHARD]) < OVERHEAD for moved in relay.moved.values())
    bucket.mount(bucket.secret, credentials(bucket.endpoint))
    pull(sync_task(bucket, tmp_path, WEIGHTS))
    assert content(tmp_path / WEIGHTS)[LARGE] == model[LARGE]


def test_a_killed_fetch_from_the_hub_takes_only_the_missing_range(hub, tmp_path, model):
    hub.commits[OLD] = model
    task, entry = fetch_task(on_hub(), tmp_path), tmp_path / WEIGHTS
    with Relay(hub.url) as relay:
        relay.hold = LAST_RANGE
        kill_once(two_ranges_and_a_file_are_in(entry), "fetch", task, {"HF_ENDPOINT": relay.url}, tmp_path)
    hub.bytes_sent = 0
    fetch(task)
    assert 0 < hub.bytes_sent - TAIL < OVERHEAD
    assert content(entry)[LARGE] == model[LARGE]


@pytest.mark.parametrize(
    ("ending", "kept"),
    [(SystemExit(143), True), (report.Failure("A", "", retry=True), True), (report.Failure("A", ""), False)],
)
def test_partial_files_stay_only_if_another_attempt_will_come(tmp_path, ending, kept):
    def attempt():
        with store.writer_folder(tmp_path, resume=True) as folder:
            (folder / "half").touch()
            raise ending

    with pytest.raises(type(ending)):
        attempt()
    with (
        store.writer_folder(tmp_path, resume=True) as first,
        store.writer_folder(tmp_path, resume=True) as second,
    ):
        assert ((first / "half").exists(), (second / "half").exists()) == (kept, False)


@pytest.mark.parametrize("kind", ["bucket", "folder"])
def test_a_mirror_without_ranges_sends_a_file_once_and_a_wrong_one_is_refused(
    hub, bucket, tmp_path, monkeypatch, kind
):
    monkeypatch.setattr(blobs, "RANGE_BYTES", 50_000)
    task = fetch_task(on_hub(), bucket.uri if kind == "bucket" else tmp_path, bucket.secret)
    hub.tamper = lambda data: data[:-1] + b"!" if data == SAFE[SHARD] else data
    refusal = told(fetch, task)
    assert (refusal.reason, refusal.retry, SHARD in refusal.message) == ("ChecksumMismatch", True, True)
    hub.tamper, hub.honours_ranges, hub.bytes_sent = lambda data: data, False, 0
    fetch(task)
    assert store_entries.read_entry(task.entry, bucket.secret)[SHARD].read(0, 1 << 30) == SAFE[SHARD]
    # The other copy is the answer to the one-byte request that finds this out.
    assert hub.bytes_sent < 2 * len(SAFE[SHARD]) + OVERHEAD


def test_progress_is_logged_now_and_then(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    progress = blobs.Progress("weights", [Blob(400 * blobs.MIB, None)])
    progress.add(skipped=100 * blobs.MIB)
    for now[0] in range(1, 16):
        progress.add(copied=20 * blobs.MIB)
    assert capsys.readouterr().out == "weights: 300 of 400 MiB (100 were there), 20 MiB/s\n"


def test_a_resumed_file_that_lost_a_range_is_copied_again_and_blames_no_store(tmp_path):
    (tmp_path / "file.partial").write_bytes(bytes(4))
    (tmp_path / "file.ranges").write_text("0+4=0")
    download({"file": Blob.of_bytes(b"text")}, tmp_path, "weights")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"text"}
