"""Stored kernels inside their engine's entry, on a real folder and in a real bucket."""

import time

import pytest

from llm_operator.api.tasks import EvictTask
from llm_operator.jobs import evict, store_entries
from llm_operator.jobs.kernels.entries import KernelEntry
from llm_operator.portable import store
from llm_operator.portable.report import Failure
from llm_operator.transfer.blobs import Blob
from tests.support.s3 import bucket, s3  # noqa: F401

ENGINE = "engines/e"


class Store:
    def __init__(self, folder, in_bucket):
        self.folder, self.bucket = folder, in_bucket
        self.root = in_bucket.uri if in_bucket else str(folder / "store")
        self.secret = in_bucket and in_bucket.secret
        store_entries.write_entry(f"{self.root}/{ENGINE}", self.secret, {"config": Blob.of_bytes(b"{}")}, {})

    def entry(self, key="a", node=0):
        return KernelEntry(f"{self.root}/{ENGINE}/{store.KERNELS}", key, node, self.secret)

    def write(self, text, key="a", node=0):
        (self.folder / "kernels.zip").write_text(text)
        self.entry(key, node).upload(self.folder / "kernels.zip", {})

    def read(self, key="a", node=0):
        (archive := self.folder / "pod/kernels.zip").unlink(missing_ok=True)
        return self.entry(key, node).download(archive), archive.read_text()

    def put(self, name, data):
        if self.bucket:
            self.bucket.put(ENGINE, {name: data})
        else:
            (path := self.folder / "store" / ENGINE / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    def names(self):
        files = (path for path in (self.folder / "store").rglob("*") if path.is_file())
        return self.bucket.names() if self.bucket else set(map(str, files))

    def evict(self, *, keep):
        lists = {"keep": [ENGINE] if keep else [], "remove": [] if keep else [ENGINE]}
        evict.evict(EvictTask(store=self.root, store_secret=self.secret, retention_seconds=0, **lists))


@pytest.fixture(params=["folder", "bucket"])
def place(request, tmp_path):
    return Store(tmp_path, request.getfixturevalue("bucket") if request.param == "bucket" else None)


def test_the_first_writer_wins_and_only_what_a_pod_has_read_is_discarded_by_it(place):
    place.write("one")
    names = place.names()
    place.write("two")
    first, text = place.read()
    assert (text, place.names()) == ("one", names)
    place.entry().discard(only=first)
    place.write("three")
    place.entry().discard(only=first)
    assert place.read()[1] == "three"


def test_a_changed_byte_is_found_and_never_reaches_the_pod(place):
    place.write("code")
    place.put(f"kernels/a-0/{place.read()[0].folder}/kernels.zip", b"coda")
    with pytest.raises(Failure, match="wrong checksum"):
        place.read()
    assert not (place.folder / "pod/kernels.zip").exists()


def test_a_sweep_takes_only_a_killed_writers_files_and_an_eviction_takes_all(place, monkeypatch):
    monkeypatch.setattr(evict, "WRITER_SILENCE_SECONDS", -60)
    place.write("code")
    names = place.names()
    for entry in ("a-0", "b-0"):
        place.put(f"kernels/{entry}/killed/kernels.zip", b"ha")
    place.evict(keep=True)
    assert place.names() == names
    assert store_entries.verify_or_discard(f"{place.root}/{ENGINE}", place.secret, suspect=True)
    place.evict(keep=False)
    assert place.names() == set()


def test_only_the_three_newest_keys_stay_with_all_their_nodes(place):
    for key in "dcba":
        for node in (0, 1):
            place.write(key, key, node)
        time.sleep(1.1 if place.bucket and key == "d" else 0.02)  # a bucket's times are whole seconds
    place.entry("a").remove_old_keys()
    assert [place.read(key, node)[1] for key in "abc" for node in (0, 1)] == [*"aabbcc"]
    assert not [name for name in place.names() if "/d-" in name]
