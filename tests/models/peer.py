"""transformers, in an environment of its own."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.peers import environment

REQUIREMENTS = ("torch==2.13.0", "transformers==5.27.1")


def ask_transformers(question, subjects):
    """The answer of a function in in_transformers.py for each subject."""
    python = environment("transformers", *REQUIREMENTS) / "bin/python"
    done = subprocess.run(
        [python, Path(__file__).with_name("in_transformers.py"), question],
        input=json.dumps(subjects),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_VERBOSITY": "critical"},
    )
    return json.loads(done.stdout.splitlines()[-1])
