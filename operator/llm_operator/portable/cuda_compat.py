"""CUDA forward compatibility: the image's own libcuda, on a kernel driver from before its CUDA's major version.

NVIDIA's entrypoint enables it, but the launcher replaces that entrypoint. The container toolkit
does not help: it looks in compat/ itself, and Triton's images keep the libraries in compat/lib.real/.
"""

import re
from collections.abc import MutableMapping
from pathlib import Path

DRIVER_VERSION = "proc/driver/nvidia/version"
FOLDERS = ("usr/local/cuda/compat/lib.real", "usr/local/cuda/compat")
# The first drivers of CUDA 12 and 13. Within a major version the node's own libcuda will do.
FIRST_DRIVERS = (525, 580)


def enable(environment: MutableMapping[str, str], root: Path = Path("/")) -> None:
    """Decided at each start: a node's driver may be upgraded, and the libraries fail on a newer one."""
    try:
        version = re.search(r"Kernel Module.*?\s(\d+)\.\d+", (root / DRIVER_VERSION).read_text())
    except OSError:
        return
    for library in (path for folder in FOLDERS for path in (root / folder).glob("libcuda.so.[0-9]*.*")):
        own = int(library.name.split(".")[2])
        if version and any(int(version[1]) < first <= own for first in FIRST_DRIVERS):
            paths = (str(library.parent), environment.get("LD_LIBRARY_PATH"))
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
            print(f"launcher: CUDA forward compatibility: {library} on driver {version[1]}", flush=True)
            return
