"""The command line as a user gets it: in an empty environment, far from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from llm_operator.local.subprocesses import run
from tests.install.workflow import ROOT, VERSION, PublishJob, files_of_checkout
from tests.support.cluster import require_cluster

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """`build` makes it from the sdist, so it shows that one to be whole too."""
    job = PublishJob(tmp_path_factory.mktemp("job"))
    job.run("Build the wheel")
    return job.checkout / f"dist/llm_operator-{VERSION}-py3-none-any.whl"


def test_the_wheel_has_the_package_its_data_the_chart_and_the_crds(wheel):
    wanted = {name.removeprefix("operator/") for name in files_of_checkout("operator")}
    wanted |= {f"llm_operator/{name}" for name in files_of_checkout("charts", "crds")}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


@pytest.mark.cluster
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_command_runs_the_quickstart(source, request, tmp_path):
    """The git URL installs what is committed."""
    require_cluster()
    requirement = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    shutil.copy(ROOT / "examples/quickstart.yaml", tmp_path)
    programs = tmp_path / "venv/bin"
    for command in ([sys.executable, "-m", "venv", "venv"], [programs / "pip", "install", "-q", requirement]):
        subprocess.run(command, cwd=tmp_path, check=True, umask=0o022)

    def call(program, *arguments):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        return run([programs / program, *arguments], cwd=tmp_path, env=variables | {"PATH": "/usr/bin:/bin"})

    assert call("python", "-c", "import llm_operator; print(llm_operator.__file__)").startswith(str(tmp_path))
    assert VERSION in call("kubectl-llm", "--version")
    assert "Paris" in call("llm-operator", "local", "run", "-f", "quickstart.yaml", "--dir=cluster")
