"""A group whose pods all run the server. The leader decides when it ends, and every pod reports the same cause."""

import contextlib
import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Iterator

from llm_operator.launcher.causes import FOLLOW_ON
from llm_operator.launcher.group_link import Link, await_leader, call_workers, send_last
from llm_operator.launcher.multi_node import Group
from llm_operator.launcher.processes import CAUSE, Program
from llm_operator.launcher.serving import SERVER, supervise
from llm_operator.portable import launch
from llm_operator.portable.launch import LaunchSpec, Server
from llm_operator.portable.report import Failure, Report

# For a worker's server to exit after a SIGTERM, and for its launcher to answer.
EXIT_SECONDS = 10.0
# For a worker's own error to reach its log, once the leader has failed.
LOG_SECONDS = 2.0
UNKNOWN_CAUSE = "ProgramFailed"


def lead(group: Group, spec: LaunchSpec, server: Server) -> None:
    links = call_workers(group, server.drain_port)
    address = links[0].own_address
    program = _start(SERVER, server.command, spec, {launch.node(0): address, launch.OWN_ADDRESS: address})
    reports: queue.SimpleQueue[Report] = queue.SimpleQueue()

    def watch(link: Link) -> None:
        reports.put(link.receive())
        # It would wait for the missing ranks.
        program.process.kill()

    for link in links:
        threading.Thread(target=watch, args=(link,), daemon=True).start()
    try:
        supervise(program, server.drain_port)
        outcome = Report(ok=True)
    except Failure as failure:
        outcome = _root_cause(program, failure.report, reports, links)
    send_last(links, outcome)
    _end_with(outcome)


def work(group: Group, spec: LaunchSpec, server: Server) -> None:
    link = await_leader(group, server.drain_port)
    # The leader needs these ranks until it has drained.
    signal.signal(signal.SIGTERM, lambda *_: None)
    values = {
        launch.node(0): link.peer_address,
        launch.OWN_ADDRESS: link.own_address,
        launch.OWN_INDEX: str(group.index),
    }

    def report_exit() -> None:
        program.wait()
        # Whatever the code: vLLM exits with 0 after a rank has died.
        link.send(program.server_failure().report)

    program = _start(
        f"The server of worker {group.index}", server.command + server.worker_flags, spec, values
    )
    threading.Thread(target=report_exit, daemon=True).start()
    outcome = link.receive()
    if outcome.reason == UNKNOWN_CAUSE:
        time.sleep(LOG_SECONDS)
        known = program.known_failure() or program.logged_failure()
        link.send(known.report if known else outcome)
        outcome = link.receive()
    link.hang_up()
    program.process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        program.process.wait(EXIT_SECONDS if outcome.ok else 0)
    program.process.kill()
    _end_with(outcome)


def _start(name: str, command: list[str], spec: LaunchSpec, values: dict[str, str]) -> Program:
    os.environ.update({variable: values[value] for variable, value in spec.env.items() if value in values})
    return Program(name, [values.get(argument, argument) for argument in command], spec.signatures)


def _root_cause(
    program: Program, own: Report, reports: queue.SimpleQueue[Report], links: list[Link]
) -> Report:
    """When one rank dies the others fail too, with connection errors. So the first clear cause wins."""
    if known := program.known_failure():
        return known.report
    first = own if reports.empty() else reports.get()
    if first.reason != UNKNOWN_CAUSE:
        return first
    # This asks the workers. A rank can fail a step, and so the leader, while its own server stays up.
    for link in links:
        link.send(first)
    later = _arriving(reports, len(links) - (first is not own))
    best = first
    for each in later:
        if each.reason != UNKNOWN_CAUSE:
            return each
        if _names_a_cause(each) and not _names_a_cause(best):
            best = each
    return best


def _names_a_cause(report: Report) -> bool:
    return CAUSE in report.message and not FOLLOW_ON.search(report.message)


def _arriving(reports: queue.SimpleQueue[Report], most: int) -> Iterator[Report]:
    with contextlib.suppress(queue.Empty):
        for _ in range(most):
            yield reports.get(timeout=EXIT_SECONDS)


def _end_with(outcome: Report) -> None:
    if outcome.reason:
        raise Failure(outcome.reason, outcome.message, retry=outcome.retry, log=outcome.log)
