"""How much the gateway and the controller grow under one tenant's patterns and uploads, against a real API server.

python -m benchmarks.tenants    # from the repository's root; exits with 1 if a target is missed
"""

import asyncio
import collections
import contextlib
import json
import subprocess
import sys
import time

import aiohttp

from benchmarks.controller import Meter, bring_to_ready, cluster, controller, create
from llm_operator.api.access import hash_of, new_token
from llm_operator.api.frontend import Ports
from llm_operator.api.schema import API_VERSION
from tests.gateway.pods import Pod
from tests.support.noisy_tenant import costly_deployments, costly_patterns, stalled_uploads
from tests.support.replica import free_port, get, wait_until

MOST_GROWTH_MIB = 100
REQUESTS = 500
POD_ADDRESS = "127.0.1.11"
NAMESPACES = ["team", "hog"]
TOKENS = {(at, name): new_token(at) for at in NAMESPACES for name in ("app", "uploader")}


def resource(kind, namespace, name, **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


def prepare(plane):
    """Each tenant gets keys and a model. The hog's filter is as large as a namespace's may be."""
    model, largest = {"uri": "hf://org/model"}, {"filter": {"denyPatterns": costly_patterns("")[:9]}}
    deployments = [
        resource("LLMDeployment", "team", "model-0", model=model),
        resource("LLMDeployment", "hog", "model-0", model=model, gateway=largest),
    ]
    asyncio.run(bring_to_ready(plane, deployments))
    create(
        plane,
        [resource("LLMAccessKey", at, name, sha256=hash_of(TOKENS[at, name], at)) for at, name in TOKENS],
    )
    pod = plane.client("kubectl", "get", "pod", "-n=team", "-l=app.kubernetes.io/component=server", "-o=name")
    status = json.dumps({"status": {"podIP": POD_ADDRESS, "podIPs": [{"ip": POD_ADDRESS}]}})
    plane.client("kubectl", "patch", pod.strip(), "-n=team", "--subresource=status", f"--patch={status}")


@contextlib.contextmanager
def gateway(plane):
    port, admin_port = free_port(), free_port()
    command = [
        sys.executable,
        "-m",
        "llm_operator",
        "gateway",
        f"--port={port}",
        f"--admin-port={admin_port}",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={"KUBECONFIG": str(plane.admin)}, **quiet) as process:
        try:
            wait_until(lambda: get(admin_port, "/readyz")[0] == 200, process)
            yield f"http://127.0.0.1:{port}", Meter(plane, process)
        finally:
            process.kill()


async def ask(http, namespace, prompt="Hello"):
    body = {"model": "model-0", "messages": [{"role": "user", "content": prompt}]}
    headers = {"Authorization": f"Bearer {TOKENS[namespace, 'app']}"}
    async with http.post("/v1/chat/completions", json=body, headers=headers) as response:
        await response.read()
        return response.status


async def use_the_filter(http):
    status = await ask(http, "hog", "id-0:x")
    assert status == 400, f"the last pattern to be compiled should deny the prompt, but it got {status}"


async def requests_during(url, trouble):
    """The other tenant's statuses and longest wait. It asks until the trouble is over."""
    pod, statuses, longest = Pod("pod", POD_ADDRESS), collections.Counter(), 0
    await pod.start(Ports())
    async with aiohttp.ClientSession(url) as http:
        making = asyncio.ensure_future(trouble(http))
        while statuses.total() < REQUESTS or not making.done():
            began = time.monotonic()
            statuses[await ask(http, "team")] += 1
            longest = max(longest, time.monotonic() - began)
            await asyncio.sleep(0.01)
        await making
    await pod.stop()
    return statuses, longest


def main():
    with cluster(NAMESPACES) as plane, controller(plane, 0) as controller_meter:
        prepare(plane)
        with gateway(plane) as (url, gateway_meter):
            meters, missed = (gateway_meter, controller_meter), False
            troubles = {
                "50 suspended deployments of 64 costly patterns": lambda _: asyncio.to_thread(
                    create, plane, costly_deployments("hog", 50)
                ),
                "Then a request that compiles the largest filter": use_the_filter,
            }
            before = [meter.lap_once_quiet().peak_mib for meter in meters]
            print(
                "| With 100 stalled uploads | Requests | Failed | Longest, s | Gateway, MiB | Controller, MiB |"
            )
            print("|---|---|---|---|---|---|")
            with stalled_uploads(url, TOKENS["hog", "uploader"]):
                for name, trouble in troubles.items():
                    statuses, longest = asyncio.run(requests_during(url, trouble))
                    peaks = [meter.lap_once_quiet().peak_mib for meter in meters]
                    growths = [peak - first for peak, first in zip(peaks, before, strict=True)]
                    failed = statuses.total() - statuses[200]
                    figures = " | ".join(f"{growth:+.0f}" for growth in growths)
                    print(
                        f"| {name} | {statuses.total():,} | {failed} | {longest:.2f} | {figures} |",
                        flush=True,
                    )
                    missed |= bool(failed) or max(growths) >= MOST_GROWTH_MIB
    print(f"\nTarget: no failure, and growth under {MOST_GROWTH_MIB} MiB{': missed' * missed}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
