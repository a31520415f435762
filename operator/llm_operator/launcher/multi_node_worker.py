"""A worker pod of a multi-node replica: it runs Open MPI's daemon once, when its leader asks."""

import contextlib
import json
import shlex
import signal
import socket
from pathlib import PurePosixPath

from llm_operator.launcher import agent
from llm_operator.launcher.multi_node import Group, retry_forever
from llm_operator.launcher.processes import Program
from llm_operator.portable.launch import Signature

DAEMON = "orted"
LONGEST_REQUEST = 1 << 16


def run_worker(group: Group, port: int, signatures: list[Signature]) -> None:
    name = group.names[group.index]
    with retry_forever(name, lambda: socket.create_server((socket.gethostbyname(name), port))) as listener:
        print(f"launcher: waiting for {group.names[0]}", flush=True)
        connection, command = await_request(listener, group.names[0])
    # The leader needs these ranks until it has drained. Its mpirun then ends the daemon.
    signalled: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signalled.append(number))
    with connection:
        program = Program("Open MPI's daemon", command, signatures)
        code = program.wait()
        with contextlib.suppress(OSError):
            connection.sendall(b"%d\n" % code)
    if code and not signalled:
        raise program.failure()


def await_request(listener: socket.socket, leader: str) -> tuple[socket.socket, list[str]]:
    while True:
        connection, (peer, _) = listener.accept()
        try:
            if peer != socket.gethostbyname(leader):
                raise ValueError(f"it is not {leader}")
            connection.settimeout(agent.TIMEOUT_SECONDS)
            connection.sendall(agent.GREETING)
            with connection.makefile("rb") as requests:
                # With no request, the leader only checks that this worker is ready.
                if request := requests.readline(LONGEST_REQUEST):
                    return connection, daemon_command(str(json.loads(request)))
        except (OSError, ValueError) as error:
            print(f"launcher: refused {peer}: {error}", flush=True)
        connection.close()


def daemon_command(line: str) -> list[str]:
    """mpirun writes a line for a shell, of which only the daemon's arguments are taken.

    What comes before them sets paths that this container has anyway. For sh, all is in parentheses.
    """
    words = shlex.split(line)
    names = [PurePosixPath(word).name for word in words]
    if DAEMON not in names:
        raise ValueError(f"it asks for another program than {DAEMON}")
    return [DAEMON, *words[names.index(DAEMON) + 1 : -1 if words[-1] == ")" else None]]
