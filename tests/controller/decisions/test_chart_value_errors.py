"""Trouble that comes from the chart's values is not reported as the tenant's."""

import pytest

from llm_operator.api.settings import Platform
from llm_operator.controller.decisions.chart_value_errors import attributed

PROXY = {"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}}
BUCKET = {"store": {"uri": "s3://engines/all/", "secretName": "bucket"}}
RUNTIME = Platform().runtime_images[0].image


@pytest.mark.parametrize(
    ("values", "reason", "message", "field"),
    [
        (
            {"serviceAccountName": "llm"},
            "PodNotCreated",
            'serviceaccount "llm" not found',
            "serviceAccountName",
        ),
        (BUCKET, "PodNotStarted", 'secret "bucket" not found', "store.secretName"),
        (
            BUCKET,
            "BucketNotFound",
            "The bucket engines of s3://engines/all/default does not exist",
            "store.uri",
        ),
        (
            {"store": {"storageClassName": "nfs"}},
            "ClaimPending",
            "(storage class nfs, ",
            "store.storageClassName",
        ),
        (
            {"multiNode": {"rdmaResource": "rdma/ib"}},
            "Unschedulable",
            "Insufficient rdma/ib.",
            "multiNode.rdma",
        ),
        (
            {"transfers": {"env": [PROXY]}},
            "SecretOrConfigMapMissing",
            'secret "proxy" not found',
            "transfers.env",
        ),
        (
            {"multiNode": {"env": [PROXY]}},
            "SecretOrConfigMapMissing",
            'secret "proxy" not found',
            "multiNode.env",
        ),
        ({"transfers": {"env": [PROXY]}}, "BucketUnreachable", "s3://a cannot be reached", "transfers.env"),
        (
            {"transfers": {"hubEndpoint": "https://a"}},
            "HubUnreachable",
            "It answered 502",
            "transfers.hubEndpoint",
        ),
        (
            {"transfers": {"caBundle": "other"}},
            "HubUnreachable",
            "certificate verify failed",
            "transfers.caBundle",
        ),
        (
            {"imageRegistry": "a.corp/"},
            "ImageNotPulled",
            "cannot pull a.corp/nvidia/triton:1: no",
            "imageRegistry",
        ),
        ({}, "ImageNotPulled", f"cannot pull {RUNTIME}: no", "runtimeImages"),
        ({}, "ImageNotPulled", "cannot pull llm-operator:0.1.0: no", "imagePullSecrets"),
    ],
)
def test_the_charts_value_is_named_once_and_only_for_its_reasons(values, reason, message, field):
    platform = Platform.from_json(values)
    told = attributed(reason, message, {}, platform)
    assert (told.startswith("For the platform team"), f"platform.{field}" in told) == (True, True)
    assert told.endswith(message)
    assert attributed(reason, told, {}, platform) == told
    assert attributed("ModelGated", message, {}, platform) == message


@pytest.mark.parametrize(
    ("spec", "reason", "message"),
    [
        ({"model": {"secretName": "bucket"}}, "PodNotStarted", 'secret "bucket" not found'),
        ({}, "PodNotStarted", 'secret "my-bucket" not found'),
        ({}, "BucketNotFound", "The bucket models of s3://models/a does not exist"),
        ({"build": {"env": [{"name": "HF_ENDPOINT", "value": "https://b"}]}}, "HubUnreachable", "No answer"),
        ({"image": RUNTIME}, "ImageNotPulled", f"cannot pull {RUNTIME}: no"),
    ],
)
def test_what_the_tenant_chose_stays_the_tenants(spec, reason, message):
    platform = Platform.from_json(BUCKET | {"transfers": {"hubEndpoint": "https://a"}})
    assert attributed(reason, message, spec, platform) == message


def test_the_condition_and_the_event_name_a_mirror_that_does_not_answer(world):
    world.platform = Platform.from_json({"transfers": {"hubEndpoint": "https://hub.corp"}})
    world.apply({})
    world.fail_job("inspect", "HubUnreachable", retry=True)
    for told in (world.ready(), world.events[-1]):
        assert (told["reason"], "platform.transfers.hubEndpoint" in told["message"]) == (
            "HubUnreachable",
            True,
        )
