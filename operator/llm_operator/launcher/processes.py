"""Runs one program, relays its output, and explains its failure."""

import collections
import signal
import subprocess
import sys
import threading
import time

from llm_operator.launcher.causes import Causes
from llm_operator.portable.launch import Signature
from llm_operator.portable.report import Failure

LOG_LINES = 20
LOG_LINE_LENGTH = 240
MAX_READ_BYTES = 1 << 16
# Libraries list their leaks at exit, at such length that nothing else would be left.
NOISE = ("nanobind: ", "See https://nanobind.", " - leaked ", " - ... skipped remainder")
CAUSE = "Cause: "
KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


class Program:
    def __init__(self, name: str, command: list[str], signatures: list[Signature]) -> None:
        self._name = name
        self._signatures = signatures
        self._matched: set[Signature] = set()
        self._log: collections.deque[str] = collections.deque(maxlen=LOG_LINES)
        self._causes = Causes()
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
            self._causes.read(line.rpartition("\r")[2], time.monotonic())
            if line and not line.startswith(NOISE):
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
                error = self._causes.root(time.monotonic())
                log = list(error.lines) if error and known.fragment in error.summary else self.log
                return Failure(known.reason, message, retry=known.retry, log=log)
        return None

    def logged_failure(self, ending: str = "failed") -> Failure | None:
        """A server's error that no signature knows. Its log ends with that error, not with what followed."""
        if not (error := self._causes.root(time.monotonic())):
            return None
        message = f"{self._name} {ending}. {CAUSE}{error.summary}"
        return Failure("ProgramFailed", message, retry=True, log=list(error.lines))

    def server_failure(self) -> Failure:
        failure = self.failure()
        if failure.reason != "ProgramFailed":
            return failure
        return self.logged_failure(f"exited with code {self.process.returncode}") or failure

    def failure(self) -> Failure:
        code, log = self.process.returncode, self.log
        if known := self.known_failure():
            return known
        if code in KILLED:
            return Failure("HostOutOfMemory", f"{self._name} was killed.", log=log)
        return Failure("ProgramFailed", f"{self._name} exited with code {code}.", retry=True, log=log)
