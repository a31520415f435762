import re

import pytest
import yaml

from tests.standins.nodes import H100, whole_gpu_node
from tests.support.deployments import FLEET, node, plan_for
from tests.support.shared import shared_file


def test_llama_8b_gets_the_smallest_slice_that_fits_on_a_real_node():
    captured = yaml.safe_load(shared_file("captures/nodes/h100-mig-mixed.yaml").read_text())
    gpu = plan_for(nodes=[captured]).gpu
    assert (gpu.resource, gpu.count) == ("nvidia.com/mig-3g.40gb", 1)


def test_llama_70b_gets_four_linked_h100s():
    gpu = plan_for(model="llama-3.1-70b").gpu
    assert (gpu.product, gpu.count, gpu.tensor_parallel, gpu.nvlink) == (H100, 4, 4, "Guaranteed")


def test_p2_an_impossible_split_is_refused_with_the_heads_and_the_sizes_that_work():
    refusal = plan_for({"gpu.tensorParallel": 8}, "qwen2.5-7b")
    assert refusal.reason == "InvalidSplit"
    assert "28 attention heads" in refusal.message
    assert "Sizes that work: 1, 2, 4." in refusal.message


def test_p5_a_model_too_large_is_refused_with_what_it_needs_and_what_there_is():
    refusal = plan_for({"gpu.migProfile": "1g.10gb"})
    assert refusal.reason == "ModelTooLarge"
    needed = re.search(r"needs ([\d,]+) MiB per GPU .* has 9,984 MiB", refusal.message)[1]
    assert int(needed.replace(",", "")) * 2**20 > 16e9


@pytest.mark.parametrize(
    ("edits", "nodes", "reason", "words"),
    [
        ({}, [], "NoGpu", "No node offers"),
        ({}, [FLEET[1] | {"spec": {"unschedulable": True}}], "NoGpu", "node-2 is cordoned"),
        (
            {},
            [FLEET[1] | {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}],
            "NoGpu",
            "a:NoSchedule",
        ),
        ({"gpu.tensorParallel": 2, "gpu.nvlink": "Required"}, FLEET[2:], "NVLinkUnavailable", "group is 1"),
        ({"image": "example.com/mine:1"}, FLEET, "ImageNotAllowed", "spec.image"),
        ({}, [node("n", *whole_gpu_node(nvlink=True), memory="16Gi")], "HostTooSmall", "has 16,384 MiB"),
    ],
)
def test_a_refusal_names_its_cause(edits, nodes, reason, words):
    refusal = plan_for(edits, nodes=nodes)
    assert refusal.reason == reason
    assert words in refusal.message


def test_a_memory_limit_above_the_nodes_memory_is_no_obstacle():
    assert plan_for({"build.resources.limits.memory": "4Ti"}) == plan_for()


def test_unquoted_labels_mean_what_quoted_ones_do():
    labels, resources = whole_gpu_node(nvlink=True)
    unquoted = labels | {"llmoperator.dev/nvlink-all": True, "llmoperator.dev/nvlink-group": 8}
    assert plan_for(model="llama-3.1-70b", nodes=[node(1, unquoted, resources)]).gpu.nvlink == "Guaranteed"
