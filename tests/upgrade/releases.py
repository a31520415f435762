"""Earlier releases, as git's history has them."""

import compileall
import dataclasses
import io
import json
import os
import subprocess
import sys
import tarfile

import pytest
import yaml

from llm_operator.local import installation
from llm_operator.local.downloads.cache import world_readable
from tests.docs.manual import ROOT

# Each release's commit, by its version. A release adds its own row.
RELEASES = {"0.1.0": "df2fa05"}


class Release:
    """Its chart and source, on the libraries of this installation."""

    def __init__(self, commit, folder):
        archive = subprocess.run(
            ["git", "archive", commit, "charts", "operator"], cwd=ROOT, capture_output=True
        )
        if archive.returncode:
            pytest.fail(
                f"git cannot read the release {commit}: {archive.stderr.decode().strip()}."
                " This test needs the whole history: run `git fetch --unshallow` in a clone."
            )
        self._commit, self._root, self._source = commit, folder, folder / "opt/release/operator"
        self.chart = folder / "opt/release/charts/llm-operator"
        with world_readable(), tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(self._source.parent, filter="data")
            (self._source.parent / "cpu").mkdir()
            (self._source.parent / "cpu/llm_cpu").symlink_to("../operator/llm_operator/runtimes/cpu/image")
            compileall.compile_dir(self._source, quiet=2)
        # Until the next release the working tree has the same version, and so the same image tag.
        about = yaml.safe_load((self.chart / "Chart.yaml").read_text())
        (self.chart / "Chart.yaml").write_text(yaml.safe_dump(about | {"appVersion": commit}))
        self.image = f"llm-operator:{commit}"

    def load_images(self, cluster):
        runtimes = yaml.safe_load((self.chart / "values.yaml").read_text())["platform"]["runtimeImages"]
        (cpu,) = (each["image"] for each in runtimes if each["backend"] == "cpu")
        for image, name, path in (
            (installation.operator_image(), self.image, "/opt/release/operator"),
            (installation.cpu_image(), cpu, "/opt/release/cpu"),
        ):
            env = {**image.env, "PYTHONPATH": path}
            cluster._load(dataclasses.replace(image, name=name, folder=self._root, env=env))

    def create_key(self, name, *options):
        """What its own `keys create` prints."""
        command = [sys.executable, "-m", "llm_operator", "keys", "create", name, "--output=json", *options]
        env = os.environ | {"PYTHONPATH": str(self._source), "KUBECONFIG": os.devnull}
        return json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)
