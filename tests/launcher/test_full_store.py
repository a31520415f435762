"""Builds on a real volume of 2 MiB, which only the test's own mount namespace sees."""

import json
import os
import subprocess
import sys

import pytest

from llm_operator.portable import launch, report
from llm_operator.portable.launch import Copy, LaunchSpec, Output, Step

ON_A_SMALL_VOLUME = """
mount -t tmpfs -o "size=2m$2" tmpfs "$1" || exit 77
"$0" -m llm_operator.launcher >&2
find "$1" -mindepth 2
"""


@pytest.mark.parametrize(
    ("script", "options", "reason"),
    [
        ("cp in/large out/engine 2>/dev/null", "", "StoreFull"),
        ("touch out/engine", "", "StoreFull"),
        ("touch out/engine", ",nr_inodes=3", "StoreFull"),
        ("echo half > out/engine; exit 1", "", "ProgramFailed"),
    ],
    ids=["a program fails silently", "the launcher's own copy", "no inode for the folder", "there is room"],
)
def test_a_full_store_is_named_and_keeps_no_partial_file(tmp_path, script, options, reason):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace is allowed here")
    volume, work = tmp_path / "volume", tmp_path / "work"
    volume.mkdir()
    spec = LaunchSpec(
        workdir=str(work),
        folders=[f"{work}/in"],
        steps=[Step("The step", ["sh", "-c", f"head -c 3000000 /dev/zero > in/large; {script}"])],
        output=Output(f"{volume}/entry", f"{work}/out", {}, [Copy(f"{work}/in", f"{work}/out", ["*"])]),
    )
    ended = subprocess.run(
        ["unshare", "--mount", "sh", "-c", ON_A_SMALL_VOLUME, sys.executable, volume, options],
        env=os.environ | {launch.VARIABLE: spec.to_json(), report.PATH_VARIABLE: str(tmp_path / "report")},
        stdout=subprocess.PIPE,
    )
    if ended.returncode == 77:
        pytest.skip("no tmpfs may be mounted here")
    told = json.loads((tmp_path / "report").read_text())
    assert (told["reason"], ended.stdout) == (reason, b"")
    if reason == "StoreFull":
        free = 2 if options else 0
        for words in (f"2 MiB had {free} MiB free", "expand the PVC", "llmoperator.dev/retry"):
            assert words in told["message"]
