"""Kubernetes and its container runtime, unpacked into the cache. Nothing is installed."""

import platform
import tempfile
from pathlib import Path

from llm_operator.local.downloads import conda
from llm_operator.local.downloads.cache import cached
from llm_operator.local.paths import PROGRAMS
from llm_operator.local.subprocesses import Progress, run

KUBERNETES_VERSION = "1.34.3"
CONDA_PACKAGES = (
    f"kubernetes-server =={KUBERNETES_VERSION}",
    f"kubernetes-client =={KUBERNETES_VERSION}",
    "kubernetes-helm 4.*",
    "etcd 3.*",
    "cni-plugins 1.*",
    "coredns 1.*",
)
# conda-forge has no containerd or nftables, and its runc stops working when mounted elsewhere.
DEBIAN_PACKAGES = ("containerd", "runc", "busybox-static", "nftables")
NFT_LIBRARIES = (
    *("libnftables1", "libnftnl11", "libmnl0", "libjansson4", "libxtables12"),
    *("libedit2", "libgmp10", "libbsd0", "libmd0"),
)
BIN_FOLDERS = ("bin", "conda/bin", "debian/usr/bin", "debian/usr/sbin", "debian/bin")


def programs(progress: Progress) -> Path:
    def fill(folder: Path) -> None:
        progress("Downloading containerd, runc and nftables (first use only)")
        unpack_debian(DEBIAN_PACKAGES + NFT_LIBRARIES, folder / "debian")
        _wrap_nft(folder)
        progress(f"Downloading Kubernetes {KUBERNETES_VERSION} and Helm (first use only)")
        conda.install(CONDA_PACKAGES, folder / "conda")

    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    return cached("cluster-programs", repr((CONDA_PACKAGES, DEBIAN_PACKAGES, NFT_LIBRARIES, release)), fill)


def unpack_debian(packages: tuple[str, ...], target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        work = Path(name)
        (work / "lists/partial").mkdir(parents=True)
        (work / "cache/archives/partial").mkdir(parents=True)
        # The system's sources with our own lists, and none of the hooks that would update the system's.
        (work / "apt.conf").write_text(
            f'Dir::State::Lists "{work}/lists";\nDir::Cache "{work}/cache";\n'
            'APT::Sandbox::User "root";\nAcquire::Languages "none";\nAcquire::Retries "3";\n'
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )
        apt: list[str | Path] = ["apt-get", "-qq", "-c", work / "apt.conf"]
        run([*apt, "update"])
        run([*apt, "download", *packages], cwd=work)
        for archive in work.glob("*.deb"):
            run(["dpkg-deb", "--extract", archive, target])


def _wrap_nft(folder: Path) -> None:
    debian = PROGRAMS / "debian"
    libraries = f"lib/{platform.machine()}-linux-gnu"
    wrapper = folder / "bin/nft"
    wrapper.parent.mkdir()
    search_path = f"{debian}/usr/{libraries}:{debian}/{libraries}"
    wrapper.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={search_path} exec {debian}/usr/sbin/nft "$@"\n')
    wrapper.chmod(0o755)
