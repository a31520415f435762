"""The real API server, when it cannot reach the controller's metrics API."""

from datetime import UTC, datetime, timedelta

import pytest

from llm_operator.controller.custom_metrics.registration import API_SERVICE
from llm_operator.controller.decisions.snapshot import timestamp
from llm_operator.local.cluster import RELEASE
from tests.support.cluster import new_namespace
from tests.support.statuses import conditions_of

pytest_plugins = ["tests.standins.fixtures"]


@pytest.mark.alone
@pytest.mark.long
def test_an_unreachable_apiservice_is_withdrawn_and_the_condition_says_why(tenant, llama):
    cluster, api = tenant.cluster, tenant.api

    def lead_to(port):
        path = f"/api/v1/namespaces/{RELEASE}/services/{RELEASE}-metrics-api"
        api.call("PATCH", path, {"spec": {"ports": [{"name": "https", "port": 443, "targetPort": port}]}})

    def available():
        return conditions_of(api.call("GET", API_SERVICE.path))["Available"]

    def autoscaling():
        return conditions_of(tenant.get("LLMDeployment", "chat"))["Autoscaling"]

    lead_to(9)  # nothing listens there
    try:
        tenant.apply("chat", llama | {"autoscaling": {"maxReplicas": 2}})
        tenant.wait_until(lambda: available()["reason"] == "FailedDiscoveryCheck", "the API server to fail")
        # It keeps this time for as long as the status stays.
        earlier = {"lastTransitionTime": timestamp(datetime.now(UTC) - timedelta(minutes=5))}
        api.call("PATCH", f"{API_SERVICE.path}/status", {"status": {"conditions": [available() | earlier]}})

        tenant.wait_until(lambda: not cluster.get("apiservice", API_SERVICE.name), "it to be withdrawn", 30)
        with new_namespace(cluster) as namespace:
            tenant.wait_until(lambda: "is withdrawn" in autoscaling()["message"], "the condition")
        tenant.wait_until(lambda: not cluster.get("namespace", namespace), "a namespace to go")
        assert (autoscaling()["status"], autoscaling()["reason"]) == ("False", "MetricsApiUnavailable")
        assert "port 10250" in autoscaling()["message"]
    finally:
        lead_to("metrics-api")
        cluster.restart_controller()  # a new leader tries at once
    tenant.wait_until(lambda: available()["status"] == "True", "it to be back")
    tenant.wait_until(lambda: autoscaling()["reason"] != "MetricsApiUnavailable", "the condition to clear")
