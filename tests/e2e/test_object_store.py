"""A real model whose source and store are a real S3 server, in a namespace with no claim."""

import json
import shutil
from pathlib import Path

import obstore
import pytest
import yaml

from llm_operator.api import labels
from tests.e2e.test_real_model import REFERENCE
from tests.support import s3
from tests.support.cluster import new_namespace, restricted_pod, volume_claim
from tests.support.tenant import message_of

pytest_plugins = ["tests.standins.fixtures"]

EXAMPLE = Path(__file__).parents[2] / "examples/object-store.yaml"
PORT = 8333


@pytest.fixture
def server(cluster):
    """The address of SeaweedFS. It is in a namespace of its own, where a claim brings it the program."""
    with new_namespace(cluster) as namespace:
        cluster.apply(volume_claim("s3"), namespace)
        folder = cluster.claim_path("s3", namespace)
        shutil.copy(s3.weed(), folder)
        (folder / "s3.json").write_text(json.dumps(s3.IDENTITIES))
        command = ["/data/weed", *s3.server_arguments("/data", "/data/s3.json"), "-s3.ip.bind=0.0.0.0"]
        probe = {"readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1}}
        cluster.apply(restricted_pod("s3", command, claim="s3", container=probe), namespace)
        cluster.kubectl(
            "wait", "pod/s3", "--for=condition=Ready", "--timeout=180s", f"--namespace={namespace}"
        )
        yield cluster.get("pod", "s3", namespace)["status"]["podIP"]


def check_that_a_second_pod_reuses_the_kernels(tenant, name, bucket):
    def log(pod, container):
        return tenant.kubectl("logs", pod, f"--container={container}")

    def pods():
        return {pod["metadata"]["name"] for pod in tenant.pods("server", f"{labels.REVISION}={revision}")}

    revision = tenant.wait_for(name)["status"]["revision"]
    (first,) = pods()
    tenant.wait_until(lambda: "Stored " in log(first, "kernels"), "the kernels to be stored")
    assert "compiled a kernel" in log(first, "server")
    assert any("/kernels/" in meta["path"] for meta in obstore.list(bucket, "store").collect())

    tenant.edit(name, {"replicas": 2})
    tenant.wait_until(lambda: tenant.get("LLMDeployment", name)["status"]["readyReplicas"] == 2, "two pods")
    (second,) = pods() - {first}
    assert "Found the kernels at s3://team/store/" in log(second, "kernels")
    assert "files of stored kernels" in log(second, "server")
    assert "compiled a kernel" not in log(second, "server")
    assert tenant.chat(name, max_tokens=4).choices[0].message.content


@pytest.mark.usefixtures("release_image")
def test_the_example_serves_with_no_claim_outlasts_a_wrong_credential_and_shares_kernels(
    cluster, tenant, server, smollm
):
    door, endpoint = f"http://127.0.0.1:{cluster.forward(server, PORT)}", f"http://{server}:{PORT}"
    s3.wait_until_writable(door)
    for path in smollm.iterdir():
        obstore.put(s3.client(door), f"models/smollm2-135m-instruct/{path.name}", path, max_concurrency=2)
    secret, deployment = yaml.safe_load_all(EXAMPLE.read_text())
    name, case = deployment["metadata"]["name"], REFERENCE[0]
    secret["stringData"] |= s3.credentials(endpoint)
    wrong = secret | {"metadata": {"name": "typo"}}
    wrong["stringData"] = secret["stringData"] | {"AWS_SECRET_ACCESS_KEY": "mistyped-value"}
    cluster.apply([secret, wrong, deployment], tenant.namespace)

    def answer():
        with tenant.client(name) as client:
            options = {"messages": case["messages"], "max_tokens": case["max_tokens"], "temperature": 0}
            return client.chat.completions.create(model=name, **options).choices[0].message.content

    revision = tenant.wait_for(name, timeout=420)["status"]["revision"]
    assert answer() == case["answer"]
    assert tenant.list("PersistentVolumeClaim") == []
    stored = [meta["path"].split("/") for meta in obstore.list(s3.client(door), "store").collect()]
    assert {path[-4] for path in stored if path[-1] == "manifest.json"} == {"weights", "engines"}

    def servers():
        pods = tenant.pods("server")
        return [each["containerID"] for pod in pods for each in pod["status"]["containerStatuses"]]

    def refused():
        resource = tenant.get("LLMDeployment", name)
        return "Secret typo" in message_of(resource) and resource

    before = servers()
    tenant.edit(name, {"model": {"uri": "s3://team/models/next", "secretName": "typo"}})
    resource = tenant.wait_until(refused, "the refusal")
    assert "s3://team/models/next" in message_of(resource)
    assert "mistyped-value" not in json.dumps(resource["status"])
    assert (resource["status"]["revision"], servers(), answer()) == (revision, before, case["answer"])

    tenant.edit(name, {"model": deployment["spec"]["model"], "backend": "pytorch"})
    check_that_a_second_pod_reuses_the_kernels(tenant, name, s3.client(door))
