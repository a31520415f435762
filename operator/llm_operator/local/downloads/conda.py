"""Packages from conda-forge, with no conda installation."""

import asyncio
import tempfile
from collections.abc import Sequence
from pathlib import Path

from llm_operator.local.subprocesses import LocalError


def install(specs: Sequence[str], prefix: Path) -> None:
    # The prefix links to what it needs, so the downloads need not be kept.
    with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="downloads-") as downloads:
        try:
            asyncio.run(_install(specs, prefix, Path(downloads)))
        except Exception as error:  # rattler's errors have no common base
            raise LocalError(f"cannot install {', '.join(specs)} from conda-forge: {error}") from error


async def _install(specs: Sequence[str], prefix: Path, downloads: Path) -> None:
    import rattler  # slow to load, and needed on first use only

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
