"""A node's files and command: containerd and a kubelet, with their own /var/lib and host name."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llm_operator.local.paths import BRIDGE_ADDRESS, PKI, PROGRAMS, STATE, Node

PAUSE_IMAGE = "localhost/pause:1"
PAUSE_ARCHIVE = STATE / "pause.tar"
# Images are a few files each, so copying them costs little and works on every file system.
SNAPSHOTTER = "native"
# A node reports a GPU server's capacity, so that pods with real requests fit.
CPUS = 64
MEMORY_GIB = 1024

START = f"""\
mkdir lib log
mount --bind lib /var/lib
mount --bind log /var/log
mount -t tmpfs tmpfs /run/containerd
mount --make-rshared /
mount --bind meminfo /proc/meminfo
mount --bind system /sys/devices/system
hostname "$1"
containerd --config containerd.toml &
until [ -S containerd.sock ]; do sleep 0.1; done
ctr --address containerd.sock --namespace k8s.io images import --snapshotter {SNAPSHOTTER} {PAUSE_ARCHIVE}
exec kubelet --config kubelet.json --kubeconfig "{PKI}/$1.conf" --node-ip "$2"
"""


def command(node: Node) -> list[str]:
    in_own_namespaces = ["unshare", "--mount", "--uts", f"--wd={node.home}"]
    return [*in_own_namespaces, "sh", "-e", "start.sh", node.name, node.address]


def files(node: Node, container_spec: Mapping[str, Any], host_meminfo: str) -> dict[str, str]:
    return {
        "start.sh": START,
        "containerd.toml": _containerd(node),
        "container-spec.json": json.dumps(container_spec),
        "kubelet.json": json.dumps(_kubelet(node)),
        "cni/pods.conflist": json.dumps(_network(node)),
        **_hardware(host_meminfo),
    }


def container_spec(default: dict[str, Any], host_mounts: Mapping[Path, Path]) -> dict[str, Any]:
    """The OCI spec that every container starts from. Its mounts never show in a pod's spec."""
    mounts = [
        {"type": "bind", "source": str(source), "destination": str(target), "options": ["rbind", "ro"]}
        for target, source in host_mounts.items()
    ]
    return default | {
        "mounts": default["mounts"] + mounts,
        "process": {key: value for key, value in default["process"].items() if key != "rlimits"},
        "linux": {key: value for key, value in default["linux"].items() if key != "cgroupsPath"},
    }


def _hardware(host_meminfo: str) -> dict[str, str]:
    """What the kubelet reads its capacity from. It would overwrite a patched Node."""
    described = {
        "meminfo": re.sub(r"MemTotal:.*", f"MemTotal: {MEMORY_GIB << 20} kB", host_meminfo),
        "system/cpu/online": f"0-{CPUS - 1}\n",
    }
    for cpu in range(CPUS):
        described[f"system/cpu/cpu{cpu}/topology/core_id"] = f"{cpu}\n"
        described[f"system/cpu/cpu{cpu}/topology/physical_package_id"] = "0\n"
    return described


def _network(node: Node) -> dict[str, Any]:
    bridge = {
        "type": "bridge",
        "bridge": f"pods{node.number}",
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": {"type": "host-local", "subnet": node.pod_range},
    }
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}


def _containerd(node: Node) -> str:
    return f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{node.socket}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {{bin_dir = "{PROGRAMS}/conda/lib/cni", conf_dir = "{node.home}/cni"}}

[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "{SNAPSHOTTER}"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{node.home}/container-spec.json"
"""


def _kubelet(node: Node) -> dict[str, Any]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": node.address,
        "healthzPort": 0,
        "tlsCertFile": f"{PKI}/{node.name}.crt",
        "tlsPrivateKeyFile": f"{PKI}/{node.name}.key",
        "authentication": {"x509": {"clientCAFile": f"{PKI}/ca.crt"}},
        "containerRuntimeEndpoint": f"unix://{node.socket}",
        "clusterDNS": [BRIDGE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/run/flex",
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        # A full host disk must evict no pod and no image: there is no registry to pull from again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    }
