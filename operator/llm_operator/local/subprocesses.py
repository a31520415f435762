"""Runs other programs, and reports their failures."""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

Progress = Callable[[str], None]


class LocalError(Exception):
    """A failure whose message is meant for the user."""


def quiet(_message: str) -> None:
    """A Progress that prints nothing."""


def last_lines(text: str, count: int = 12) -> str:
    return "\n".join(text.strip().splitlines()[-count:])


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
) -> str:
    """Returns the command's output, or raises with the last lines of its error output."""
    done = subprocess.run(command, env=env, cwd=cwd, input=stdin, capture_output=True, errors="replace")
    if done.returncode:
        raise LocalError(f"{Path(command[0]).name} failed: {last_lines(done.stderr or done.stdout)}")
    return done.stdout


def wait_for(what: str, done: Callable[[], object], timeout: float = 120) -> None:
    """Polls until `done` returns something true. A failure counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if done():
                return
            cause = ""
        except (LocalError, OSError) as error:
            cause = f" ({error})"
        if time.monotonic() > deadline:
            raise LocalError(f"waited {timeout:g} s for {what}{cause}")
        time.sleep(0.1)
