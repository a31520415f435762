"""The pytorch backend: the real controller, Jobs, launcher and frontend, with a stand-in for trtllm-serve."""

import concurrent.futures
from pathlib import Path

import pytest
import yaml

from llm_operator.api.frontend import KV_CACHE_METRIC
from tests.standins.trtllm_image import (
    IMAGE_PLACE,
    PIXEL,
    QUESTION,
    WITH_IMAGE,
    expected,
    give_eyes,
)
from tests.support.statuses import conditions_of
from tests.support.tenant import message_of

pytest_plugins = ["tests.standins.fixtures"]
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

EXAMPLES = Path(__file__).parents[2] / "examples"
READ_METRICS = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8081/metrics').read().decode())"
# The stand-in answers at the length of the prompt, so this takes 6 s.
LONG_STREAM = {"prompt": [1000] * 3000, "max_tokens": 3000, "stream": True}


def kv_cache_use(tenant, pod):
    text = tenant.cluster.kubectl(
        "exec",
        f"--namespace={tenant.namespace}",
        pod,
        "--container=server",
        "--",
        "python3",
        "-c",
        READ_METRICS,
    )
    return float(text.partition(f"\n{KV_CACHE_METRIC} ")[2].split()[0])


@pytest.mark.long
def test_a_model_serves_without_a_build_drains_and_names_the_cause_of_a_failed_load(
    tenant, release_image, standins, smollm
):
    seeing = give_eyes(tenant.put_model("qwen2.5-7b", smollm))
    spec = yaml.safe_load((EXAMPLES / "images.yaml").read_text())["spec"]
    standins.hold_servers(tenant.namespace)
    tenant.apply("chat", spec | {"backend": "pytorch", "model": {"uri": "pvc://models/qwen2.5-7b"}})

    def loading():
        pod = tenant.pods("server")[0]
        return (
            "server is held" in tenant.kubectl("logs", pod["metadata"]["name"], "--container=server") and pod
        )

    assert conditions_of(tenant.wait_until(loading, "the server to load"))["Ready"]["status"] == "False"
    standins.release(tenant.namespace)
    plan = tenant.wait_for("chat")["status"]["plan"]
    assert (plan["backend"], plan["image"]) == ("pytorch", release_image)
    assert [len(tenant.jobs_ever(kind)) for kind in ("fetch", "build")] == [1, 0]
    answer = tenant.chat("chat", WITH_IMAGE).choices[0].message.content
    assert answer == expected(seeing, IMAGE_PLACE + QUESTION, PIXEL)[0]
    assert tenant.chat("chat", "word " * 30_000, max_tokens=4).usage.prompt_tokens > 30_000

    pod = tenant.pods("server")[0]["metadata"]["name"]
    assert kv_cache_use(tenant, pod) == 0
    standins.fail_servers(tenant.namespace, "Executor creation failed due to insufficient GPU memory.")
    with tenant.client("chat") as client, concurrent.futures.ThreadPoolExecutor() as pool:
        stream = client.completions.create(model="chat", **LONG_STREAM)
        reading = pool.submit(lambda: [chunk.choices[0].finish_reason for chunk in stream])
        # The server refreshes its gauges only when a request ends.
        client.completions.create(model="chat", prompt=[1000], max_tokens=1)
        assert tenant.wait_until(lambda: kv_cache_use(tenant, pod), "the cache's use") < 1
        tenant.kubectl("delete", "pod", pod, "--wait=false")
        assert not reading.done()
        assert reading.result()[-1] == "length"

    assert "spec.serving.kvCacheFraction" in message_of(tenant.wait_for("chat", "GpuOutOfMemory"))
