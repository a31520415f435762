"""NVLink groups, and reading them from a stand-in for NVML."""

import ctypes
import itertools
import random

import pytest

from llm_operator.api import labels
from llm_operator.portable import nvml
from llm_operator.portable.nvlink import Topology
from tests.standins import nvml as standin


def pairs(gpus):
    return frozenset(itertools.combinations(gpus, 2))


@pytest.mark.parametrize(
    ("topology", "islands", "group", "everything"),
    [
        (Topology(1, frozenset()), [], "1", "true"),
        (Topology(2, frozenset()), [], "1", "false"),
        (Topology(4, frozenset({(0, 3), (1, 2)})), [[0, 3], [1, 2]], "2", "false"),
        (Topology(4, frozenset({(0, 1), (2, 3), (1, 2)})), [[0, 1, 2, 3]], "2", "false"),
        (Topology(8, pairs(range(8)) - {(2, 5)}), [[*range(8)]], "7", "false"),
        (Topology(16, pairs(range(16))), [[*range(16)]], "16", "true"),
        (Topology(32, pairs(range(32)) - {(n, n + 16) for n in range(16)}), [[*range(32)]], "16", "false"),
    ],
    ids=["one GPU", "PCIe", "bridges", "chain", "one link down", "switch", "the slowest kind"],
)
def test_a_topology_gives_its_islands_and_the_labels_that_the_planner_reads(
    topology, islands, group, everything
):
    assert topology.islands() == islands
    assert topology.labels() == {labels.NVLINK_GROUP: group, labels.NVLINK_ALL: everything}


def test_the_largest_group_is_the_one_that_trying_every_subset_finds():
    chance = random.Random(1)
    for _ in range(200):
        gpus, density = range(chance.randint(1, 8)), chance.random()
        links = frozenset(pair for pair in sorted(pairs(gpus)) if chance.random() < density)
        subsets = (subset for size in gpus for subset in itertools.combinations(gpus, size + 1))
        largest = max(len(subset) for subset in subsets if pairs(subset) <= links)
        assert Topology(len(gpus), links).largest_group() == largest


@pytest.fixture
def machine(monkeypatch):
    def install(**description):
        library = standin.Library(description)
        monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
        return library

    return install


def test_nvml_is_asked_about_each_pair_and_then_shut_down(machine):
    library = machine(count=4, unlinked=[[0, 2], [1, 3]])
    assert nvml.read() == nvml.Reading(Topology(4, pairs(range(4)) - {(0, 2), (1, 3)}), [])
    assert library.nvmlShutdown() == standin.UNINITIALIZED


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"errors": {"1": standin.GPU_IS_LOST}}, "GPU 1: GPU is lost"), ({"failing": [1]}, "GPUs 0-1: Unknown")],
)
def test_a_broken_gpu_counts_and_has_no_links(machine, fault, words):
    machine(count=4, **fault)
    reading = nvml.read(only_permitted=True)
    assert reading.topology == Topology(4, pairs([0, 2, 3]))
    assert words in reading.faults[0]


def test_gpus_of_other_pods_are_left_out_only_on_request(machine):
    machine(count=4, errors=dict.fromkeys("02", standin.NO_PERMISSION), unlinked=[[0, 1]])
    assert nvml.read(only_permitted=True) == nvml.Reading(Topology(2, pairs([0, 1])), [])
    assert nvml.read().topology == Topology(4, pairs([1, 3]))


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ({"count": 2, "init": standin.DRIVER_NOT_LOADED}, "Driver Not Loaded"),
        ({"count": 0}, "no working GPU"),
        ({"count": 1, "errors": {"0": standin.GPU_IS_LOST}}, "no working GPU; GPU 0: GPU is lost"),
    ],
)
def test_without_a_working_gpu_there_is_no_reading(machine, description, words):
    machine(**description)
    with pytest.raises(nvml.NvmlUnavailable, match=words):
        nvml.read()


@pytest.mark.parametrize("library", ["libnowhere.so.1", None], ids=["missing", "without the functions"])
def test_without_the_library_there_is_no_reading(monkeypatch, library):
    monkeypatch.setattr(nvml, "LIBRARY", library)
    with pytest.raises(nvml.NvmlUnavailable, match="cannot be loaded"):
        nvml.read()
