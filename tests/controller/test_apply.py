"""Writing a Job that the cache does not have."""

import contextlib

import pytest

from llm_operator.controller.apply import Refused, apply_decision
from llm_operator.controller.decisions.snapshot import Decision
from llm_operator.controller.informer.cache import Cache
from llm_operator.kube.client import ApiError

RESOURCE = {"kind": "LLMEngine", "metadata": {"namespace": "team", "name": "chat", "uid": "owner"}}


def job(owner="chat"):
    metadata = {"namespace": "team", "name": "build", "uid": "job", "resourceVersion": "1", "labels": {}}
    owners = [{"kind": "LLMEngine", "name": owner, "controller": True}]
    return {"kind": "Job", "metadata": metadata | {"ownerReferences": owners}, "spec": {}}


class Server:
    def __init__(self, stored=None, refusal=None):
        self.stored, self.refusal, self.requests = stored, refusal, []

    async def get(self, reference):
        if reference.kind == RESOURCE["kind"]:
            return RESOURCE
        self.requests.append("get")
        return self.stored

    async def create(self, item):
        self.requests.append("create")
        if self.refusal:
            raise ApiError(self.refusal, "refused")
        return item

    async def patch(self, reference, changes):
        self.requests.append("patch")
        return self.stored


async def requests_to(server):
    cache = Cache(lambda _: None)
    await apply_decision(Decision(objects=[job()]), RESOURCE, server, cache)
    assert cache.all("Job")
    return server.requests


async def test_a_new_job_takes_one_request():
    assert await requests_to(Server()) == ["create"]


@pytest.mark.parametrize("status", [None, {"phase": "Building"}])
async def test_no_job_is_made_for_an_owner_whose_deletion_the_cache_has_not_seen(status):
    class Emptied(Server):
        async def get(self, reference):
            return None

        async def replace_status(self, item, status):
            raise ApiError(404, "not found")

    server = Emptied()
    with pytest.raises(ApiError) if status else contextlib.nullcontext():
        await apply_decision(Decision(status, [job()]), RESOURCE, server, Cache(lambda _: None))
    assert server.requests == []


@pytest.mark.parametrize("status", [403, 409])
async def test_our_job_that_lost_its_labels_gets_them_back(status):
    assert await requests_to(Server(job(), status)) == ["create", "get", "patch"]


@pytest.mark.parametrize(
    ("stored", "status", "message"),
    [(job("other"), 409, "belongs to something else"), (None, 403, "refused")],
)
async def test_a_refusal_says_why(stored, status, message):
    with pytest.raises(Refused, match=message):
        await requests_to(Server(stored, status))
