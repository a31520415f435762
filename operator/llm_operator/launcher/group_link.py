"""The connection between a leader's launcher and a worker's, in a group whose pods all run the server.

After the greetings, each side sends reports, and empty lines as heartbeats. Nothing that is sent is run.
"""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Sequence

from llm_operator.launcher import agent
from llm_operator.launcher.multi_node import Group, retry_forever
from llm_operator.portable.report import MAX_BYTES, Report

START = b"start\n"
HEARTBEAT_SECONDS = 1.0
# A lost node closes no connection.
SILENCE_SECONDS = 30.0
LINGER_SECONDS = 2.0


class Link:
    def __init__(self, connection: socket.socket, peer_name: str) -> None:
        self.own_address: str = connection.getsockname()[0]
        self.peer_address: str = connection.getpeername()[0]
        self._connection = connection
        self._lines = connection.makefile("rb")
        self._peer_name = peer_name
        self._sending = threading.Lock()
        connection.settimeout(SILENCE_SECONDS)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def send(self, report: Report) -> None:
        # `receive` is what notices a lost peer.
        with contextlib.suppress(OSError), self._sending:
            self._connection.sendall(report.encode() + b"\n")

    def receive(self) -> Report:
        """Waits for the peer's next report. If the peer is lost, the report says so."""
        try:
            while (line := self._lines.readline(MAX_BYTES + 1)) == b"\n":
                pass
            return Report(**{name: value for name, value in json.loads(line).items() if name != "version"})
        except TimeoutError:
            cause = f"has not answered for {SILENCE_SECONDS:g} s"
        except (OSError, ValueError):
            cause = "has left its group"
        message = f"Pod {self._peer_name.partition('.')[0]} {cause}. Check that pod and its node."
        return Report(ok=False, reason="GroupIncomplete", message=message, retry=True)

    def hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def await_hang_up(self, deadline: float) -> None:
        with contextlib.suppress(OSError):
            while (left := deadline - time.monotonic()) > 0:
                self._connection.settimeout(left)
                if not self._connection.recv(MAX_BYTES):
                    return

    def _send_heartbeats(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                time.sleep(HEARTBEAT_SECONDS)
                with self._sending:
                    self._connection.sendall(b"\n")


def send_last(links: Sequence[Link], report: Report) -> None:
    """Lingers, as an exit with heartbeats unread resets a connection, and drops what is still to be sent."""
    for link in links:
        link.send(report)
        link.hang_up()
    deadline = time.monotonic() + LINGER_SECONDS
    for link in links:
        link.await_hang_up(deadline)


def resolve(names: Sequence[str]) -> tuple[socket.AddressFamily, list[str]]:
    """An address for each name, all of one family."""
    found = [
        {family: str(address[0]) for family, *_, address in socket.getaddrinfo(name, None)} for name in names
    ]
    for family in (socket.AF_INET, socket.AF_INET6):
        if all(family in each for each in found):
            return family, [each[family] for each in found]
    raise OSError("the pods have no IP family in common")


def call_workers(group: Group, port: int) -> list[Link]:
    """On the leader. No worker is told to start until all are prepared."""

    def call_all() -> list[Link]:
        _, (leader, *workers) = resolve(group.names)
        with contextlib.ExitStack() as opened:
            connections = [opened.enter_context(agent.connect(leader, worker, port)) for worker in workers]
            for connection in connections:
                connection.sendall(START)
            links = [Link(*pair) for pair in zip(connections, group.names[1:], strict=True)]
            opened.pop_all()
        return links

    return retry_forever(", ".join(group.names[1:]), call_all)


def await_leader(group: Group, port: int) -> Link:
    """On a worker. It listens only until its leader has called."""
    leader, own = group.names[0], group.names[group.index]

    def listen() -> socket.socket:
        family, (_, address) = resolve([leader, own])
        return socket.create_server((address, port), family=family)

    with retry_forever(own, listen) as listener:
        print(f"launcher: waiting for {leader}", flush=True)
        while True:
            connection, (peer, *_) = listener.accept()
            try:
                if peer != resolve([leader, own])[1][0]:
                    raise ConnectionError(f"it is not {leader}")
                connection.settimeout(SILENCE_SECONDS)
                connection.sendall(agent.GREETING)
                # The leader hangs up if another worker is not prepared yet.
                with connection.makefile("rb", buffering=0) as lines:
                    if lines.readline(len(START)) == START:
                        return Link(connection, leader)
            except OSError as error:
                print(f"launcher: refused {peer}: {error}", flush=True)
            connection.close()
