"""What the plan makes of a ResourceQuota, against what the API server's admission makes of it."""

import json

import pytest

from llm_operator.local.subprocesses import LocalError
from tests.planning.fleet.test_quotas import BUCKET, by_class, request, workloads
from tests.support.cluster import new_namespace
from tests.support.deployments import pod_of


@pytest.fixture
def refusal(bare_cluster):
    """Why a workload's pod is not admitted under a quota, in a dry run."""
    with new_namespace(bare_cluster) as namespace:

        def refusal(quota, workload):
            bare_cluster.apply(
                {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": quota},
                namespace,
            )

            def is_counted():
                stored = bare_cluster.get("ResourceQuota", "team", namespace)
                return stored["status"].get("hard") == stored["spec"]["hard"]

            bare_cluster.wait_until(is_counted, what="the quota's status")
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": pod_of(workload)}
            try:
                bare_cluster.kubectl(
                    "create", "--dry-run=server", "-f-", "-n", namespace, stdin=json.dumps(pod)
                )
            except LocalError as error:
                return str(error)
            return ""

        yield refusal


def test_every_pod_is_admitted_under_the_least_cpu_quota_that_the_plan_takes(refusal):
    hard, edits = {"requests.cpu": "4", "limits.cpu": "4"}, BUCKET | {"engine.quantization.format": "fp8"}
    assert [refusal({"hard": hard}, each) for each in workloads(hard, edits)] == [""] * 5
    assert "must specify limits.cpu" in refusal({"hard": hard}, workloads({}, edits)[-1])


@pytest.mark.parametrize(
    "scopes",
    [
        {"scopes": ["Terminating"]},
        {"scopes": ["NotTerminating", "NotBestEffort"]},
        {"scopes": ["CrossNamespacePodAffinity"]},
        by_class("In", "system-cluster-critical"),
        by_class("NotIn", "system-cluster-critical"),
        by_class("DoesNotExist"),
    ],
)
def test_a_scope_counts_the_pods_that_the_plan_expects(refusal, scopes):
    hard, edits = {"requests.cpu": "0"}, {"pod.priorityClassName": "system-cluster-critical"}
    *_, build, server = workloads({}, edits)
    for workload, job in ((build, True), (server, False)):
        expected = request(hard, edits, **scopes).quota_limit("requests.cpu", job=job) is not None
        assert ("exceeded quota" in refusal({"hard": hard} | scopes, workload)) == expected
