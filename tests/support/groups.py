"""The launchers of a LeaderWorkerSet's group as processes, each with a loopback address of its own."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

from llm_operator.jobs.pack_launcher import install_launcher
from llm_operator.portable import launch, report

IPV4 = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
IPV6 = ["::1", "::1"]
# The packed launcher, with the cluster's DNS and with other time limits.
_MAIN = """
import json, socket, sys
packed, (hosts, seconds) = sys.argv[1], json.loads(sys.argv[2])
sys.path.insert(0, packed)
lookup = socket.getaddrinfo
socket.getaddrinfo = lambda name, *rest: lookup(hosts.get(name, name), *rest, flags=socket.AI_NUMERICHOST)
from llm_operator.launcher import group_link, main, server_group
if seconds:
    group_link.SILENCE_SECONDS = server_group.EXIT_SECONDS = seconds
    group_link.HEARTBEAT_SECONDS = 0.1
    # What is sent stays in the sender's kernel for 200 ms, as it can behind a delayed ACK or a lost packet.
    link = group_link.Link
    def corked(connection, name):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        return link(connection, name)
    group_link.Link = corked
main.main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Pod:
    def __init__(self, folder, spec, addresses, index, env, seconds):
        folder.mkdir()
        install_launcher(folder / "launcher.pyz")
        self.work, self._log, self._report = folder / "work", folder / "log", folder / "report"
        names = ["chat-0.chat.team", *(f"chat-0-{number}.chat.team" for number in range(1, len(addresses)))]
        own = {
            "PATH": os.defpath,
            "LWS_LEADER_ADDRESS": names[0],
            "LWS_WORKER_INDEX": str(index),
            "LWS_GROUP_SIZE": str(len(addresses)),
            launch.VARIABLE: replace(spec, workdir=str(self.work)).to_json(),
            report.PATH_VARIABLE: str(self._report),
        }
        settings = json.dumps([dict(zip(names, addresses, strict=True)), seconds])
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _MAIN, folder / "launcher.pyz", settings],
                env=own | env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, text, seconds=60):
        deadline = time.monotonic() + seconds
        while text not in self.log:
            assert time.monotonic() < deadline, self.log
            assert self.process.poll() is None, self.log
            time.sleep(0.05)

    def report(self):
        self.process.wait(60)
        assert self._report.exists(), self.log
        return json.loads(self._report.read_text())

    def signal_all(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


@contextlib.contextmanager
def pods_in(folder):
    """Yields a function that starts one pod."""
    started = []

    def start(spec, addresses, index, env=None, seconds=None):
        started.append(Pod(folder / f"pod{len(started)}", spec, addresses, index, env or {}, seconds))
        return started[-1]

    try:
        yield start
    finally:
        for pod in started:
            pod.signal_all(signal.SIGKILL)
            pod.process.wait()
