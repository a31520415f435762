"""How the launchers of a group find each other, and what a worker will run."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from llm_operator.launcher import agent
from llm_operator.launcher.multi_node import Group
from llm_operator.launcher.multi_node_worker import await_request, daemon_command
from llm_operator.portable.report import Failure

ENV = {"LWS_LEADER_ADDRESS": "chat-7.chat.team", "LWS_WORKER_INDEX": "2", "LWS_GROUP_SIZE": "3"}
LEADER, WORKER, OTHER = "127.0.0.2", "127.0.0.3", "127.0.0.4"
ARGUMENTS = '-mca ess "env" -mca orte_hnp_uri "1.0;tcp://10.0.0.1:9"'
PREFIX = "OPAL_PREFIX=/opt/mpi ; export OPAL_PREFIX; PATH=/opt/mpi/bin:$PATH ; export PATH ; /opt/mpi/bin/"


def test_the_workers_are_named_after_their_leader():
    assert Group.read(ENV, 3) == Group(["chat-7.chat.team", "chat-7-1.chat.team", "chat-7-2.chat.team"], 2)


@pytest.mark.parametrize(
    "env",
    [{}, ENV | {"LWS_GROUP_SIZE": "4"}, ENV | {"LWS_WORKER_INDEX": "3"}, ENV | {"LWS_LEADER_ADDRESS": ""}],
)
def test_a_pod_outside_such_a_group_says_so(env):
    with pytest.raises(Failure, match=r"runs on 3 nodes.*webhook"):
        Group.read(env, 3)


@pytest.mark.parametrize(
    "line",
    [
        f" orted {ARGUMENTS}",
        f"{PREFIX}orted {ARGUMENTS}",
        f"( test ! -r ./.profile || . ./.profile; {PREFIX}orted {ARGUMENTS} )",
    ],
)
def test_only_the_daemons_arguments_are_taken_from_mpiruns_line(line):
    assert daemon_command(line) == [
        "orted",
        "-mca",
        "ess",
        "env",
        "-mca",
        "orte_hnp_uri",
        "1.0;tcp://10.0.0.1:9",
    ]


def test_a_worker_waits_on_until_its_own_leader_asks_for_the_daemon():
    with ThreadPoolExecutor() as pool, socket.create_server((WORKER, 0)) as listener:
        listener.settimeout(30)
        port, waiting = listener.getsockname()[1], pool.submit(await_request, listener, LEADER)
        with pytest.raises(ConnectionError):
            agent.start_daemon(OTHER, WORKER, port, ["orted"])
        agent.connect(LEADER, WORKER, port).close()
        for command in (["hostname"], ["orted", '"unclosed']):
            assert agent.start_daemon(LEADER, WORKER, port, command) == 1
        asking = pool.submit(agent.start_daemon, LEADER, WORKER, port, ["orted", "-mca", "a", '"$HOME"'])
        connection, command = waiting.result(30)
        with connection:
            connection.sendall(b"7\n")
        assert (command, asking.result(30)) == (["orted", "-mca", "a", "$HOME"], 7)
