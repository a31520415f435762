"""Creates, enters, connects to and stops the cluster's Linux namespaces, from the host."""

import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from llm_operator.local.downloads.binaries import BIN_FOLDERS
from llm_operator.local.host_checks import SYSTEM_PATH
from llm_operator.local.paths import FIRST_ID, NAMESPACES, PROGRAMS, STATE, Folder
from llm_operator.local.sandbox import tunnels
from llm_operator.local.subprocesses import LocalError, last_lines, run, wait_for

ENVIRONMENT = {
    "HOME": "/run",
    "PATH": ":".join([*(f"{PROGRAMS}/{bin_}" for bin_ in BIN_FOLDERS), SYSTEM_PATH]),
}


class Sandbox:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._host_process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        try:
            with self.folder.lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except BlockingIOError:
            return True
        return False

    def take_lock(self) -> TextIO:
        """Takes the directory's lock, to be handed to `start`."""
        lock = self.folder.lock.open("a")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise LocalError(f"a cluster already runs from {self.folder.root}") from None
        lock.truncate(0)
        return lock

    def start(self, lock: TextIO, mounts: Mapping[Path, Path]) -> None:
        """Makes empty namespaces with these host folders under /run. They end with this process."""
        self.folder.mounts.write_text(json.dumps({str(at): str(source) for at, source in mounts.items()}))
        log_file = self.folder.logs / "host_process.log"
        with log_file.open("a") as log:
            process = self._host_process = subprocess.Popen(
                [sys.executable, "-m", "llm_operator.local.sandbox.host_process", str(lock.fileno())],
                cwd=self.folder.root,
                env=os.environ | {"PATH": SYSTEM_PATH},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        print(process.pid, file=lock, flush=True)
        init, forwards = self.folder.init_pid, self.folder.root / tunnels.FORWARDS
        wait_for(
            "the namespaces", lambda: process.poll() is not None or (forwards.exists() and init.read_text())
        )
        if process.returncode is not None:
            raise LocalError(f"the namespaces could not be made: {last_lines(log_file.read_text(), 3)}")

    def outlive_caller(self) -> None:
        if self._host_process and self._host_process.stdin and not self._host_process.stdin.closed:
            with self._host_process.stdin as pipe:
                pipe.write(b"\n")

    def stop(self) -> None:
        """Returns when no process of the cluster is left."""
        if self.running and (pid := self.folder.lock.read_text().strip()):
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGTERM)
        if self._host_process:
            self._host_process.communicate()
            self._host_process = None
        wait_for("the cluster to end", lambda: not self.running)

    def run(self, *command: str | Path) -> str:
        """Runs a command as the cluster's root."""
        return run([*self._enter(), *command], env=ENVIRONMENT)

    def spawn(self, name: str, command: Sequence[str]) -> None:
        """Starts a program that runs until the cluster ends."""
        with (self.folder.logs / f"{name}.log").open("a") as log:
            subprocess.run(
                [*self._enter(), "setsid", "--fork", *command],
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                umask=0o022,
            )

    def write(self, inside: Path, files: Mapping[str, str | bytes]) -> None:
        """Writes files below a folder of the state, as the cluster's root."""
        for name, content in files.items():
            path = self.folder.on_host(inside / name)
            self.make_folder((inside / name).parent)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            os.chown(path, FIRST_ID, FIRST_ID)

    def make_folder(self, inside: Path) -> None:
        path = self.folder.on_host(inside)
        if not path.exists():
            if inside != STATE:
                self.make_folder(inside.parent)
            path.mkdir()
            path.chmod(0o755)
            os.chown(path, FIRST_ID, FIRST_ID)

    def forward(self, host: str, port: int) -> int:
        if not re.fullmatch(r"[a-z0-9.-]{1,253}", host) or not 0 < port < 65536:
            raise LocalError(f"cannot forward to {host!r}, port {port}: give a name or an IPv4 address")
        return int(self._request(tunnels.FORWARDS, f"{host}:{port}\n"))

    def reaches(self, host: str, port: int) -> bool:
        """A forwarded port accepts every connection, so it cannot tell."""
        return b" 200 " in self._request(tunnels.INWARD, f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n")

    def _request(self, socket_name: str, request: str) -> bytes:
        self.require_running()
        root = os.open(self.folder.root, os.O_PATH)
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(f"/proc/self/fd/{root}/{socket_name}")  # short, however deep the folder is
                connection.sendall(request.encode())
                return connection.recv(64)
        finally:
            os.close(root)

    def _enter(self) -> list[str]:
        self.require_running()
        return ["nsenter", f"--target={int(self.folder.init_pid.read_text())}", *NAMESPACES]

    def require_running(self) -> None:
        if not self.running:
            raise LocalError(
                f"no cluster runs from {self.folder.root}; start one with `llm-operator local up`"
            )
