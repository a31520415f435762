import os
import signal
import subprocess
import sys

import pytest

from tests.support.replica import children

AS_PROCESS_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
SLOW_IMPORT = """
import importlib, time
from llm_operator.cli import main
def slow_import(name):
    print("importing", flush=True)
    while True:  # Python handles a signal that arrives just before a sleep only after it
        time.sleep(0.05)
importlib.import_module = slow_import
main(["frontend"])
"""


def test_a_container_that_is_stopped_during_its_imports_ends():
    if subprocess.run([*AS_PROCESS_1, "true"]).returncode:
        pytest.skip("this user may not make a PID namespace")
    with subprocess.Popen(
        [*AS_PROCESS_1, sys.executable, "-c", SLOW_IMPORT], stdout=subprocess.PIPE
    ) as outer:
        try:
            assert outer.stdout.readline() == b"importing\n"
            os.kill(*children(outer.pid), signal.SIGTERM)
            assert outer.wait(30) == 128 + signal.SIGTERM
        finally:
            outer.kill()
