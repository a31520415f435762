"""`local run`: applies a manifest, waits until each LLMDeployment is ready, and sends it a prompt."""

import json
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any

from llm_operator.api.facts import Task
from llm_operator.api.plan import Plan
from llm_operator.local.cluster import Cluster
from llm_operator.local.subprocesses import LocalError, Progress, wait_for

KIND = "LLMDeployment"
ANSWER_TOKENS = 128


@dataclass(frozen=True)
class Readiness:
    phase: str
    message: str
    ready: bool = False
    stalled: bool = False


def readiness_of(deployment: dict[str, Any]) -> Readiness | None:
    """None while the status is missing or describes an earlier generation."""
    status = deployment.get("status", {})
    if status.get("observedGeneration") != deployment["metadata"]["generation"]:
        return None
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    stalled, ready = (conditions.get(name, {}) for name in ("Stalled", "Ready"))
    if stalled.get("status") == "True":
        return Readiness(status.get("phase", ""), stalled.get("message", ""), stalled=True)
    return Readiness(status.get("phase", ""), ready.get("message", ""), ready=ready.get("status") == "True")


def apply(cluster: Cluster, manifest: str) -> list[dict[str, Any]]:
    """Returns the LLMDeployments among the applied objects."""
    applied = json.loads(cluster.kubectl("apply", "--filename=-", "--output=json", stdin=manifest))
    return [each for each in applied.get("items", [applied]) if each["kind"] == KIND]


def follow(cluster: Cluster, deployment: dict[str, Any], progress: Progress) -> Task:
    """Reports each change, and returns the deployment's task when it is ready."""
    name, namespace = deployment["metadata"]["name"], deployment["metadata"]["namespace"]
    path = f"/apis/{deployment['apiVersion']}/namespaces/{namespace}/llmdeployments/{name}"
    api, reported = cluster.api(), None
    while not (reported and reported.ready):
        time.sleep(0.2)
        now = readiness_of(api.call("GET", path))
        if now and now.stalled:
            raise LocalError(f"{name}: {now.message}")
        if now and now != reported:
            progress(f"{name}: {now.phase}" + (f": {now.message}" if now.message else ""))
            reported = now
    return Plan.from_json(api.call("GET", path)["status"]["plan"]).engine.task


def ask(base_url: str, prompt: str, task: Task) -> str:
    """A chat model's answer, the prompt's embedding, or the score of each further line against the first."""
    # A Service lags a moment behind its pods' readiness.
    wait_for("the Service", lambda: _call(f"{base_url}/models"), timeout=30)
    model = {"model": _call(f"{base_url}/models")["data"][0]["id"]}
    if task == "Embed":
        return json.dumps(_call(f"{base_url}/embeddings", model | {"input": prompt})["data"][0]["embedding"])
    if task == "Rerank":
        query, *documents = prompt.strip().split("\n")
        documents = documents or [query]
        results = _call(f"{base_url}/rerank", model | {"query": query, "documents": documents})["results"]
        return "\n".join(f"{each['relevance_score']:.4f} {documents[each['index']]}" for each in results)
    request = model | {
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": ANSWER_TOKENS,
        "temperature": 0,
    }
    return str(_call(f"{base_url}/chat/completions", request)["choices"][0]["message"]["content"])


def _call(url: str, body: object = None) -> Any:
    content = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, content, {"Content-Type": "application/json"})
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(request, timeout=300) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        raise LocalError(
            f"the model answered {error.code}: {error.read().decode(errors='replace')}"
        ) from error
    except OSError as error:
        raise LocalError(f"the model did not answer: {error}") from error
