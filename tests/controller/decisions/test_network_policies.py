"""The life of the NetworkPolicies, and of an image that is no longer allowed."""

import pytest

from llm_operator.api.settings import Platform
from llm_operator.controller.apply import Refused, apply_decision
from llm_operator.controller.decisions.snapshot import Decision
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.client import ApiError
from tests.standins.nodes import whole_gpu_node

KIND = "NetworkPolicy"
OWN_IMAGE = {"image": "example.com/mine:1", "backend": "tensorrt"}
ALLOWING = Platform.from_json({"allowedImages": ["example.com/*"]})


def purposes(world):
    return sorted(each["metadata"]["name"].rpartition("-")[2] for each in world.all(KIND))


def written(world):
    return [kind for verb, kind, _ in world.writes if verb == "write"]


def test_a_policy_is_written_before_the_pods_that_it_is_for(world):
    world.apply({})
    assert written(world) == [KIND, "Job"]
    world.finish_inspection()
    world.finish_fetch()
    world.writes.clear()
    world.finish_build()
    assert written(world).index(KIND) < written(world).index("Deployment")
    assert purposes(world) == ["pods", "servers"]


def test_a_group_gets_a_policy_of_its_own(world):
    world.has_leader_worker_set = True
    world.add_node("node-3", *whole_gpu_node(nvlink=True))
    world.reach_build(model="llama-3.1-405b")
    world.finish_build()
    assert purposes(world) == ["groups", "pods", "servers"]


def test_a_change_of_peers_writes_one_policy_and_nothing_else(world):
    world.serve()
    world.writes.clear()
    world.apply({"peers": [{"namespace": "apps"}]})
    assert written(world) == [KIND]


def test_policies_that_were_deleted_or_opened_are_restored(world):
    world.serve()
    closed, servers = world.all(KIND)
    before = [closed["spec"], servers["spec"]]
    world.delete(servers)
    world.put(closed | {"spec": closed["spec"] | {"ingress": [*closed["spec"]["ingress"], {}]}})
    world.settle()
    assert [each["spec"] for each in world.all(KIND)] == before


@pytest.mark.parametrize(
    "find",
    [lambda spec: spec["podSelector"], lambda spec: spec["ingress"][0]["from"][0]["podSelector"]],
    ids=["pods", "peer"],
)
def test_a_label_added_to_a_policys_selector_is_removed(world, find):
    world.serve()
    find(world.all(KIND)[0]["spec"])["matchLabels"]["app"] = "none"
    world.settle()
    assert "app" not in find(world.all(KIND)[0]["spec"])["matchLabels"]


def test_a_deleted_deployments_policy_stays_until_its_pods_have_drained(world):
    world.serve()
    (engine,), (_, servers) = world.all("LLMEngine"), world.all(KIND)
    assert engine["metadata"]["uid"] in [owner["uid"] for owner in servers["metadata"]["ownerReferences"]]
    # As the garbage collector leaves it while that second owner exists.
    del world.objects["LLMDeployment"]["chat"], world.objects["Deployment"]
    del servers["metadata"]["ownerReferences"][0]
    world.settle()
    assert purposes(world) == ["pods", "servers"]
    world.objects["Pod"].clear()
    world.settle()
    assert purposes(world) == ["pods"]


def test_turning_policies_off_removes_ours_alone(world):
    world.serve()
    world.put({"kind": KIND, "metadata": {"name": "own", "labels": {}}, "spec": {}})
    world.platform = Platform.from_json({"networkPolicies": {"enabled": False}})
    world.settle()
    assert purposes(world) == ["own"]


class RefusingPolicies:
    """A client whose API server has a quota of no NetworkPolicies."""

    def __init__(self, resource):
        self.resource, self.kinds = resource, []

    async def get(self, reference):
        return self.resource if reference.kind == "LLMDeployment" else None

    async def create(self, item):
        if item["kind"] == KIND:
            raise ApiError(403, "exceeded quota")
        self.kinds.append(item["kind"])
        return item

    apply = create


async def test_no_pod_is_made_while_its_policy_is_refused(world):
    world.serve()
    resource = world.get("LLMDeployment")
    client = RefusingPolicies(resource)
    objects = [world.all(kind)[0] for kind in (KIND, "Deployment", "Service")]
    with pytest.raises(Refused, match="exceeded quota"):
        await apply_decision(Decision(objects=objects), resource, client, Cache(lambda _: None))
    assert client.kinds == ["Service"]


def test_a_withdrawn_image_keeps_serving_and_gets_no_new_revision(world):
    world.platform = ALLOWING
    world.serve(OWN_IMAGE)
    revision = world.routed_to()
    world.platform = Platform()
    world.apply(OWN_IMAGE | {"pod": {"env": [{"name": "A", "value": "b"}]}})
    assert world.ready()["reason"] == "ImageNotAllowed"
    assert (world.routed_to(), world.sizes()) == (revision, [1])
    world.platform = ALLOWING
    world.settle()
    assert world.sizes() == [1, 1]
    assert len(world.jobs_made("build")) == 1
