"""The launcher as a runtime's image runs it: one packed file, and no site-packages."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from llm_operator.jobs.pack_launcher import install_launcher
from llm_operator.portable import launch, report, store
from llm_operator.portable.launch import Copy, LaunchSpec, Output, Server, Signature, Step
from tests.standins import nvml

SIGNATURES = [Signature("First", "alpha", "Do this."), Signature("Second", "beta", "Wait.", retry=True)]


def shell(script, *arguments):
    return ["sh", "-c", script, "sh", *arguments]


class Launcher:
    def __init__(self, folder):
        self.folder, self.work, self.entry, self.process = folder, folder / "work", folder / "entry", None
        install_launcher(folder / "launcher.pyz")

    def start(self, gpus=None, **fields):
        """`gpus` describes a machine to the stand-in for NVML."""
        (self.folder / "gpus.json").write_text(json.dumps(gpus))
        standin = [] if gpus is None else [nvml.__file__]
        spec = LaunchSpec(workdir=str(self.work), signatures=SIGNATURES, **fields)
        env = {launch.VARIABLE: spec.to_json(), report.PATH_VARIABLE: str(self.folder / "report")}
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", *standin, self.folder / "launcher.pyz"],
            env=env | {"PATH": os.defpath, "STANDIN_GPUS": str(self.folder / "gpus.json")},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        return self

    def build(self, *commands, copies=(), **fields):
        output = Output(str(self.entry), f"{self.work}/out", {"key": 1}, [*copies])
        return self.start(steps=[Step("The step", command) for command in commands], output=output, **fields)

    def wait_for_line(self, line):
        assert line in self.process.stdout

    def report(self):
        self.process.communicate(timeout=30)
        data = (self.folder / "report").read_bytes()
        assert len(data) <= report.MAX_BYTES
        assert self.process.returncode == (0 if json.loads(data)["ok"] else 1)
        return json.loads(data)


@pytest.fixture
def launcher(tmp_path):
    made = Launcher(tmp_path)
    yield made
    with contextlib.suppress(ProcessLookupError):
        os.killpg(made.process.pid, signal.SIGKILL)


def test_a_build_stores_its_output_once(launcher):
    step = shell('printf "%s %s" "$A" "$1" > out/engine', "$(B); *")
    files = {f"{launcher.work}/in/{name}": "é" for name in ("a.json", "a.py")}
    copy = Copy(f"{launcher.work}/in", f"{launcher.work}/out/small", ["*.json"])
    first = launcher.build(step, env={"A": "a"}, files=files, copies=[copy]).report()
    assert first["result"] == {"sizeBytes": 11}
    assert (store.open_entry(launcher.entry) / "engine").read_text() == "a $(B); *"
    assert set(store.read_manifest(launcher.entry).files) == {"engine", "small/a.json"}
    assert launcher.build(["false"]).report() == first


@pytest.mark.parametrize(
    ("command", "reason", "retry", "words"),
    [
        (shell("echo x > out/half; exit 3"), "ProgramFailed", True, "code 3"),
        (shell("echo beta; echo alpha >&2; seq 100; exit 1"), "First", False, "Do this."),
        (shell("echo beta; exit 1"), "Second", True, "Wait."),
        (shell("kill -KILL $$"), "HostOutOfMemory", False, "killed"),
        (["/no/such/program"], "ProgramMissing", False, "spec.image"),
        (["true"], "ProgramFailed", False, "wrote no file"),
    ],
)
def test_a_failed_build_is_classified_and_stores_nothing(launcher, command, reason, retry, words):
    told = launcher.build(command).report()
    assert (told["reason"], told["retry"]) == (reason, retry)
    assert words in told["message"]
    assert list(launcher.entry.iterdir()) == []


def test_the_report_ends_with_the_last_line_of_a_long_log(launcher):
    script = r"for n in $(seq 50); do printf '%0900d\n' $n; done; printf '1%%\r99%% \377\n'; exit 1"
    log = launcher.build(shell(script)).report()["log"]
    assert log[-2:] == ["0" * 240, "99% \ufffd"]


def test_a_stopped_build_leaves_nothing_in_the_store(launcher):
    launcher.build(shell("echo x > out/half; echo up; exec sleep 60")).wait_for_line(b"up\n")
    launcher.process.terminate()
    assert launcher.process.wait(30) == 128 + signal.SIGTERM
    assert list(launcher.entry.iterdir()) == []


def test_a_server_that_ends_by_itself_has_failed_and_can_start_again(launcher):
    for _ in range(2):
        told = launcher.start(server=Server(shell("mkdir once && echo bye"), drain_port=0)).report()
        assert (told["reason"], told["log"]) == ("ProgramFailed", ["bye"])


def test_no_server_starts_without_its_engine(launcher):
    links = {f"{launcher.work}/stored": str(launcher.entry)}
    assert launcher.start(links=links, server=Server(["true"], 0)).report()["reason"] == "StoreEntryMissing"


def test_nothing_runs_on_an_entry_with_a_flipped_byte(launcher):
    launcher.build(shell("printf abc > out/engine")).report()
    (store.open_entry(launcher.entry) / "engine").write_text("abb")
    links = {f"{launcher.work}/stored": str(launcher.entry)}
    told = launcher.start(links=links, steps=[Step("The step", ["touch", "ran"])]).report()
    assert (told["reason"], told["retry"]) == ("StoreEntryDamaged", True)
    assert not (launcher.work / "ran").exists()


def test_a_hung_server_is_killed_without_a_drain(launcher):
    script = "trap '' TERM; sleep 0.1; echo up; exec sleep 600"
    with socket.create_server(("127.0.0.1", 0)) as frontend:
        frontend.settimeout(30)
        launcher.start(server=Server(shell(script), frontend.getsockname()[1])).wait_for_line(b"up\n")
        launcher.process.terminate()
        for status in (200, 200, 503):
            with frontend.accept()[0] as connection:
                assert connection.recv(4096).startswith(f"GET {launch.ENGINE_PATH} ".encode())
                connection.sendall(f"HTTP/1.0 {status} \r\n\r\n".encode())
        told = launcher.report()
    assert (told["reason"], told["retry"], told["log"]) == ("EngineHung", True, ["up"])


def test_the_server_is_signalled_only_after_the_drain_port_closes(launcher):
    script = "trap 'touch signalled; exit' TERM; sleep 0.1; echo up; while :; do sleep 0.02; done"
    with socket.create_server(("127.0.0.1", 0)) as frontend:
        frontend.settimeout(30)
        launcher.start(server=Server(shell(script), frontend.getsockname()[1])).wait_for_line(b"up\n")
        launcher.process.terminate()
        for _ in range(3):
            frontend.accept()[0].close()
        assert not (launcher.work / "signalled").exists()
    assert launcher.report()["ok"]
    assert (launcher.work / "signalled").exists()


@pytest.mark.parametrize(
    ("gpus", "words"),
    [
        ({"count": 4, "unlinked": [[0, 2], [1, 3]]}, "no NVLink: 0-2, 1-3. Check `nvidia-smi topo -m`"),
        ({"count": 4, "errors": {"3": nvml.GPU_IS_LOST}}, "0-3, 1-3, 2-3. NVML reports GPU 3: GPU is lost"),
        ({"count": 16, "failing": [*range(16)]}, "and 108 more"),
        ({"count": 3}, "sees 3 of its 4 GPUs"),
        ({"count": 4, "init": nvml.DRIVER_NOT_LOADED}, "Driver Not Loaded"),
        ({}, "libnvidia-ml.so.1"),
    ],
)
def test_nothing_runs_on_gpus_that_lack_the_required_nvlink(launcher, gpus, words):
    step = Step("The step", ["touch", str(launcher.folder / "ran")])
    told = launcher.start(gpus, linked_gpus=4, steps=[step]).report()
    assert (told["reason"], told["retry"]) == ("NVLinkUnavailable", False)
    assert words in told["message"]
    assert told["message"].endswith("set spec.gpu.nvlink to Preferred to run over PCIe.")
    assert not (launcher.folder / "ran").exists()


@pytest.mark.parametrize(
    ("gpus", "linked_gpus"),
    [({"count": 2}, 2), ({"count": 3, "errors": {"0": nvml.NO_PERMISSION}}, 2), ({}, 1)],
    ids=["linked", "beside another pod's GPU", "one GPU needs no NVML"],
)
def test_the_steps_run_on_gpus_that_are_linked(launcher, gpus, linked_gpus):
    step = Step("The step", ["touch", "ran"])
    assert launcher.start(gpus, linked_gpus=linked_gpus, steps=[step]).report()["ok"]
    assert (launcher.work / "ran").exists()
