"""The chart's values that `doctor` checks a cluster against: from a file, or as an installed release shows them."""

import contextlib
import io
import json
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.api.settings import VARIABLE, Platform
from llm_operator.cli.common import inputs, kubectl
from llm_operator.cli.common.yaml_files import Document, Unreadable, name_of, parse_documents, read_bytes

_TYPES = {bool: "true or false", int: "a number", str: "a string", list: "a list"}


@dataclass(frozen=True)
class Settings:
    source: str = "the chart's defaults"
    platform: Platform = field(default_factory=lambda: Platform(has_gateway=True))
    watch_namespaces: tuple[str, ...] = ()
    installs_crds: bool = True
    metrics_api_port: int = 10250
    # The agent is privileged, or mounts a hostPath.
    agent_needs_host: bool = False
    # Pods run as user 1000, even where the cluster assigns user ids.
    has_fixed_user: bool = False
    monitoring: bool = False
    alerts: bool = False
    http_route: bool = False


def from_values(file: BinaryIO) -> Settings:
    name, data = name_of(file), read_bytes(file, inputs.MAX_MANIFEST_MIB)
    copy = io.BytesIO(data)
    copy.name = name
    platform, values = inputs.read_platform(copy), next(iter(parse_documents(data, name)), None)

    def value(path: str, default: Any) -> Any:
        return _value(values, path.split("."), default) if values else default

    try:
        watched = tuple(kubectl.namespace_name(str(each)) for each in value("watchNamespaces", []))
    except ValueError as error:
        raise Unreadable(f"{name}: watchNamespaces: {error}.") from error
    return Settings(
        source=name,
        platform=platform,
        watch_namespaces=watched,
        installs_crds=value("installCRDs", True),
        metrics_api_port=value("controller.metricsApiPort", Settings.metrics_api_port),
        agent_needs_host=value("agent.enabled", True)
        and bool(value("agent.privileged", False) or value("agent.driverHostPath", "")),
        has_fixed_user=not value("platform.assignedUserIds", True),
        monitoring=value("monitoring.enabled", False),
        alerts=value("monitoring.enabled", False) and value("monitoring.alerts.enabled", True),
        http_route=platform.has_gateway and value("gateway.httpRoute.enabled", False),
    )


def _value(values: Document, path: list[str], default: Any) -> Any:
    found: Any = values.content
    for depth, key in enumerate(path):
        if not isinstance(found, dict):
            raise Unreadable(f"{values.location(path[:depth])}: {'.'.join(path[:depth])} must be a mapping.")
        if (found := found.get(key)) is None:
            return default
    if type(found) is not type(default):
        raise Unreadable(f"{values.location(path)}: {'.'.join(path)} must be {_TYPES[type(default)]}.")
    return found


def pod_labels(workload: Object) -> dict[str, str]:
    return dict(workload["spec"]["template"]["metadata"].get("labels", {}))


def component_of(workload: Object) -> str:
    return pod_labels(workload).get(labels.COMPONENT, "")


def _flag_values(controller: Object, name: str) -> tuple[str, ...]:
    command = controller["spec"]["template"]["spec"]["containers"][0].get("command", [])
    return tuple(word.removeprefix(f"{name}=") for word in command if word.startswith(f"{name}="))


def watched_by(controller: Object) -> tuple[str, ...]:
    """Empty if it watches every namespace."""
    return _flag_values(controller, "--watch-namespace")


def from_release(controller: Object, workloads: list[Object]) -> Settings | None:
    """None if the release is of a version whose settings cannot be read. Helm's own record is a Secret."""
    pod = controller["spec"]["template"]["spec"]
    given = {each["name"]: each.get("value", "") for each in pod["containers"][0].get("env", [])}
    agents = [each["spec"]["template"]["spec"] for each in workloads if component_of(each) == "agent"]
    ports = _flag_values(controller, "--metrics-api-port")
    with contextlib.suppress(ValueError):
        return Settings(
            source=f"the release {controller['metadata']['name']}",
            platform=Platform.from_any_release(json.loads(given.get(VARIABLE, "").replace("$$", "$"))),
            watch_namespaces=watched_by(controller),
            metrics_api_port=int(ports[0]) if ports else Settings.metrics_api_port,
            agent_needs_host=any(map(_needs_host, agents)),
            has_fixed_user="runAsUser" in pod.get("securityContext", {}),
        )
    return None


def _needs_host(pod: Object) -> bool:
    is_privileged = any(each.get("securityContext", {}).get("privileged") for each in pod["containers"])
    return is_privileged or any("hostPath" in volume for volume in pod.get("volumes", []))
