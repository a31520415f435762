"""Real Helm refuses the values that the controller would. test_crds.py checks that the schema is current."""

import json
import os
import subprocess

import pytest
import yaml
from pydantic import ValidationError

from llm_operator.api.settings import VARIABLE, Platform
from llm_operator.local.downloads.binaries import programs
from llm_operator.local.installation import chart
from tests.support.cluster import require_cluster
from tests.support.fleets import pool

WRONG_POOLS = [
    ({"count": "8"}, "count"),
    ({"count": 8, "nvlinkGroup": 16}, "count"),
    ({"nvlinkGroup": 2}, "count"),
    ({"nvlink": 8}, "nvlink"),
    ({"driver": "580.65"}, "driver"),
    ({"disk": "400GB"}, "disk"),
    ({"resource": "nvidia.com/gpu.split"}, "resource"),
    ({"nodeSelector": {}}, "nodeSelector"),
    ({"nodeSelector": {"bad key!": "x"}}, "key"),
    ({"tolerations": [{"operator": "Exists", "value": "x"}]}, "value"),
    ({"tolerations": [{"value": "x"}]}, "key"),
    ({"tolerations": [{"key": "x", "tolerationSeconds": 1}]}, "effect"),
]


@pytest.fixture(scope="module")
def render():
    require_cluster()
    command = [programs(print) / "conda/bin/helm", "template", "llm", chart(), "--values=-"]
    environment = os.environ | {"KUBECONFIG": os.devnull}
    return lambda values: subprocess.run(
        command, input=json.dumps(values), env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(("entry", "word"), WRONG_POOLS)
def test_a_wrong_pool_is_refused(entry, word):
    with pytest.raises(ValidationError, match=word):
        Platform.from_json({"gpuPools": [pool(**entry)]})


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("values", "word"),
    [
        *(({"platform": {"gpuPools": [pool(**entry)]}}, word) for entry, word in WRONG_POOLS),
        ({"gpuPools": [pool()]}, "gpuPools"),
        ({"platform": {"store": {"uri": "ftp://host"}}}, "uri"),
        ({"platform": {"operatorImage": "other:1"}}, "operatorImage"),
        ({"platform": {"hasGateway": False}}, "hasGateway"),
        ({"image": {"repository": "two words"}}, "repository"),
        ({"controller": {"replicas": -1}}, "replicas"),
        ({"agent": {"enabled": "false"}}, "enabled"),
        ({"agent": {"intervalSeconds": 0}}, "intervalSeconds"),
    ],
)
def test_helm_refuses_a_wrong_value_and_names_it(render, values, word):
    refused = render(values)
    assert refused.returncode
    assert word in refused.stderr.partition("schema(s)")[2]


@pytest.mark.cluster
def test_right_values_reach_the_controller(render):
    entry = pool(count=8, nvlinkGroup=8, driver=580, disk="1Ti", memory=None, tolerations=[{"key": "a/b"}])
    rendered = render({"global": {"any": 1}, "agent": {"affinity": None}, "platform": {"gpuPools": [entry]}})
    assert not rendered.returncode, rendered.stderr
    (controller,) = (
        each
        for each in yaml.safe_load_all(rendered.stdout)
        if each and (each["kind"], each["metadata"]["name"]) == ("Deployment", "llm")
    )
    variables = controller["spec"]["template"]["spec"]["containers"][0]["env"]
    (text,) = (each["value"] for each in variables if each["name"] == VARIABLE)
    assert (
        Platform.from_json(json.loads(text)).gpu_pools == Platform.from_json({"gpuPools": [entry]}).gpu_pools
    )
