"""Runs the chart's pre-pull pods on the GPU nodes where plans use their images.

The chart has a PodTemplate for each image, and owns the DaemonSet through it. A plan only chooses among
those templates and among the labels of existing nodes, so nothing that a tenant wrote is run.
"""

import asyncio
import contextlib
import logging
from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from llm_operator.api import labels
from llm_operator.api.plan import Gpus
from llm_operator.api.schema import Object
from llm_operator.api.settings import Platform
from llm_operator.controller.decisions.snapshot import lookup
from llm_operator.controller.helm_release import Release
from llm_operator.controller.informer.cache import Cache
from llm_operator.hardware.nodes import Node
from llm_operator.kube import drift
from llm_operator.kube.client import REQUEST_ERRORS, Client
from llm_operator.kube.kinds import Reference
from llm_operator.manifests.serving.image_pull import has_gpus

log = logging.getLogger(__name__)

COMPONENT = "prepull"
INTERVAL_SECONDS = 15

# By image: node selector terms.
Terms = Mapping[str, list[Object]]


def terms_by_image(deployments: Iterable[Object], nodes: Mapping[str, Node], platform: Platform) -> Terms:
    """Of the plans in service and those that are being rolled out."""
    wanted: dict[tuple[str, str], Gpus] = {}
    for deployment in deployments:
        for path in (("status", "plan"), ("status", "served", "plan")):
            image, gpu = lookup(deployment, *path, "image"), lookup(deployment, *path, "gpu")
            if isinstance(image, str) and isinstance(gpu, dict) and (key := (image, repr(gpu))) not in wanted:
                with contextlib.suppress(ValidationError):
                    wanted[key] = Gpus.from_any_release(gpu)
    found: dict[str, dict[str, Object]] = {}
    for (image, _), gpus in wanted.items():
        found.setdefault(image, {}).update({repr(term): term for term in _terms(gpus, nodes, platform)})
    return {image: [terms[key] for key in sorted(terms)] for image, terms in found.items()}


def _terms(gpus: Gpus, nodes: Mapping[str, Node], platform: Platform) -> list[Object]:
    """By labels where the plan has any, as those also select the nodes that an autoscaler adds."""
    if not (pairs := gpus.node_selector.items()):
        names = (name for name, node in nodes.items() if has_gpus(node, gpus))
        return [{"matchFields": [_is("metadata.name", name)]} for name in names]
    known = [*(node.labels for node in nodes.values()), *(pool.node_selector for pool in platform.gpu_pools)]
    exists = any(pairs <= each.items() for each in known)
    return [{"matchExpressions": [_is(*pair) for pair in sorted(pairs)]}] if exists else []


def _is(key: str, value: str) -> Object:
    return {"key": key, "operator": "In", "values": [value]}


def daemon_set(template: Object, wanted: Terms) -> Object | None:
    """None if no plan uses the template's image."""
    metadata, pod = template["metadata"], template["template"]
    terms = wanted.get(metadata.get("annotations", {}).get(labels.IMAGE))
    if not terms:
        return None
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    }
    owner = {"apiVersion": "v1", "kind": "PodTemplate", "name": metadata["name"], "uid": metadata["uid"]}
    own = pod["metadata"]["labels"]
    made = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {
            "name": metadata["name"],
            "namespace": metadata["namespace"],
            "labels": {labels.COMPONENT: COMPONENT},
            "ownerReferences": [owner],
        },
        "spec": {
            "selector": {"matchLabels": own},
            # The pods serve nothing, and one that cannot pull must not hold up the others.
            "updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}},
            "template": {"metadata": {"labels": own}, "spec": pod["spec"] | {"affinity": affinity}},
        },
    }
    return drift.with_applied_hash(made)


async def sync(client: Client, release: Release, terms: Terms) -> None:
    own = {"labelSelector": f"{labels.INSTANCE}={release.name},{labels.COMPONENT}={COMPONENT}"}
    async for _, templates in client.pages(Reference("PodTemplate", release.namespace), own):
        for template in templates:
            live = await client.get(Reference("DaemonSet", release.namespace, template["metadata"]["name"]))
            if wanted := daemon_set(template, terms):
                if not drift.contains(live, wanted):
                    await client.apply(wanted)
            elif live:
                await client.delete(live)


async def keep(client: Client, release: Release, cache: Cache, platform: Platform) -> None:
    while platform.prepull.enabled:
        try:
            await sync(client, release, terms_by_image(cache.all("LLMDeployment"), cache.nodes, platform))
        except REQUEST_ERRORS as error:
            log.warning("The DaemonSets that pull runtime images cannot be written: %r", error)
        await asyncio.sleep(INTERVAL_SECONDS)
