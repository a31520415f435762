"""Fixtures that are costly to make, so the whole run shares them."""

import os

import pytest

from llm_operator.local.downloads import environments
from tests.support import downloads
from tests.support.cluster import ClusterUnderTest, new_namespace, require_cluster


@pytest.fixture(scope="session")
def cpu_runtime():
    """The prefix whose `bin/python3` runs `llm_cpu`."""
    return environments.cpu_runtime()


@pytest.fixture(scope="session")
def smollm():
    """The folder of a small real chat model."""
    return downloads.smollm()


@pytest.fixture(scope="session")
def bare_cluster(tmp_path_factory):
    """The run's one cluster, of node-1 to node-3. LLM_OPERATOR_TEST_CLUSTER names a running one to use."""
    require_cluster()
    if directory := os.environ.get("LLM_OPERATOR_TEST_CLUSTER"):
        running = ClusterUnderTest(directory)
        if not running.running or len(running.nodes) != 3:
            pytest.fail(f"start the cluster first: llm-operator local up --nodes 3 --dir {directory}")
        yield running
        return
    started = ClusterUnderTest(tmp_path_factory.mktemp("cluster"))
    started.up(nodes=3, keep=False)
    yield started
    started.down()


@pytest.fixture(scope="session")
def cluster(bare_cluster):
    """The same cluster, with the chart installed."""
    with bare_cluster.turn("chart"):
        bare_cluster.install_chart()
    return bare_cluster


@pytest.fixture
def own_cluster(tmp_path):
    """A new cluster of one node, without the chart, that no other test uses."""
    require_cluster()
    started = ClusterUnderTest(tmp_path / "cluster")
    started.up(keep=False)
    yield started
    started.down()


@pytest.fixture
def namespace(bare_cluster):
    """The name of a new namespace that enforces the `restricted` Pod Security level."""
    with new_namespace(bare_cluster) as name:
        yield name


def pytest_itemcollected(item):
    if {"bare_cluster", "own_cluster"} & {*getattr(item, "fixturenames", ())}:
        item.add_marker("cluster")
