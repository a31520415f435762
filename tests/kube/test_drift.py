import pytest

from llm_operator.kube import credentials, drift


@pytest.mark.parametrize(
    ("live", "desired", "same"),
    [
        ({"a": 1, "defaulted": 2}, {"a": 1}, True),
        ({"a": 2}, {"a": 1}, False),
        ({}, {"annotations": {}, "readOnly": False}, True),
        ({"replicas": 1}, {"replicas": 0}, False),
        ({"requests": {"memory": "1Gi"}}, {"requests": {"memory": "1024Mi"}}, True),
        ({"value": "1Gi"}, {"value": "1024Mi"}, False),
        ({"containers": [{"name": "mesh"}, {"name": "ours"}]}, {"containers": [{"name": "ours"}]}, True),
        ({"containers": [{"name": "mesh"}]}, {"containers": [{"name": "ours"}]}, False),
        ({"command": ["a", "b"]}, {"command": ["a"]}, False),
        ({"selector": {"a": "1", "b": "2"}}, {"selector": {"a": "1"}}, False),
    ],
)
def test_only_a_real_difference_counts(live, desired, same):
    assert drift.contains(live, desired) == same


def test_a_field_that_is_no_longer_desired_is_noticed():
    before = drift.with_applied_hash({"metadata": {}, "spec": {"a": 1, "b": 2}})
    assert not drift.contains(before, drift.with_applied_hash({"metadata": {}, "spec": {"a": 1}}))


def test_the_users_own_kubeconfig_is_never_a_fallback(monkeypatch):
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(credentials.NoCluster, match="set KUBECONFIG"):
        credentials.load_configuration()
