"""The evict Job, on a real folder."""

import itertools
import json
import os
import time

import pytest

from llm_operator.api.tasks import EvictTask
from llm_operator.jobs.evict import evict
from llm_operator.portable import store
from llm_operator.portable.report import Failure

DAY = 86400


@pytest.fixture
def root(tmp_path):
    return tmp_path / "store"


def write(entry, days_ago=0):
    with store.writer_folder(entry) as folder:
        for name in ("rank0.engine", "rank1.engine"):
            (folder / name).write_text("bytes")
        store.commit(folder, {}, [], checksums=True)
    for path in (entry, *entry.rglob("*")):
        os.utime(path, (time.time() - days_ago * DAY,) * 2)
    return entry


def run(root, remove=(), keep=()):
    return evict(EvictTask(store=str(root), remove=[*remove], keep=[*keep], retention_seconds=DAY))


def left(root):
    return {str(path.relative_to(root)) for path in root.glob("*/*")}


@pytest.mark.parametrize("kind", ["weights", "calibration", "checkpoints", "engines"])
def test_named_and_forgotten_entries_go_and_kept_and_recent_ones_stay(root, kind):
    for name, age in {"named": 0, "forgotten": 2, "kept": 2, "both": 2, "mounted": 2, "recent": 0.9}.items():
        write(root / kind / name, age)
    remove = [f"{kind}/{name}" for name in ("named", "both", "absent")]
    assert run(root, remove, [f"{kind}/{name}" for name in ("kept", "both", "mounted/folder")]) == {
        "removed": 2
    }
    assert left(root) == {f"{kind}/{name}" for name in ("kept", "both", "mounted", "recent")}
    assert all(store.verify_entry(root / name) for name in left(root))


def test_one_recent_file_deep_inside_keeps_an_entry(root):
    next(write(root / "weights/a", 2).glob("*/rank1.engine")).touch()
    assert run(root) == {"removed": 0}


def test_nothing_but_entries_is_removed_whatever_the_task_names(root):
    others = [write(root / name, 2) for name in ("models/a", "engines/.snapshot", "../outside")]
    assert run(root, ["models/a", "engines", "engines/..", "../outside", str(others[2]), ""]) == {
        "removed": 0
    }
    assert all(map(store.verify_entry, others))


@pytest.mark.parametrize(
    ("link", "target"),
    [("engines", "."), ("engines/a", "a"), ("engines/a/complete", "a/complete"), ("engines/a/0123", "a")],
)
@pytest.mark.parametrize("task", [{}, {"remove": ["engines/a"]}, {"keep": ["engines/a"]}])
def test_a_link_is_never_followed(root, tmp_path, link, target, task):
    outside = write(tmp_path / "outside/a", 2)
    (outside / "partial").mkdir()
    (root / link).parent.mkdir(parents=True)
    (root / link).symlink_to(outside.parent / target)
    before = set(outside.rglob("*"))
    run(root, **task)
    assert set(outside.rglob("*")) == before


def test_dead_writers_go_from_a_kept_entry_and_a_living_one_stays(root):
    entry = write(root / "engines/a")
    whole = store.read_manifest(entry).folder
    with store.writer_folder(entry) as living:
        for name in ("killed", "unlocked"):
            (entry / name).mkdir()
            (entry / name / "rank0.engine").write_text("half")
        for name in ("killed", whole):
            (entry / f"{name}.lock").touch()
        run(root, keep=["engines/a"])
        assert {path.name for path in entry.iterdir()} == {
            "complete",
            whole,
            living.name,
            f"{living.name}.lock",
        }
    store.verify_entry(entry)


def test_an_entry_that_is_being_written_is_left(root):
    with store.writer_folder(root / "engines/a") as folder:
        assert run(root, ["engines/a"]) == {"removed": 0}
        store.commit(folder, {}, [], checksums=True)


def test_a_kept_entry_of_a_newer_format_is_untouched_and_stops_nothing(root):
    newer = write(root / "engines/a")
    (newer / store.MANIFEST).write_text(json.dumps({"formatVersion": 2}))
    write(root / "weights/b", 2)
    before = set(newer.rglob("*"))
    assert run(root, keep=["engines/a"]) == {"removed": 1}
    assert set(newer.rglob("*")) == before


class Killed(BaseException):
    pass


@pytest.mark.parametrize("remove", [[], ["engines/a"]])
def test_a_kill_at_any_removal_leaves_no_damaged_entry_and_a_rerun_finishes(root, monkeypatch, remove):
    def dying(function, calls, last):
        def call(*arguments, **options):
            if next(calls) == last:
                raise Killed
            return function(*arguments, **options)

        return call

    for last in range(1, 6):
        entry, calls = write(root / "engines/a", 2), itertools.count()
        with monkeypatch.context() as patch:
            for name in ("unlink", "rmdir"):
                patch.setattr(os, name, dying(getattr(os, name), calls, last))
            with pytest.raises(Killed):
                run(root, remove)
        with pytest.raises(Failure, match="The store has no"):
            store.verify_entry(entry)
        run(root, remove)
        assert left(root) == set()
