"""Finds the error that ended a Python server, among those that it survived and those that followed."""

import collections
import re
from dataclasses import dataclass, field

# An error that came longer than this before the end was survived.
RECENT_SECONDS = 120.0
MOST_ERRORS = 200
MOST_LINES = 20
LINE_LENGTH = 400
# Of an exception's text, after its first line.
MORE_LINES = 3

_TRACEBACK = "Traceback (most recent call last):"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(: |:?$)")
_HARMLESS = re.compile(r"\b(WARNING|INFO|DEBUG)\b|\[[WID]\]")
_CRASH = re.compile(
    r"what\(\): .*|Fatal Python error: .*|Segfault encountered|Worker proc .* died unexpectedly.*"
)
_STARTED = "Application startup complete"
_COLOR = re.compile(r"\x1b\[[0-9;]*m")
# What the other processes raise once one has failed.
FOLLOW_ON = re.compile(
    r"EngineDeadError|initialization failed|Connection (reset|closed) by|BrokenPipeError"
    r"|KeyboardInterrupt|SystemExit|CancelledError|RuntimeError: cancelled"
)


@dataclass(eq=False)
class Error:
    """One traceback with those chained to it, or the line of a crash."""

    time: float
    # What the logger puts before each of its lines.
    prefix: str
    lines: collections.deque[str] = field(default_factory=lambda: collections.deque(maxlen=MOST_LINES))
    exceptions: list[str] = field(default_factory=list)
    in_frames: bool = True
    more_lines: int = 0

    @property
    def summary(self) -> str:
        first, *later = self.exceptions
        return f"{first[: LINE_LENGTH * 3 // 4]} Then: {later[-1]}" if later else first

    def read(self, text: str) -> bool:
        """False once the line is no part of it."""
        if text.startswith(_CHAINED):
            self.in_frames = True
        elif self.in_frames:
            if _EXCEPTION.match(text):
                self.exceptions = [*self.exceptions[:1], text]
                self.in_frames, self.more_lines = False, MORE_LINES
            elif not text.startswith((" ", _TRACEBACK)):
                # Another process wrote it.
                return True
        elif text == _TRACEBACK or not self._continues(text):
            return False
        elif self.more_lines:
            self.exceptions[-1] += f" {text.strip()}"
            self.more_lines -= 1
        else:
            return True
        self.lines.append(text)
        return True

    def _continues(self, text: str) -> bool:
        # Only a logger's prefix shows where a text of several lines ends.
        return "ERROR" in self.prefix or text.startswith(" ") or "validation error" in self.exceptions[-1]


class Causes:
    def __init__(self) -> None:
        self._errors: collections.deque[Error] = collections.deque(maxlen=MOST_ERRORS)
        # Processes write their tracebacks at the same time.
        self._open: collections.deque[Error] = collections.deque(maxlen=32)

    def read(self, line: str, now: float) -> None:
        line = _COLOR.sub("", line)
        if _STARTED in line:
            self._errors.clear()
            self._open.clear()
            return
        prefix, traceback, _ = line.partition(_TRACEBACK)
        owners = [each for each in self._open if line.startswith(each.prefix.rstrip())]
        owner = max(owners, key=lambda each: len(each.prefix), default=None)
        if owner and (not traceback or prefix == owner.prefix):
            text = line[len(owner.prefix) :][:LINE_LENGTH]
            if text and not owner.read(text):
                self._open.remove(owner)
            elif traceback:
                return
        if traceback and not _HARMLESS.search(prefix):
            self._errors.append(Error(now, prefix))
            self._open.append(self._errors[-1])
        elif (crash := _CRASH.search(line)) and not _HARMLESS.search(line[: crash.start()]):
            text = crash[0][:LINE_LENGTH]
            self._errors.append(Error(now, "", collections.deque([text]), [text]))

    def root(self, now: float) -> Error | None:
        recent = [each for each in list(self._errors) if each.exceptions and now - each.time < RECENT_SECONDS]
        # vLLM's API server also logs the errors of single requests, so the engine's come first.
        return min(
            recent,
            key=lambda each: (bool(FOLLOW_ON.search(each.exceptions[0])), "(APIServer" in each.prefix),
            default=None,
        )
