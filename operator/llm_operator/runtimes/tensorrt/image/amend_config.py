"""amend_config.py SOURCE TARGET {"KEY.KEY": VALUE}: links TARGET to SOURCE's files, with those settings changed."""

import functools
import json
import sys
from pathlib import Path


def amend(source: Path, target: Path, settings: dict[str, object]) -> None:
    target.mkdir()
    for path in source.iterdir():
        if path.name != "config.json":
            (target / path.name).symlink_to(path)
    config = json.loads((source / "config.json").read_bytes())
    for name, value in settings.items():
        *parents, key = name.split(".")
        functools.reduce(dict.__getitem__, parents, config)[key] = value
    (target / "config.json").write_text(json.dumps(config), encoding="utf-8")


if __name__ == "__main__":
    amend(Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3]))
