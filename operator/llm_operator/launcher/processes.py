"""Runs one program, relays its output, and explains its failure."""

import collections
import signal
import subprocess
import sys
import threading

from llm_operator.portable.launch import Signature
from llm_operator.portable.report import Failure

LOG_LINES = 20
LOG_LINE_LENGTH = 240
MAX_READ_BYTES = 1 << 16
KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


class Program:
    def __init__(self, name: str, command: list[str], signatures: list[Signature]) -> None:
        self._name = name
        self._signatures = signatures
        self._matched: set[Signature] = set()
        self._log: collections.deque[str] = collections.deque(maxlen=LOG_LINES)
        print(f"launcher: {name}: {command}", flush=True)
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            message = f"The runtime image cannot run {command[0]}: {error.strerror}. Check spec.image."
            raise Failure("ProgramMissing", message) from error
        self._reader = threading.Thread(target=self._relay_output, daemon=True)
        self._reader.start()

    def _relay_output(self) -> None:
        assert self.process.stdout
        while data := self.process.stdout.readline(MAX_READ_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
            line = data.decode(errors="replace").rstrip()
            self._matched.update(known for known in self._signatures if known.fragment in line)
            if line:
                # A progress bar redraws itself after a carriage return.
                self._log.append(line.rpartition("\r")[2][:LOG_LINE_LENGTH])

    @property
    def log(self) -> list[str]:
        return list(self._log)

    def wait(self) -> int:
        code = self.process.wait()
        self._reader.join(timeout=2)  # an orphaned grandchild may hold the pipe open
        return code

    def known_failure(self) -> Failure | None:
        """What its log shows so far."""
        for known in self._signatures:
            if known in self._matched:
                message = f"{self._name} failed. {known.advice}"
                return Failure(known.reason, message, retry=known.retry, log=self.log)
        return None

    def failure(self) -> Failure:
        code, log = self.process.returncode, self.log
        if known := self.known_failure():
            return known
        if code in KILLED:
            return Failure("HostOutOfMemory", f"{self._name} was killed.", log=log)
        return Failure("ProgramFailed", f"{self._name} exited with code {code}.", retry=True, log=log)
