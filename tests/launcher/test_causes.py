"""Which error a server's report names, from output in the form that vLLM writes."""

import json

import pytest

from llm_operator.launcher import causes
from llm_operator.launcher.processes import Program
from llm_operator.portable import report
from llm_operator.runtimes.vllm.failures import SIGNATURES

ENGINE = "(EngineCore pid=41) ERROR 03-04 10:00:07 [core.py:1512] "
API = "(APIServer pid=7) ERROR 03-04 10:00:07 [async_llm.py:906] "
UNLOGGED = "(APIServer pid=7) "
CAUSE = "RuntimeError: expected scalar type Long but found Int"
LEAKS = [
    "nanobind: leaked 60 types!",
    *(f' - leaked type "bindings.Type{number}"' for number in range(60)),
    "nanobind: this is likely caused by a reference counting issue in the binding code.",
    "See https://nanobind.readthedocs.io/en/latest/refleaks.html",
]


def traceback(prefix, *exception):
    frame = ['  File "/usr/lib/python3/site-packages/vllm/v1/engine/core.py", line 9, in step', "    run()"]
    return [prefix + line for line in ("Traceback (most recent call last):", *frame * 30, *exception)]


def chained(prefix, first, second):
    link = ["", "During handling of the above exception, another exception occurred:", ""]
    return [*traceback(prefix, first), *(prefix + line for line in link), *traceback(prefix, second)]


AFTERMATH = [
    *traceback(API, "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue."),
    "(APIServer pid=7) INFO:     Shutting down",
    *traceback(UNLOGGED, "RuntimeError: Engine core initialization failed. See root cause above."),
    *LEAKS,
]


def report_of(folder, lines, code=0):
    (folder / "log").write_text("\n".join(lines))
    program = Program("The server", ["sh", "-c", f'cat "$0"; exit {code}', str(folder / "log")], SIGNATURES)
    program.wait()
    data = program.server_failure().report.encode()
    assert len(data) <= report.MAX_FAILURE_BYTES
    return json.loads(data)


@pytest.mark.parametrize("code", [0, 1])
def test_the_report_names_the_first_error_and_its_log_ends_there(tmp_path, code):
    told = report_of(tmp_path, [*traceback(ENGINE, CAUSE), *AFTERMATH], code)
    assert (told["reason"], told["retry"]) == ("ProgramFailed", True)
    assert told["message"] == f"The server exited with code {code}. Cause: {CAUSE}"
    assert told["log"][-2:] == ["    run()", CAUSE]


def test_a_known_failure_keeps_its_advice_and_shows_its_error(tmp_path):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    told = report_of(tmp_path, [*traceback(ENGINE, error), *AFTERMATH])
    assert (told["reason"], told["log"][-1]) == ("GpuOutOfMemory", error)


def test_without_an_error_the_log_ends_before_the_leaks(tmp_path):
    told = report_of(tmp_path, ["Goodbye", *LEAKS])
    assert (told["message"], told["log"]) == ("The server exited with code 0.", ["Goodbye"])


def test_a_long_error_fits_the_report(tmp_path):
    told = report_of(tmp_path, traceback(ENGINE, "ValueError: " + "語" * 9000, *["語" * 9000] * 9))
    assert "Cause: ValueError: 語" in told["message"]


def summary(lines):
    found = causes.Causes()
    for line in lines:
        found.read(line, 0)
    return found.root(0).summary


@pytest.mark.parametrize(
    "before",
    [
        traceback("(EngineCore pid=41) WARNING 03-04 10:00:01 [utils.py:5] ", "ImportError: optional"),
        [*traceback("(EngineCore pid=41) ", "OSError: survived"), "INFO: Application startup complete."],
        traceback(API.replace(":07", ":02"), "ValueError: one bad request"),
        traceback("(Worker_TP1 pid=43) ", "RuntimeError: Connection closed by peer"),
        ["[TRT-LLM] [W] Ignored 'what(): a client wrote this'"],
    ],
    ids=["warning", "survived", "request", "other rank", "quoted crash"],
)
def test_an_earlier_error_that_is_not_the_cause_is_passed_over(before):
    assert summary([*before, *traceback(ENGINE, CAUSE), *AFTERMATH]) == CAUSE


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (traceback("", "AssertionError"), "AssertionError"),
        (traceback(f"\x1b[0;36m{ENGINE}\x1b[0m", CAUSE), CAUSE),
        (chained(UNLOGGED, "KeyError: 'x'", "OSError: no x"), "KeyError: 'x' Then: OSError: no x"),
        (
            traceback(UNLOGGED, "ValidationError: 1 validation error for Config", "  Value error, too wide"),
            "ValidationError: 1 validation error for Config Value error, too wide",
        ),
        (["terminate called", "  what():  NCCL timed out", *AFTERMATH], "what():  NCCL timed out"),
    ],
    ids=["bare", "colored", "chained", "several lines", "native"],
)
def test_forms_of_error(lines, expected):
    assert summary([*lines, *LEAKS[:1]]) == expected


def test_the_tracebacks_of_two_processes_are_kept_apart():
    ranks = traceback("(Worker_TP0 pid=42) ", CAUSE), traceback("(Worker_TP1 pid=43) ", "KeyError: 1")
    assert summary(line for pair in zip(*ranks, strict=True) for line in pair) == CAUSE


def test_an_old_error_is_not_blamed():
    found = causes.Causes()
    for line in traceback(ENGINE, CAUSE):
        found.read(line, 0)
    assert found.root(1).summary == CAUSE
    assert found.root(causes.RECENT_SECONDS + 1) is None
