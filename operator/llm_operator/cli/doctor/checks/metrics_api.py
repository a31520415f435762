"""The APIServices that autoscaling needs, and any that is down."""

from collections.abc import Iterator

from llm_operator.api.schema import Object
from llm_operator.cli.doctor.facts import Facts, Finding, Unread, known, name_of, names_of
from llm_operator.controller.custom_metrics import GROUP
from llm_operator.controller.decisions.pod_status import condition_of
from llm_operator.controller.helm_release import METRICS_API_SUFFIX

_RESOURCE_METRICS = "metrics.k8s.io"


def check(facts: Facts) -> Iterator[Finding]:
    if isinstance(facts.api_services, Unread):
        yield facts.api_services.finding("whether the metrics API is free and reachable")
        return
    services = [each for each in facts.api_services if each["spec"].get("service")]
    yield from (_dead(each, facts) for each in services if not _is_available(each))
    custom = [each for each in services if each["spec"].get("group") == GROUP]
    yield from (_provider(each, facts) for each in custom if _is_available(each))
    if not custom:
        yield _unregistered(facts)
    if isinstance(facts.deployments, Unread):
        yield facts.deployments.finding("which metrics deployments scale on")
    on_cpu = names_of(each for each in known(facts.deployments) if "CPU" in _metrics(each))
    if on_cpu and not any(each["spec"].get("group") == _RESOURCE_METRICS for each in services):
        message = f"Deployments autoscale on CPU, and nothing serves {_RESOURCE_METRICS}."
        yield Finding("error", "NoMetricsServer", message, "Install metrics-server.", on_cpu)


def _is_available(service: Object) -> bool:
    return condition_of(service, "Available").get("status") == "True"


def _backend(service: Object) -> str:
    return "{namespace}/{name}".format_map(service["spec"]["service"])


def _release_behind(service: Object) -> str | None:
    """The release that would have a Service of this name."""
    backend = _backend(service)
    return backend.removesuffix(METRICS_API_SUFFIX) if backend.endswith(METRICS_API_SUFFIX) else None


def _is_ours(service: Object, facts: Facts) -> bool:
    controller = facts.release.controller
    return isinstance(controller, dict) and _release_behind(service) == name_of(controller)


def _metrics(deployment: Object) -> set[str]:
    scaling = deployment["spec"].get("autoscaling")
    return (
        {each["type"] for each in scaling.get("metrics") or [{"type": "Concurrency"}]} if scaling else set()
    )


def _open_the_port(facts: Facts) -> str:
    return (
        f"Let the control plane reach port {facts.settings.metrics_api_port} of the controller's pods, or set"
        " controller.metricsApiPort to a port that it can reach."
    )


def _dead(service: Object, facts: Facts) -> Finding:
    name, cause = name_of(service), condition_of(service, "Available").get("message") or "it reports no cause"
    stops_scaling = service["spec"].get("group") in (GROUP, _RESOURCE_METRICS)
    effect = "No namespace can be deleted" + (
        ", and nothing scales on its metrics." if stops_scaling else "."
    )
    repair = (
        f"Repair the Service {_backend(service)}. If it is gone for good: kubectl delete apiservice {name}"
    )
    return Finding(
        "error" if stops_scaling else "warning",
        "ApiServiceUnavailable",
        f"The APIService {name} is unavailable: {cause.rstrip('.')}. {effect}",
        _open_the_port(facts) if _is_ours(service, facts) else repair,
    )


def _provider(service: Object, facts: Facts) -> Finding:
    if _is_ours(service, facts):
        return Finding("ok", "MetricsApiServed", "The API server reaches the operator's custom metrics API.")
    if (other := _release_behind(service)) in facts.release.others:
        return Finding(
            "warning",
            "MetricsApiForeign",
            f"The release {other} serves {GROUP} for its own deployments, and a cluster has only one such API."
            " This release's cannot scale on Concurrency or KVCache.",
            "Set controller.metricsApiPort to 0. To scale on those metrics, set it on every release, and install"
            " prometheus-adapter with examples/prometheus-adapter-values.yaml.",
        )
    if other and facts.release.unread_others:
        return facts.release.unread_others.finding(f"whether {_backend(service)} is a release's metrics API")
    return Finding(
        "warning" if facts.settings.metrics_api_port else "unknown",
        "MetricsApiForeign",
        f"{_backend(service)} serves {GROUP}, and a cluster has only one such API. Deployments scale on"
        " Concurrency and KVCache only if it serves their metrics.",
        "Give that adapter the rules in examples/prometheus-adapter-values.yaml, and set"
        " controller.metricsApiPort to 0.",
    )


def _unregistered(facts: Facts) -> Finding:
    deployments = known(facts.deployments)
    cut_off = [
        d for d in deployments if condition_of(d, "Autoscaling").get("reason") == "MetricsApiUnavailable"
    ]
    if cut_off:
        message = "The operator withdrew its metrics API, as the API server could not reach it."
        return Finding("error", "MetricsApiWithdrawn", message, _open_the_port(facts), names_of(cut_off))
    if not facts.settings.metrics_api_port:
        users = names_of(each for each in deployments if _metrics(each) - {"CPU"})
        message = f"Nothing serves {GROUP}, so no deployment can scale on Concurrency or KVCache."
        fix = "Set controller.metricsApiPort to 10250, or install prometheus-adapter."
        return Finding("error" if users else "warning", "NoMetricsApi", message, fix, users)
    return Finding(
        "unknown",
        "MetricsApiNotRegistered",
        f"No other adapter serves {GROUP}. Whether the control plane reaches port"
        f" {facts.settings.metrics_api_port} of pods shows only once a deployment autoscales.",
        "Run doctor again after you apply a deployment with spec.autoscaling.",
    )
