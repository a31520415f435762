"""Renders chat templates in a child process, with limits on time, memory and output."""

import atexit
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from llm_operator.api.quantities import MIB

CPU_SECONDS, MAX_CPU_SECONDS = 5.0, 60.0
SHORT_CHAT = 200
# Some templates look at every pair of messages. This is ten times what Gemma 4's takes.
SECONDS_PER_PAIR = 40e-6
# Each is a base, and a multiple of the size of the template and the chat.
MEMORY_BYTES, MEMORY_FACTOR = 64 * MIB, 16
OUTPUT_CHARACTERS, OUTPUT_FACTOR = MIB, 8
PROGRAM = Path(__file__).with_name("template_process.py")


class TemplateCompileError(Exception):
    """The template does not compile."""


class TemplateRenderError(Exception):
    """The template raised an error."""


class TemplateLimitError(Exception):
    """The template was stopped at a limit."""


class Renderer:
    """Starts its process when needed, and again after a template has used up its time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.close)
        # Or else the frontend's workers would share its pipes.
        os.register_at_fork(before=self.close)

    def render(self, source: str, variables: dict[str, Any], seconds: float) -> str:
        work = json.dumps({"source": source, "variables": variables})
        memory = MEMORY_BYTES + MEMORY_FACTOR * len(work)
        output = OUTPUT_CHARACTERS + OUTPUT_FACTOR * len(work)
        limits = json.dumps({"seconds": seconds, "bytes": memory, "characters": output})
        with self._lock:
            outcome, text = json.loads(self._exchange(f"{limits[:-1]}, {work[1:]}\n".encode(), seconds))
        if outcome == "bytes":
            raise TemplateLimitError(f"took more than {memory // MIB} MiB of memory")
        if outcome == "characters":
            raise TemplateLimitError(f"wrote more than {output} characters")
        if outcome != "text":
            raise (TemplateCompileError if outcome == "broken" else TemplateRenderError)(text)
        return str(text)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def _exchange(self, request: bytes, seconds: float) -> bytes:
        if self._process is None or self._process.poll() is not None:
            self.close()
            # In a session of its own, as Ctrl-C is to drain the frontend.
            self._process = subprocess.Popen(
                [sys.executable, "-P", PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        process = self._process
        assert process.stdin
        assert process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(request)
            process.stdin.flush()
        if (answer := process.stdout.readline()).endswith(b"\n"):
            return answer
        code = process.wait()
        self.close()
        if code == -signal.SIGPROF:
            raise TemplateLimitError(f"ran for more than {seconds:g} CPU-seconds")
        raise TemplateLimitError(f"ended its process with the code {code}")


# A long chat may be slow, and must not hold up the others.
_FOR_SHORT_CHATS, _FOR_LONG_CHATS = Renderer(), Renderer()


def render(source: str, variables: dict[str, Any]) -> str:
    count = len(variables["messages"])
    if count <= SHORT_CHAT:
        return _FOR_SHORT_CHATS.render(source, variables, CPU_SECONDS)
    seconds = min(CPU_SECONDS + int(SECONDS_PER_PAIR * count**2), MAX_CPU_SECONDS)
    return _FOR_LONG_CHATS.render(source, variables, seconds)
