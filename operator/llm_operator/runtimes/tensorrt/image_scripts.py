"""Embeds a script from the `image` package in a launch spec, to run in NVIDIA's image."""

import json
from collections.abc import Mapping
from importlib import resources

from llm_operator.portable.launch import Step
from llm_operator.runtimes.protocol import Workspace


def shipped(name: str, workspace: Workspace) -> tuple[str, dict[str, str]]:
    """The program's path, and the files to write."""
    # In a folder of its own, because Python looks for modules beside a program.
    path = f"{workspace.root}/programs/{name}"
    return path, {path: (resources.files(__package__) / "image" / name).read_text(encoding="utf-8")}


def amending(
    source: str, target: str, settings: Mapping[str, object], workspace: Workspace
) -> tuple[Step, dict[str, str]]:
    """The step that makes `target` show a read-only folder with other values in its config.json."""
    program, files = shipped("amend_config.py", workspace)
    return Step(
        f"Setting {', '.join(settings)}", ["python3", program, source, target, json.dumps(settings)]
    ), files
