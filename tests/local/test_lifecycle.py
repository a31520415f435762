"""However a cluster ends, it leaves no process, and it never touches the user's own settings."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from llm_operator.local.cluster import Cluster
from llm_operator.local.downloads.cache import cache_root
from llm_operator.local.subprocesses import LocalError, wait_for
from tests.support.cluster import require_cluster

pytestmark = pytest.mark.cluster


@pytest.fixture
def own(tmp_path):
    """A cluster that has not started, in a folder too deep for a socket's path."""
    require_cluster()
    cluster = Cluster(tmp_path / ("deep " * 20) / "cluster")
    yield cluster
    cluster.down()


def live_processes():
    """The parent of each process that has not ended."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent, *_ = stat.read_text().rpartition(")")[2].split()
            if state != "Z":
                parents[int(stat.parent.name)] = int(parent)
    return parents


def processes_of(cluster):
    parents = live_processes()
    family = {int((cluster.directory / "cluster.lock").read_text())}
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family


@pytest.mark.long
def test_a_cluster_leaves_no_process_and_nothing_in_the_users_home(own, tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / ".kube").mkdir(parents=True)
    (home / ".kube/config").write_text("[unreadable")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_root().parent))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("KUBECONFIG", str(home / ".kube/config"))

    own.up()
    for client in (["kubectl", "get", "nodes"], ["helm", "list"]):
        subprocess.run([own.bin / client[0], *client[1:]], check=True)
    with pytest.raises(LocalError, match="already runs"):
        Cluster(own.directory).up()
    started = processes_of(own)
    Cluster(own.directory).down()

    assert len(started) > 10
    assert not started & live_processes().keys()
    assert sorted(home.rglob("*")) == [home / ".kube", home / ".kube/config"]
    assert (home / ".kube/config").read_text() == "[unreadable"


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
@pytest.mark.long
def test_an_interrupted_start_leaves_no_process(own, ending):
    command = [sys.executable, "-m", "llm_operator", "local", "up", "--dir", own.directory]
    # A shell starts its background jobs with SIGINT ignored.
    with subprocess.Popen(["env", "--default-signal=INT", *command]) as starting:
        wait_for("the start", (own.directory / "logs/kube-apiserver.log").exists, timeout=600)
        started = processes_of(own)
        starting.send_signal(ending)

    if ending == signal.SIGKILL:
        wait_for("the orphans to end", lambda: not started & live_processes().keys())
    assert starting.returncode != 0
    assert len(started) > 3
    assert not started & live_processes().keys()


def test_a_directory_with_other_files_is_left_alone(own):
    (own.directory / "state").mkdir(parents=True)

    with pytest.raises(LocalError, match="holds other files"):
        own.up()
    own.down()

    assert [*own.directory.iterdir()] == [own.directory / "state"]
