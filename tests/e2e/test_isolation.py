"""What the chart's roles let a tenant do, as the real API server decides it. No model is needed."""

import json

import pytest

from llm_operator.api.schema import GROUP
from llm_operator.local.subprocesses import LocalError
from tests.support.deployments import manifest, objects_for

READ, WRITE = {"get", "list", "watch"}, {"create", "update", "patch", "delete", "deletecollection"}
KINDS = ("llmdeployments", "llmbatchjobs", "llmaccesskeys")
VIEW = dict.fromkeys((*KINDS, "llmengines"), READ) | {
    part: {"get"}
    for part in ("llmdeployments/scale", "llmdeployments/status", "llmbatchjobs/status", "llmengines/status")
}
EDIT = VIEW | dict.fromkeys(KINDS, READ | WRITE) | {"llmdeployments/scale": {"get", "update", "patch"}}


class User:
    """Has one of Kubernetes' own roles in the tenant's namespace."""

    def __init__(self, tenant, role):
        self.tenant, self.name = tenant, f"{tenant.namespace}-{role}"
        tenant.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={self.name}")
        tenant.wait_until(self.rights, f"the rights of {role}")

    def kubectl(self, *arguments, stdin=None):
        options = (f"--as={self.name}", f"--namespace={self.tenant.namespace}")
        return self.tenant.cluster.kubectl(*arguments, *options, stdin=stdin and json.dumps(stdin))

    def rights(self, namespace=None):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        review["spec"] = {"namespace": namespace or self.tenant.namespace}
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
        answer = self.tenant.cluster.kubectl(
            "create", f"--raw={path}", "--filename=-", f"--as={self.name}", stdin=json.dumps(review)
        )
        found = {}
        for rule in json.loads(answer)["status"]["resourceRules"]:
            for resource in rule["resources"] if {GROUP, "*"} & {*rule["apiGroups"]} else ():
                found.setdefault(resource, set()).update(rule["verbs"])
        return found


def test_kubernetes_own_roles_gain_these_rights_in_their_namespace_alone(tenant):
    users = [User(tenant, role) for role in ("view", "edit", "admin")]
    assert [user.rights() for user in users] == [VIEW, EDIT, EDIT]
    assert users[-1].rights("default") == {}


def test_a_namespaces_admin_writes_specs_and_no_status_or_engine(tenant):
    admin = User(tenant, "admin")
    # Its claim does not exist, so no pod starts.
    admin.kubectl("apply", "--filename=-", stdin=manifest({"model.uri": "pvc://missing", "replicas": 1}))
    admin.kubectl("scale", "llm/chat", "--replicas=0")
    engine = objects_for({"model.uri": "pvc://missing"})["LLMEngine"]
    engine["metadata"] = {"name": "built"}
    with pytest.raises(LocalError, match='cannot create resource "llmengines"'):
        admin.kubectl("create", "--filename=-", stdin=engine)
    tenant.cluster.apply(engine, tenant.namespace)
    forged = ("--type=merge", '--patch={"status": {"phase": "Ready"}}')
    for resource, arguments in {
        "llmengines": ["llmengine/built"],
        "llmengines/status": ["llmengine/built", "--subresource=status"],
        "llmdeployments/status": ["llm/chat", "--subresource=status"],
    }.items():
        with pytest.raises(LocalError, match=f'cannot patch resource "{resource}"'):
            admin.kubectl("patch", *arguments, *forged)
    # A status that comes with the resource itself is dropped.
    answer = json.loads(admin.kubectl("patch", "llm/chat", *forged, "--output=json"))
    assert answer["status"].get("phase") != "Ready"
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {"name": "more"},
        "rules": [{"apiGroups": [GROUP], "resources": ["llmengines/status"], "verbs": ["patch"]}],
    }
    with pytest.raises(LocalError, match="not currently held"):
        admin.kubectl("create", "--filename=-", stdin=role)


def test_the_controller_closes_a_namespace_and_closes_it_again(tenant):
    def policy():
        return tenant.get("NetworkPolicy", "llm-operator-pods")

    tenant.apply("chat", {"model": {"uri": "pvc://missing"}})
    first = tenant.wait_until(policy, "the policy")
    opening = '--patch=[{"op": "add", "path": "/spec/ingress/-", "value": {}}]'
    # Not under kubectl's name, whose edits are undone on every kind.
    tenant.kubectl("patch", "networkpolicy/llm-operator-pods", "--type=json", "--field-manager=ui", opening)
    tenant.wait_until(lambda: policy()["spec"] == first["spec"], "the edit to be undone")
    tenant.kubectl("delete", "networkpolicy/llm-operator-pods", "--wait=false")
    tenant.wait_until(lambda: policy()["metadata"]["uid"] != first["metadata"]["uid"], "a new policy")
