"""Real Helm, with no cluster to reach."""

import json
import os
import subprocess

import yaml

from llm_operator.local.downloads.binaries import programs
from llm_operator.local.installation import chart
from tests.support.cluster import require_cluster


def helm(*arguments, values=None):
    require_cluster()
    return subprocess.run(
        [programs(print) / "conda/bin/helm", *arguments, *(() if values is None else ["--values=-"])],
        input=json.dumps(values),
        env=os.environ | {"KUBECONFIG": os.devnull},
        capture_output=True,
        text=True,
    )


def template(values, *options, release="llm", source=None):
    return helm("template", release, source or chart(), *options, values=values)


def objects_of(rendered):
    assert not rendered.returncode, rendered.stderr
    return [each for each in yaml.load_all(rendered.stdout, yaml.CSafeLoader) if each]
