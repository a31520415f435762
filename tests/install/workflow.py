"""Runs the publish job's shell steps as GitHub's runner would, in a copy of the checkout."""

import importlib.metadata
import os
import shutil
import subprocess
from pathlib import Path

import yaml

from llm_operator.local.subprocesses import run

ROOT = Path(__file__).parents[2]
FILE = ROOT / ".github/workflows/ci.yaml"
WORKFLOW = yaml.safe_load(FILE.read_text())
VERSION = importlib.metadata.version("llm-operator")


def files_of_checkout(*folders):
    listed = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *folders], cwd=ROOT)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


class PublishJob:
    def __init__(self, folder, **variables):
        self.checkout, self._handed_on = folder / "checkout", folder / "variables"
        for name in files_of_checkout():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.checkout / name)
        self._handed_on.touch()
        self.variables = os.environ | {
            "GITHUB_ACTOR": "someone",
            "GITHUB_ENV": str(self._handed_on),
            "GITHUB_REF_NAME": f"v{VERSION}",
            "GITHUB_REPOSITORY": "Some-Team/llm-operator",
            "GITHUB_REPOSITORY_OWNER": "Some-Team",
            "GITHUB_SERVER_URL": "https://github.test",
            "HOST": "registry.test",
            "KUBECONFIG": os.devnull,
            "RUNNER_TEMP": str(folder),
            **variables,
        }

    def run(self, *names):
        steps = {step.get("name"): step for step in WORKFLOW["jobs"]["publish"]["steps"]}
        for name in names:
            assert steps[name].get("env", {}).keys() <= self.variables.keys()
            command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", steps[name]["run"]]
            subprocess.run(command, cwd=self.checkout, env=self.variables, check=True, umask=0o022)
            self.variables |= dict(line.split("=", 1) for line in self._handed_on.read_text().splitlines())
