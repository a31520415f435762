"""The real launcher, sidecar and gate, around a small server that compiles one kernel unless it finds it."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from aiohttp import web

from llm_operator.api import tasks
from llm_operator.api.frontend import LOADED_PATH, READY_PATH, KernelGateConfig
from llm_operator.frontend.health.kernel_gate import KernelGate
from llm_operator.jobs.pack_launcher import install_launcher
from llm_operator.portable import kernels, launch, report, store
from llm_operator.portable.launch import KernelCache, LaunchSpec, Server
from tests.support.replica import free_port, get, wait_until

SERVER = """
import os, pathlib, signal, sys
kernel, state = pathlib.Path(os.environ["HOME"], "triton", "kernel.so"), pathlib.Path(sys.argv[1])
found = kernel.exists() and kernel.read_text()
if found and found == os.environ.get("CRASHES_ON"):
    sys.exit(1)
if not found:
    kernel.parent.mkdir()
    kernel.write_text(os.environ["COMPILES"])
    kernel.with_name("weights").symlink_to(sys.executable)
kernel.with_name("more").write_text(os.environ.get("ALSO_COMPILES", ""))
if "IMPORTS" in os.environ:
    __import__(os.environ["IMPORTS"])
state.with_suffix(".new").write_text(found or "cold")
state.with_suffix(".new").rename(state)
signal.pause()
"""
IMPATIENT_SIDECAR = """
import runpy
from llm_operator.jobs.kernels import sidecar
sidecar.FINISH_SECONDS = 4
runpy.run_module("llm_operator", run_name="__main__")
"""


@contextlib.contextmanager
def frontend(port, config, has_loaded):
    """The gate on one port, with what it needs of the frontend."""

    async def loaded(request):
        return web.Response(status=200 if has_loaded() else 503)

    app, requests, gate = web.Application(), web.Application(), KernelGate(config)
    app.add_routes([web.get(LOADED_PATH, loaded), web.get(READY_PATH, loaded)])
    requests.add_routes([web.post("/completions", loaded)])
    gate.coordinate(app, has_loaded)
    gate.guard(requests)
    app.add_subapp("/v1", requests)
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", port).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
        loop.close()


class Pod:
    def __init__(self, folder, stack, node=0, nodes=1, port=None):
        self.folder, self.stack, self.nodes, self.port = folder, stack, nodes, port or free_port()
        self.folders = kernels.Folders(f"{folder}/shared", f"{folder}/notes", f"{folder}/work/caches")
        self.state, self.entry = folder / "state", folder.parent / "kernels" / f"key-{node}"
        self.group = {"LWS_WORKER_INDEX": str(node), "LWS_LEADER_ADDRESS": "127.0.0.1"}
        Path(self.folders.shared).mkdir(parents=True)
        install_launcher(folder / "launcher.pyz")

    def _run(self, name, command, env):
        env |= self.group | {"PATH": os.defpath, report.PATH_VARIABLE: f"{self.folder}/{name}.json"}
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        self.stack.callback(kill, process)
        return process

    def start_frontend(self, hold_seconds=30.0):
        config = KernelGateConfig(nodes=self.nodes, marker=f"{self.folder}/open", hold_seconds=hold_seconds)
        self.stack.enter_context(frontend(self.port, config, self.state.exists))

    def start_sidecar(self, *program):
        task = tasks.KernelsTask(
            folder=str(self.entry.parent),
            key="key",
            inputs={},
            port=self.port,
            nodes=self.nodes,
            **vars(self.folders),
        )
        command = [*(program or (sys.executable, "-m", "llm_operator")), "job", "kernels"]
        self.sidecar = self._run("sidecar", command, {tasks.VARIABLE: json.dumps(task.to_json())})

    def start_server(self, **env):
        self.state.unlink(missing_ok=True)
        spec = LaunchSpec(
            workdir=f"{self.folder}/work",
            env={"HOME": self.folders.caches, "COMPILES": "code"} | env,
            kernels=KernelCache(self.folders, ["engine", "absent"], LOADED_PATH),
            server=Server([sys.executable, "-c", SERVER, str(self.state)], self.port),
        )
        command = [sys.executable, "-I", "-S", self.folder / "launcher.pyz"]
        self.server = self._run("server", command, {launch.VARIABLE: spec.to_json()})

    def start(self, **env):
        self.start_frontend()
        self.start_sidecar()
        self.start_server(**env)
        return self

    def ready(self):
        """What the server found in its cache."""
        wait_until(lambda: get(self.port, READY_PATH)[0] == 200, self.server)
        return self.state.read_text()

    def request(self):
        return kernels.ask_frontend({}, 1, self.port, "/v1/completions", "POST")

    def says(self, words):
        wait_until(lambda: words in (self.folder / "sidecar.log").read_text(), self.sidecar)

    def stored(self):
        self.says("Stored")
        return store.verify_entry(self.entry)

    def plant(self, text):
        Path(self.folders.caches, "triton/kernel.so").write_text(text)


def kill(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.fixture
def pod(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **options: Pod(tmp_path / f"pod{len([*tmp_path.glob('pod*')])}", stack, **options)


def test_a_later_pod_gets_the_kernels_as_they_were_before_the_first_request(pod):
    first = pod().start()
    assert (first.ready(), first.request()) == ("cold", 200)
    compiled = Path(first.folders.caches, "triton/kernel.so").stat()
    first.plant("changed by a client" * 9)
    manifest = first.stored()

    kill(first.sidecar)
    first.start_sidecar()
    second = pod().start()
    assert second.ready() == "code"
    restored = Path(second.folders.caches, "triton/kernel.so").stat()
    assert (restored.st_mtime_ns, restored.st_mode) == (compiled.st_mtime_ns, compiled.st_mode)
    assert not Path(second.folders.caches, "triton/weights").exists()

    kill(first.server)
    first.start_server()
    assert first.ready() == "code"
    assert store.verify_entry(first.entry) == manifest


def test_requests_wait_for_the_sidecar_but_not_for_ever_and_then_nothing_is_stored(pod):
    slow = pod()
    slow.start_frontend(hold_seconds=1.0)
    slow.folders.looked_up.touch()
    slow.start_server()
    wait_until(slow.state.exists, slow.server)
    assert (get(slow.port, READY_PATH)[0], slow.request()) == (503, 503)
    assert (slow.ready(), slow.request()) == ("cold", 200)
    assert kernels.ask_frontend({}, 1, slow.port, f"{kernels.GATE_PATH}/0", "POST") == 410
    slow.start_sidecar()
    slow.says("takes requests already")
    assert not slow.entry.exists()


def test_a_restarted_frontend_holds_nothing_back(tmp_path):
    config = KernelGateConfig(nodes=1, marker=str(tmp_path / "open"))
    for expected in (200, 410):
        with frontend(port := free_port(), config, lambda: True):
            assert kernels.ask_frontend({}, 1, port, f"{kernels.GATE_PATH}/0", "POST") == expected


def test_pods_that_start_together_all_serve_and_one_is_stored(pod):
    pods = [pod().start(COMPILES=text) for text in ("aaaa", "bbbb")]
    assert all(each.ready() for each in pods)
    wait_until(lambda: store.read_manifest(pods[0].entry))
    assert pod().start().ready() in ("aaaa", "bbbb")


@pytest.mark.parametrize("name", ["*/kernels.zip", "complete/manifest.json"])
def test_damaged_kernels_are_compiled_and_stored_again(pod, name):
    first = pod().start()
    before = first.stored()
    [path] = first.entry.glob(name)
    path.write_bytes(bytes(path.stat().st_size))
    second = pod().start()
    assert second.ready() == "cold"
    assert second.stored().folder != before.folder


def test_kernels_with_which_a_server_fails_are_replaced(pod):
    pod().start().stored()
    second = pod().start(CRASHES_ON="code")
    assert second.server.wait(60) == 1
    second.says("so they are removed")
    second.start_server(CRASHES_ON="code", COMPILES="good")
    assert second.ready() == "cold"
    second.stored()
    assert pod().start().ready() == "good"


def test_kernels_that_lacked_much_of_what_a_server_needed_are_replaced(pod):
    before = pod().start().stored()
    assert pod().start(ALSO_COMPILES="for another driver").stored().size > before.size


def test_a_store_that_cannot_be_written_stops_no_pod(pod, tmp_path):
    (tmp_path / "kernels").write_text("in the way")
    only = pod().start()
    assert only.ready() == "cold"
    only.says("The kernels are not stored")


@pytest.mark.parametrize("recovers", [True, False])
def test_a_pod_that_ends_finishes_its_write_unless_the_store_hangs(pod, recovers):
    only = pod()
    only.start_frontend()
    only.start_sidecar(sys.executable, "-c", IMPATIENT_SIDECAR)
    wait_until(only.folders.looked_up.exists, only.sidecar)
    # A read of this manifest blocks.
    (manifest := only.entry / store.MANIFEST).parent.mkdir(parents=True)
    os.mkfifo(manifest)
    only.start_server()
    only.ready()
    only.sidecar.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        only.sidecar.wait(0.5)
    if recovers:
        manifest.write_bytes(store.Manifest("other", {}, [], {}).encode())
    assert only.sidecar.wait(30) == 0
    assert ("Stored" in (only.folder / "sidecar.log").read_text()) == recovers


def test_a_group_takes_requests_only_once_every_node_has_packed_its_own(pod):
    leader = pod(nodes=2).start()
    leader.stored()
    time.sleep(0.3)
    assert leader.request() == 503
    worker = pod(node=1, nodes=2, port=leader.port)
    Path(worker.folders.caches).mkdir(parents=True)
    Path(worker.folders.caches, "rank8").write_text("its own code")
    worker.start_sidecar()
    assert worker.stored().inputs["unpackedBytes"] == 12
    assert leader.request() == 200


@pytest.mark.parametrize("compiled", [False, True])
def test_bytecode_is_kept_only_if_the_image_lacks_it(pod, tmp_path, compiled):
    (package := tmp_path / "site/engine").mkdir(parents=True)
    (package / "__init__.py").write_text("")
    if compiled:
        subprocess.run([sys.executable, "-m", "compileall", "-q", package], check=True)
    only = pod().start(PYTHONPATH=str(package.parent), PYTHONDONTWRITEBYTECODE="1", IMPORTS="engine")
    kernels.unpack(only.entry / only.stored().folder / "kernels.zip", tmp_path / "unpacked")
    assert any((tmp_path / "unpacked").rglob("engine/__init__.*.pyc")) != compiled
