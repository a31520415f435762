"""A group whose pods all run the server: real launchers, with a shell script as that server."""

import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from llm_operator.launcher import agent
from llm_operator.portable import launch
from llm_operator.portable.launch import LaunchSpec, Server, Signature
from tests.support.groups import IPV4, IPV6, free_port, pods_in

# It ends once a test has written the file `end`, by running that.
SCRIPT = 'echo "serving $* on $HOST"; until [ -s end ]; do sleep 0.05; done; . ./end'
OUT_OF_MEMORY = Signature("GpuOutOfMemory", "CUDA out of memory", "Lower the batch size.")


def spec_for(nodes):
    command = ["sh", "-c", SCRIPT, "sh", launch.node(0)]
    server = Server(command, free_port(), nodes, worker_flags=["--rank", launch.OWN_INDEX])
    return LaunchSpec("", env={"HOST": launch.OWN_ADDRESS}, server=server, signatures=[OUT_OF_MEMORY])


@pytest.fixture
def start(tmp_path):
    with pods_in(tmp_path) as start:
        yield start


def serving(start, addresses=IPV4[:2], spec=None, seconds=None):
    spec = spec or spec_for(len(addresses))
    pods = [start(spec, addresses, index, seconds=seconds) for index in range(len(addresses))]
    for pod in pods:
        pod.wait_for("\nserving ")
    return pods


def end(pod, script):
    (pod.work / "end").write_text(script)


def shared_report(pods):
    first, *others = (pod.report() for pod in pods)
    assert others == [first] * len(others)
    return first


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize(
    "addresses", [IPV4, pytest.param(IPV6, marks=pytest.mark.skipif(not has_ipv6(), reason="no IPv6"))]
)
def test_every_pod_learns_its_rank_its_address_and_its_leaders(start, addresses):
    leader, *workers = serving(start, addresses)
    assert f"serving {addresses[0]} on {addresses[0]}\n" in leader.log
    for index, worker in enumerate(workers, 1):
        assert f"serving {addresses[0]} --rank {index} on {addresses[index]}\n" in worker.log


def test_no_server_starts_until_every_pod_is_there_and_only_the_leader_may_call(start):
    spec = spec_for(3)
    early = start(spec, IPV4, 1)
    early.wait_for("waiting for chat-0.")
    with pytest.raises(ConnectionError):
        agent.connect("127.0.0.9", IPV4[1], spec.server.drain_port)
    leader = start(spec, IPV4, 0)
    leader.wait_for("waiting for chat-0-1.")
    assert "The server" not in leader.log + early.log
    for pod in (start(spec, IPV4, 2), leader, early):
        pod.wait_for("\nserving ")


def test_a_worker_that_still_waits_stops_at_once(start):
    worker = start(spec_for(2), IPV4[:2], 1)
    worker.wait_for("waiting for chat-0.")
    worker.process.terminate()
    assert worker.process.wait(30) == 128 + signal.SIGTERM


def test_workers_outlive_the_leaders_drain(start):
    polls = threading.Semaphore(0)

    class Frontend(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            polls.release()

    spec = spec_for(2)
    pods = serving(start, spec=spec)
    with HTTPServer(("127.0.0.1", spec.server.drain_port), Frontend) as frontend:
        threading.Thread(target=frontend.serve_forever, daemon=True).start()
        for pod in pods:
            pod.process.terminate()
        assert all(polls.acquire(timeout=30) for _ in range(5))
        assert [pod.process.poll() for pod in pods] == [None, None]
        frontend.shutdown()
    assert shared_report(pods)["ok"]


@pytest.mark.parametrize(
    ("index", "script", "reason", "message"),
    [
        (2, "echo CUDA out of memory", "GpuOutOfMemory", "The server of worker 2 failed. Lower the batch"),
        (1, "echo a rank died", "ProgramFailed", "The server of worker 1 exited with code 0."),
        (0, "echo CUDA out of memory; exit 1", "GpuOutOfMemory", "The server failed."),
    ],
)
def test_a_server_that_ends_ends_the_group_and_every_pod_gives_its_cause(
    start, index, script, reason, message
):
    pods = serving(start, IPV4, seconds=3)
    end(pods[index], script)
    report = shared_report(pods)
    assert (report["reason"], report["message"][: len(message)]) == (reason, message)
    assert report["log"][-1] in script


@pytest.mark.parametrize("then", ["exit 1", "sleep 600"])
def test_a_workers_cause_wins_over_the_connection_error_that_ended_the_leader_first(start, then):
    leader, worker = serving(start)
    end(leader, "echo Connection reset by peer; exit 1")
    leader.wait_for("\nConnection reset")
    end(worker, f"echo CUDA out of memory; {then}")
    assert shared_report([leader, worker])["reason"] == "GpuOutOfMemory"


@pytest.mark.parametrize("then", ["exit 0", "sleep 600"])
def test_a_workers_unknown_error_wins_over_the_leaders_connection_error(start, then):
    traceback = "echo 'Traceback (most recent call last):'"
    leader, worker = serving(start)
    end(leader, f"{traceback}; echo RuntimeError: Connection closed by peer; exit 0")
    leader.wait_for("\nRuntimeError: Connection")
    end(worker, f"{traceback}; echo KeyError: 7; {then}")
    assert shared_report([leader, worker])["message"].endswith("Cause: KeyError: 7")


@pytest.mark.parametrize(("lost", "name"), [(0, "chat-0"), (1, "chat-0-1")])
@pytest.mark.parametrize(
    ("number", "cause"),
    [(signal.SIGKILL, "has left its group"), (signal.SIGSTOP, "has not answered for 3 s")],
)
def test_a_dead_or_frozen_pod_ends_the_other(start, lost, name, number, cause):
    pods = serving(start, seconds=3)
    pods.pop(lost).signal_all(number)
    report = pods[0].report()
    assert (report["reason"], report["retry"]) == ("GroupIncomplete", True)
    assert report["message"].startswith(f"Pod {name} {cause}.")
