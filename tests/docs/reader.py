"""Runs a page's commands in one shell, with its own copy of the checkout and its own home folder."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from llm_operator.local.cluster import Cluster
from llm_operator.local.downloads.cache import cache_root
from tests.docs.manual import ROOT, runnable

NEXT = "-- the next block --"


class Reader:
    def __init__(self, page, folder):
        self.page, self.checkout, self.home, self.log = (
            page,
            folder / "checkout",
            folder / "home",
            folder / "log",
        )
        self._copy_checkout()
        self._link_cached_downloads()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(
                ("XDG_", "PYTEST_", "MAKE", "LLM_", "OPENAI_", "KUBE", "HELM_", "HF_TOKEN")
            )
        }
        self.env = inherited | {
            "HOME": str(self.home),
            "HF_HOME": HF_HOME,
            "PATH": f"{self.home}/bin:{Path(sys.prefix, 'bin')}:{os.environ['PATH']}",
            "COLUMNS": "120",
            "MYPY_CACHE_DIR": str(ROOT / ".mypy_cache"),
            "PIP_CONFIG_FILE": os.environ.get("PIP_CONFIG_FILE", f"{Path.home()}/.config/pip/pip.conf"),
        }

    def _copy_checkout(self):
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.checkout / name)
        (self.checkout / ".venv").mkdir()
        for name in ("bin", "lib", "pyvenv.cfg"):
            (self.checkout / ".venv" / name).symlink_to(Path(sys.prefix, name))
        # Newer than what it depends on, or make would install the copy into the tests' own environment.
        (self.checkout / ".venv/.installed").touch()

    def _link_cached_downloads(self):
        cache = self.home / ".cache/llm-operator"
        cache.mkdir(parents=True)
        for marker in cache_root().glob("*/.complete"):
            (cache / marker.parent.name).symlink_to(marker.parent)

    def write(self, name, text):
        (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (self.checkout / name).write_text(text)

    def follow(self, between=None):
        """What each block printed, as in a terminal. `between` has lines to type before the block of that index."""
        blocks = runnable(self.page)
        parts = [
            f"echo '{NEXT}'\n{(between or {}).get(at, '')}\n{each.script}" for at, each in enumerate(blocks)
        ]
        with self.log.open("w") as log:
            shell = subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", "".join(parts)],
                cwd=self.checkout,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                shell.wait()
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGTERM)
        printed = re.split(f"{NEXT}\n", self.log.read_text())[1:]
        print(*printed, sep="\n")
        if shell.returncode:
            pytest.fail(f"{blocks[len(printed) - 1]} exited with {shell.returncode}:\n{printed[-1][-3000:]}")
        return printed

    def clusters(self):
        """Those that the page has left running."""
        found = (Cluster(path.parent) for path in self.home.rglob("kubeconfig"))
        return [cluster for cluster in found if cluster.running]
