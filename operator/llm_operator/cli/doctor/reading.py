"""Reads what the checks need. Every request is a GET, and none is for a Secret."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import urlencode

from llm_operator.api import labels
from llm_operator.api.schema import API_VERSION, GROUP, Object
from llm_operator.cli.common import kubectl
from llm_operator.cli.common.yaml_files import Unreadable
from llm_operator.cli.doctor import facts, settings
from llm_operator.cli.doctor.facts import Facts, Objects, Release, Unread, known, name_of
from llm_operator.cli.doctor.settings import Settings, component_of, pod_labels
from llm_operator.hardware.nodes import Node, read_node
from llm_operator.hardware.resource_slices import read_slice
from llm_operator.kube.kinds import KINDS

Item = TypeVar("Item")
PAGE_SIZE = 1000
PARALLEL_READS = 8
_OURS = f"{labels.NAME}={labels.MANAGER}"
_APPS, _STORAGE, _DRA = "/apis/apps/v1", "/apis/storage.k8s.io/v1", "/apis/resource.k8s.io/v1"
_CRDS = [f"{kind.plural}.{GROUP}" for kind in KINDS.values() if kind.api_version == API_VERSION]
_OPTIONAL_APIS = (facts.LEADER_WORKER_SET, facts.MONITORING, facts.GATEWAY_API, facts.OPENSHIFT)


class Reader:
    """`kubectl get --raw` skips discovery and kubectl's own decoding, which is slow for thousands of nodes."""

    def __init__(self, context: str | None) -> None:
        self._context = context

    def get(self, path: str, what: str) -> Object | Unread | None:
        """None if there is no such object or API."""
        try:
            found = json.loads(kubectl.get_raw(path, self._context, f"read {what}"))
        except kubectl.KubectlError as error:
            return None if "(NotFound)" in error.message else Unread(what, error.message)
        except ValueError:
            found = None
        return found if isinstance(found, dict) else Unread(what, f"The answer to {path} is not Kubernetes'.")

    def each(
        self, root: str, plural: str, keep: Callable[[Object], Item], namespace: str = "", selector: str = ""
    ) -> list[Item] | Unread:
        path = f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"
        query = {"limit": str(PAGE_SIZE)} | ({"labelSelector": selector} if selector else {})
        items: list[Item] = []
        while True:
            page = self.get(f"{path}?{urlencode(query)}", f"{plural} in {namespace}" if namespace else plural)
            if page is None or isinstance(page, Unread):
                return page or items
            items += map(keep, page.get("items") or [])
            if not (token := page.get("metadata", {}).get("continue")):
                return items
            query["continue"] = token

    def all(self, root: str, plural: str, namespaces: Iterable[str] = (), selector: str = "") -> Objects:
        """Of the whole cluster, unless namespaces are given."""
        return _joined(lambda name: self.each(root, plural, _trimmed, name, selector), [*namespaces] or [""])

    def named(self, root: str, plural: str, names: Iterable[str]) -> Objects:
        def one(name: str) -> Objects:
            found = self.get(f"{root}/{plural}/{name}", plural)
            return found if isinstance(found, Unread) else [found] if found else []

        return _joined(one, names)

    def resources(self, api_version: str) -> set[str] | Unread:
        found = self.get(f"/apis/{api_version}", f"the API {api_version}") or {}
        return found if isinstance(found, Unread) else {each["name"] for each in found.get("resources", [])}


def _joined(read: Callable[[str], Objects], names: Iterable[str]) -> Objects:
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        parts = list(pool.map(read, names))
    unread = next((part for part in parts if isinstance(part, Unread)), None)
    return unread or [item for part in parts for item in known(part)]


def _trimmed(item: Object) -> Object:
    item["metadata"].pop("managedFields", None)
    return item


def _node(item: Object) -> tuple[Node, str]:
    return read_node(item), item.get("status", {}).get("nodeInfo", {}).get("kubeletVersion", "")


def _version(reader: Reader) -> str:
    found = reader.get("/version", "the cluster's version")
    if isinstance(found, dict) and "gitVersion" in found:
        return str(found["gitVersion"])
    cause = found.cause if isinstance(found, Unread) else "The server is not a Kubernetes API server."
    raise Unreadable(
        f"No cluster was checked. {cause}\nCheck that `kubectl version` reaches the cluster, or choose another"
        " with --context or KUBECONFIG."
    )


