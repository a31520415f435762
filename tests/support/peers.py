"""Large programs that we compare with. Each has an environment of its own, as their requirements clash with ours."""

import subprocess
import sys

from llm_operator.local.downloads.cache import cached


def environment(name, *requirements):
    def fill(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)

    return cached(name, " ".join(requirements), fill)
