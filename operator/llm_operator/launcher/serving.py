"""Keeps the server running until the frontend has drained."""

import contextlib
import http.client
import signal
import threading
import time
from typing import Literal

from llm_operator.launcher.processes import Program
from llm_operator.portable import launch
from llm_operator.portable.report import Failure

SERVER = "The server"
DRAIN_POLL_SECONDS = 0.2


def supervise(program: Program, drain_port: int) -> None:
    """Returns once the server has stopped after a SIGTERM. Any other end is a failure."""
    stopping, hung = threading.Event(), threading.Event()

    def stop_once_drained() -> None:
        stopping.wait()
        while (frontend := _frontend_state(drain_port)) == "draining":
            time.sleep(DRAIN_POLL_SECONDS)
        if frontend == "hung":
            hung.set()
            program.process.kill()
        else:
            program.process.terminate()

    threading.Thread(target=stop_once_drained, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    program.wait()
    if hung.is_set():
        message = "The engine failed, or made no step, for spec.serving.stallSeconds, so it was killed."
        raise Failure("EngineHung", message, retry=True, log=program.log)
    if not stopping.is_set():
        raise program.server_failure()


def _frontend_state(port: int) -> Literal["draining", "hung", "gone"]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.connect()
        except OSError:
            return "gone"
        with contextlib.suppress(OSError, http.client.HTTPException):
            connection.request("GET", launch.ENGINE_PATH)
            if connection.getresponse().status == http.HTTPStatus.SERVICE_UNAVAILABLE:
                return "hung"
    return "draining"
