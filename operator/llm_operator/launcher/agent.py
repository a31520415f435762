"""agent.py LEADER PORT WORKER COMMAND...: what mpirun runs in place of ssh.

It asks a worker's launcher to start Open MPI's daemon, and exits with its code. It runs as a standalone script.
"""

import json
import socket
import sys

# A worker greets only its own leader.
GREETING = b"ready\n"
TIMEOUT_SECONDS = 10


def connect(leader: str, worker: str, port: int) -> socket.socket:
    connection = socket.create_connection((worker, port), TIMEOUT_SECONDS, source_address=(leader, 0))
    try:
        with connection.makefile("rb") as replies:
            if replies.read(len(GREETING)) != GREETING:
                raise ConnectionError(f"{worker} is not a waiting worker of {leader}")
    except OSError:
        connection.close()
        raise
    return connection


def start_daemon(leader: str, worker: str, port: int, command: list[str]) -> int:
    with connect(leader, worker, port) as connection, connection.makefile("rb") as replies:
        connection.sendall(json.dumps(" ".join(command)).encode() + b"\n")
        connection.settimeout(None)
        return int(replies.readline() or 1)


if __name__ == "__main__":
    sys.exit(start_daemon(sys.argv[1], sys.argv[3], int(sys.argv[2]), sys.argv[4:]))
