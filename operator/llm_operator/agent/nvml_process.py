"""Reads NVML in a short-lived process.

A call to a failing GPU can hang or crash, a driver may be installed after the agent starts, and a process
that keeps the driver open blocks its upgrade and any change of MIG layout.
"""

import json
import subprocess
import sys
from collections.abc import Sequence

from llm_operator.portable import nvml
from llm_operator.portable.nvlink import Topology

# Without persistence mode, the driver takes seconds to wake each GPU.
TIMEOUT_SECONDS = 60
# Precedes the answer, because the library may print warnings of its own.
RESULT_PREFIX = "reading: "


class NvmlProcess:
    def __init__(
        self, command: Sequence[str] = (sys.executable, "-m", __name__), timeout: float = TIMEOUT_SECONDS
    ) -> None:
        self._command, self._timeout = command, timeout
        self._process: subprocess.Popen[bytes] | None = None

    def read(self) -> nvml.Reading:
        hung = nvml.NvmlUnavailable(f"NVML gave no answer in {self._timeout} s")
        # A process that is stuck in the driver outlives SIGKILL. Never wait for one, or add another.
        if self._process and self._process.poll() is None:
            raise hung
        self._process = process = subprocess.Popen(self._command, stdout=subprocess.PIPE)
        try:
            output, _ = process.communicate(timeout=self._timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            raise hung from None
        if process.returncode:
            raise nvml.NvmlUnavailable(f"The process that reads NVML ended with code {process.returncode}")
        answer = json.loads(output.partition(RESULT_PREFIX.encode())[2].splitlines()[0])
        if "error" in answer:
            raise nvml.NvmlUnavailable(answer["error"])
        return nvml.Reading(
            Topology(answer["gpus"], frozenset(map(tuple, answer["links"]))), answer["faults"]
        )


def _answer() -> dict[str, object]:
    try:
        reading = nvml.read()
    except nvml.NvmlUnavailable as error:
        return {"error": str(error)}
    return {"gpus": reading.topology.gpus, "links": list(reading.topology.links), "faults": reading.faults}


if __name__ == "__main__":
    print(RESULT_PREFIX + json.dumps(_answer()), flush=True)
