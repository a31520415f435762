"""The routes of the custom metrics API. The API server authorises the user before it proxies a request."""

import time
from collections.abc import Collection
from datetime import UTC, datetime
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller.custom_metrics import GROUP, VERSION
from llm_operator.controller.decisions.pod_status import condition_of
from llm_operator.controller.decisions.snapshot import is_terminating, timestamp
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.scraping.parsing import GAUGES
from llm_operator.controller.scraping.samples import WINDOW_SECONDS, SampleStore
from llm_operator.kube.selectors import parse_selector

API_VERSION = f"{GROUP}/{VERSION}"
RESOURCES = [
    {
        "name": f"pods/{name}",
        "singularName": "",
        "namespaced": True,
        "kind": "MetricValueList",
        "verbs": ["get"],
    }
    for name in GAUGES
]


def _failure(status: HTTPStatus, message: str) -> web.Response:
    reason = status.phrase.replace(" ", "")
    body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": reason, "message": message}
    return web.json_response(body | {"code": status.value}, status=status)


def _value(pod: Object, metric: str, samples: SampleStore) -> Object | None:
    if is_terminating(pod) or condition_of(pod, "Ready").get("status") != "True":
        return None
    metadata = pod["metadata"]
    revision = metadata["labels"].get(labels.REVISION, "")
    mean = samples.mean(metadata["namespace"], revision, metadata["uid"], metric, time.monotonic())
    if mean is None:
        return None
    described = {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": metadata["namespace"],
        "name": metadata["name"],
    }
    return {
        "describedObject": described,
        "metric": {"name": metric},
        "timestamp": timestamp(datetime.now(UTC)),
        "windowSeconds": WINDOW_SECONDS,
        "value": f"{round(mean * 1000)}m",
    }


def application(cache: Cache, samples: SampleStore, allowed_names: Collection[str]) -> web.Application:
    """TLS has verified the client certificate. With no allowed names, any certificate of that CA is accepted."""

    @web.middleware
    async def only_the_api_server(request: web.Request, handler: Handler) -> web.StreamResponse:
        subject = (request.get_extra_info("peercert") or {}).get("subject", ())
        names = [value for part in subject for key, value in part if key == "commonName"]
        if allowed_names and not (names and names[-1] in allowed_names):
            return _failure(HTTPStatus.FORBIDDEN, "only the API server may ask")
        return await handler(request)

    async def discovery(_: web.Request) -> web.Response:
        body = {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION}
        return web.json_response(body | {"resources": RESOURCES})

    async def values(request: web.Request) -> web.Response:
        namespace, name, metric = (request.match_info[part] for part in ("namespace", "name", "metric"))
        if metric not in GAUGES:
            return _failure(HTTPStatus.NOT_FOUND, f"llm-operator serves only {' and '.join(GAUGES)}")
        try:
            selects = parse_selector(request.query.get("labelSelector", ""))
        except ValueError as error:
            return _failure(HTTPStatus.BAD_REQUEST, f"labelSelector: {error}")
        pods = cache.namespace(namespace).get("Pod", {})
        chosen = (
            pod for key, pod in pods.items() if name in ("*", key) and selects(pod["metadata"]["labels"])
        )
        items = [value for pod in chosen if (value := _value(pod, metric, samples))]
        if not items and name != "*":
            return _failure(HTTPStatus.NOT_FOUND, f"pod {name} is not ready, or has not reported {metric}")
        return web.json_response(
            {"apiVersion": API_VERSION, "kind": "MetricValueList", "metadata": {}, "items": items}
        )

    app = web.Application(middlewares=[only_the_api_server])
    app.router.add_get(f"/apis/{API_VERSION}", discovery)
    app.router.add_get(f"/apis/{API_VERSION}/namespaces/{{namespace}}/pods/{{name}}/{{metric}}", values)
    return app
