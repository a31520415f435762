"""The chart and the images for the local cluster, made from the installed llm-operator."""

import importlib.metadata
import stat
import subprocess
import sys
from pathlib import Path

from llm_operator.local.components.images import BASE_PATH, Entry, Image, Link, Program
from llm_operator.local.downloads.cache import world_readable
from llm_operator.local.downloads.environments import VALKEY_VERSION
from llm_operator.local.paths import POD_USER
from llm_operator.local.subprocesses import LocalError

PACKAGE = Path(__file__).resolve().parents[1]
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
USER = f"{POD_USER}:{POD_USER}"

# Where containers see the host's folders. Not at their host paths: a volume at /tmp may hide them.
CPU_RUNTIME = Path("/opt/llm-cpu")
VALKEY = Path("/opt/host/valkey")
HOST_PYTHON = Path("/opt/host/python")
HOST_PACKAGE = Path("/opt/host/source")
HOST_LIBRARIES = Path("/opt/host/libraries")


def chart() -> Path:
    in_wheel = PACKAGE / "charts/llm-operator"
    return in_wheel if in_wheel.exists() else PACKAGE.parents[1] / "charts/llm-operator"


def _libraries() -> dict[Path, Path]:
    folders = (Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages")))
    return {HOST_LIBRARIES / str(n): folder.resolve() for n, folder in enumerate(folders) if folder.is_dir()}


def host_mounts(cpu_runtime: Path, valkey: Path) -> dict[Path, Path]:
    """The host folders that the images consist of, by their mount point in containers."""
    folders = {
        CPU_RUNTIME: cpu_runtime,
        VALKEY: valkey,
        HOST_PYTHON: Path(sys.base_prefix).resolve(),
        HOST_PACKAGE / PACKAGE.name: PACKAGE,
        **_libraries(),
    }
    for folder in folders.values():
        if not folder.stat().st_mode & stat.S_IXOTH:
            raise LocalError(
                f"pods run as another user and cannot read {folder}; run: chmod -R o+rX {folder}"
            )
    return folders


def compile_bytecode() -> None:
    """Pods cannot save bytecode, and without it each would compile every import anew."""
    command = [
        sys.executable,
        "-I",
        "-m",
        "compileall",
        "-qq",
        str(PACKAGE),
        *map(str, _libraries().values()),
    ]
    with world_readable():
        subprocess.run(command, capture_output=True)  # some libraries ship files that do not compile


def operator_image() -> Image:
    """A virtual environment made of the host's Python, libraries and source."""
    search_path = "".join(f"{folder}\n" for folder in (HOST_PACKAGE, *_libraries()))
    script = b"#!/opt/venv/bin/python3\nfrom llm_operator.cli import main\nmain()\n"
    files: dict[str, Entry] = {
        "opt/venv/pyvenv.cfg": f"home = {HOST_PYTHON}/bin\ninclude-system-site-packages = false\n".encode(),
        "opt/venv/bin/python3": Link(f"{HOST_PYTHON}/bin/{PYTHON}"),
        "opt/venv/bin/python": Link("python3"),
        "opt/venv/bin/llm-operator": Program(script),
        f"opt/venv/lib/{PYTHON}/site-packages/host.pth": search_path.encode(),
    }
    # A Python built from source looks for its shared library under the path it was built for.
    env = {"PATH": f"/opt/venv/bin:{BASE_PATH}", "LD_LIBRARY_PATH": f"{HOST_PYTHON}/lib"}
    name = f"llm-operator:{importlib.metadata.version('llm-operator')}"
    return Image(name, files, env=env, entrypoint=["llm-operator"], user=USER)


def cpu_image() -> Image:
    return Image("llm-operator-cpu:1", env={"PATH": f"{CPU_RUNTIME}/bin:{BASE_PATH}"}, user=USER)


def valkey_image() -> Image:
    """conda-forge's build, under the name of the chart's image."""
    return Image(
        f"docker.io/valkey/valkey:{VALKEY_VERSION}-alpine", env={"PATH": f"{VALKEY}/bin:{BASE_PATH}"}
    )
