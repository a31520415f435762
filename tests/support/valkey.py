"""A real Valkey from conda-forge, on loopback."""

import socket
import subprocess

from llm_operator.local.downloads import environments
from tests.support import replica


class Valkey:
    def __init__(self, *options):
        self._options = options
        self.port = replica.free_ports().openai
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        program = environments.valkey() / "bin/valkey-server"
        command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self._options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        replica.wait_until(self._listens, self.process)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
