"""The shared cluster with GPU nodes and NVIDIA's image, as far as they can be had without a GPU.

A test module gets these with `pytest_plugins = ["tests.standins.fixtures"]`.
"""

import shutil
import threading

import pytest

from llm_operator.local.cluster import Cluster
from llm_operator.local.installation import CPU_RUNTIME
from llm_operator.portable.digests import digest
from tests.standins.image import TENSORRT_VERSIONS, nvidia_image_files
from tests.standins.nodes import NODES
from tests.standins.supply import Standins
from tests.standins.trtllm_image import RELEASE_IMAGE, turn_into_release_image


def _shared_folder(cpu_runtime, cluster):
    """Every container sees the cpu runtime's folder as it changes, and no pod's spec shows that."""
    for link in cpu_runtime.glob("standins-*/cluster"):
        if not Cluster(link.readlink()).running:
            shutil.rmtree(link.parent, ignore_errors=True)
    folder = cpu_runtime / f"standins-{digest(str(cluster.directory), 12)}"
    if not folder.exists():
        folder.mkdir()
        folder.chmod(0o755)
        (folder / "cluster").symlink_to(cluster.directory)
    return folder


@pytest.fixture(scope="session")
def standins(cpu_runtime, bare_cluster, tmp_path_factory):
    """Loads the images and supplies pods with their GPUs. Tests use it to set faults."""
    with bare_cluster.turn("images"):
        supply = Standins(_shared_folder(cpu_runtime, bare_cluster))
        gpu_file = CPU_RUNTIME / supply.folder.name / "{hostname}.json"
        for image, tensorrt in TENSORRT_VERSIONS.items():
            folder = tmp_path_factory.mktemp("nvidia-image")
            env = nvidia_image_files(folder, tensorrt=tensorrt, gpu_file=gpu_file)
            bare_cluster.load_image(image, folder, env)
    ended = threading.Event()

    def supply_in_turn():
        with bare_cluster.turn("supply"):
            supply.watch(bare_cluster.api())
            ended.wait()

    threading.Thread(target=supply_in_turn, daemon=True).start()
    yield supply
    supply.stop()
    ended.set()


@pytest.fixture(scope="module")
def bare_gpu_cluster(standins, bare_cluster):
    """node-1 has H100s cut into MIG slices, node-2 has 8 on NVLink, and node-3 has 8 on PCIe."""
    for name, (labels, resources) in NODES.items():
        bare_cluster.give_gpus(name, labels, resources)
    return bare_cluster


@pytest.fixture(scope="module")
def gpu_cluster(bare_gpu_cluster, cluster):
    """The same, with the chart installed."""
    return cluster


@pytest.fixture(scope="module")
def release_image(standins, gpu_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release-image")
    env = nvidia_image_files(folder, gpu_file=CPU_RUNTIME / standins.folder.name / "{hostname}.json")
    turn_into_release_image(folder)
    with gpu_cluster.turn("images"):
        gpu_cluster.load_image(RELEASE_IMAGE, folder, env)
    return RELEASE_IMAGE
