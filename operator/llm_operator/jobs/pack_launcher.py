"""Packs the launcher into one file, for a runtime's own Python to run."""

import zipfile
from importlib import resources
from pathlib import Path


def install_launcher(target: Path) -> None:
    package = resources.files("llm_operator")
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("llm_operator/__init__.py", "")
        archive.writestr("__main__.py", (package / "launcher/__main__.py").read_bytes())
        for folder in ("launcher", "portable"):
            for file in (package / folder).iterdir():
                if file.name.endswith(".py"):
                    archive.writestr(f"llm_operator/{folder}/{file.name}", file.read_bytes())
