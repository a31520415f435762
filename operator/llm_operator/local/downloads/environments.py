"""Installs the `cpu` runtime and Valkey into folders, which stand in for their images."""

from pathlib import Path

from llm_operator.local.downloads import conda
from llm_operator.local.downloads.cache import cached, locked, world_readable
from llm_operator.local.subprocesses import Progress, quiet, run

CPU_IMAGE_SOURCE = Path(__file__).parents[2] / "runtimes/cpu/image"
# Triton's Python backend needs numpy 1, which has no build for later Pythons.
CPU_PYTHON = "3.12"
# The same as the chart's image.
VALKEY_VERSION = "9.1.0"


def valkey(progress: Progress = quiet) -> Path:
    """A prefix with `bin/valkey-server` and `bin/valkey-cli`."""
    spec = f"valkey-server =={VALKEY_VERSION}"

    def fill(prefix: Path) -> None:
        progress("Downloading Valkey (first use only)")
        conda.install([spec], prefix)

    return cached("valkey-server", spec, fill)


def cpu_runtime(progress: Progress = quiet) -> Path:
    """A prefix whose `bin/python3` has the runtime's requirements and the package `llm_cpu`."""
    requirements = CPU_IMAGE_SOURCE.with_name("requirements.txt")

    def fill(prefix: Path) -> None:
        progress(f"Downloading Python {CPU_PYTHON} for the cpu runtime (first use only)")
        conda.install([f"python {CPU_PYTHON}.*", "pip"], prefix)
        progress("Downloading Triton and CTranslate2 (first use only)")
        run([prefix / "bin/python3", "-I", "-m", "pip", "install", "--no-deps", "-r", requirements])
        _compile(prefix, prefix / f"lib/python{CPU_PYTHON}", "-x", "site-packages")

    prefix = cached("cpu-runtime", CPU_PYTHON + requirements.read_text(), fill)
    package = prefix / f"lib/python{CPU_PYTHON}/site-packages/llm_cpu"
    with locked(prefix), world_readable():
        if _mirror(CPU_IMAGE_SOURCE, package):
            _compile(prefix, package, "-f")
    return prefix


def _compile(prefix: Path, folder: Path, *options: str) -> None:
    """Pods see the prefix read-only, so they cannot save bytecode themselves."""
    run([prefix / "bin/python3", "-I", "-m", "compileall", "-q", *options, folder])


def _files(folder: Path) -> dict[Path, bytes]:
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.parent.name != "__pycache__"
    }


def _mirror(source: Path, target: Path) -> bool:
    """Replaces files one by one, as a server may be running from them. True if any differed."""
    wanted, present = _files(source), _files(target)
    for name in present.keys() - wanted.keys():
        (target / name).unlink()
    for name, content in wanted.items():
        if present.get(name) != content:
            temporary = target / f"{name}.new"
            temporary.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(content)
            temporary.replace(target / name)
    return wanted != present