def _release(reader: Reader, namespace: str, name: str | None) -> Release:
    everywhere = reader.all(_APPS, "deployments", selector=_OURS)
    hidden = everywhere if isinstance(everywhere, Unread) else None
    deployments = reader.all(_APPS, "deployments", [namespace], _OURS) if hidden else everywhere
    if isinstance(deployments, Unread):
        return Release(namespace, deployments, unread_others=deployments, unread_agent=deployments)
    controllers = [each for each in deployments if component_of(each) == "controller"]
    here = [each for each in controllers if each["metadata"]["namespace"] == namespace]
    controller = next((each for each in here if name in (None, each["metadata"]["name"])), None)
    others = {name_of(each): settings.watched_by(each) for each in controllers if each is not controller}
    release = Release(namespace, controller, others=others, unread_others=hidden)
    return _with_workloads(reader, release, controller, deployments) if controller else release


def _with_workloads(
    reader: Reader, release: Release, controller: Object, deployments: list[Object]
) -> Release:
    namespace, name = release.namespace, controller["metadata"]["name"]
    # No selector: the pre-pull DaemonSets have the release's labels only on their pods.
    more = [reader.all(_APPS, plural, [namespace]) for plural in ("daemonsets", "statefulsets")]
    own = {labels.NAME: labels.MANAGER, labels.INSTANCE: name}
    # Argo CD may overwrite a workload's own instance label with its Application's name, but not the pods'.
    workloads = [
        each
        for each in (*deployments, *(item for part in more for item in known(part)))
        if each["metadata"]["namespace"] == namespace and own.items() <= pod_labels(each).items()
    ]
    # A large cluster has a pod of the agent on each GPU node, so pods are read only to explain a fault.
    is_short = any(ready < wanted for ready, wanted in map(facts.pod_counts, workloads))
    pods = reader.all("/api/v1", "pods", [namespace], f"{_OURS},{labels.INSTANCE}={name}") if is_short else []
    return replace(
        release,
        workloads=workloads,
        unread=[part for part in more if isinstance(part, Unread)],
        pods=known(pods),
        unread_agent=more[0] if isinstance(more[0], Unread) else None,
    )


def _network(reader: Reader) -> tuple[Objects, Objects]:
    daemon_sets = reader.all(_APPS, "daemonsets")
    homes = [
        each["metadata"]["namespace"] for each in known(daemon_sets) if each["metadata"]["name"] == "cilium"
    ]
    config = reader.named(f"/api/v1/namespaces/{homes[0]}", "configmaps", ["cilium-config"]) if homes else []
    return daemon_sets, config


def read_facts(context: str | None, namespace: str, name: str | None, values: Settings | None) -> Facts:
    reader = Reader(context)
    version = _version(reader)
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        nodes = pool.submit(reader.each, "/api/v1", "nodes", _node)
        slices = pool.submit(reader.each, _DRA, "resourceslices", read_slice)
        device_classes = pool.submit(reader.all, _DRA, "deviceclasses")
        storage_classes = pool.submit(reader.all, _STORAGE, "storageclasses")
        csi_drivers = pool.submit(reader.all, _STORAGE, "csidrivers")
        api_services = pool.submit(reader.all, "/apis/apiregistration.k8s.io/v1", "apiservices")
        crds = pool.submit(reader.named, "/apis/apiextensions.k8s.io/v1", "customresourcedefinitions", _CRDS)
        network = pool.submit(_network, reader)
        apis = {api: pool.submit(reader.resources, api) for api in _OPTIONAL_APIS}
        release = _release(reader, namespace, name)
        if values is not None:
            release = replace(release, unread_agent=None)
        elif isinstance(release.controller, dict):
            values = settings.from_release(release.controller, release.workloads)
            release = replace(release, has_readable_settings=values is not None)
        values = values or Settings()
        watched = values.watch_namespaces
        claims = pool.submit(reader.all, "/api/v1", "persistentvolumeclaims", watched)
        deployments = pool.submit(reader.all, f"/apis/{API_VERSION}", "llmdeployments", watched)
        namespaces = (
            reader.named("/api/v1", "namespaces", dict.fromkeys((namespace, *watched)))
            if watched
            else reader.all("/api/v1", "namespaces")
        )
    daemon_sets, cilium_config = network.result()
    return Facts(
        now=datetime.now(UTC),
        version=version,
        settings=values,
        release=release,
        nodes=nodes.result(),
        slices=slices.result(),
        device_classes=device_classes.result(),
        storage_classes=storage_classes.result(),
        csi_drivers=csi_drivers.result(),
        claims=claims.result(),
        api_services=api_services.result(),
        daemon_sets=daemon_sets,
        cilium_config=cilium_config,
        namespaces=namespaces,
        crds=crds.result(),
        deployments=deployments.result(),
        apis={api: found.result() for api, found in apis.items()},
    )
