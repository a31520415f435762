"""Applies a decision, writing only what differs."""

import contextlib
import logging
from http import HTTPStatus

from llm_operator.api import labels
from llm_operator.api.schema import Object
from llm_operator.controller import history_records
from llm_operator.controller.decisions.snapshot import Decision, is_terminating, lookup
from llm_operator.controller.informer.cache import Cache
from llm_operator.controller.metrics import definitions
from llm_operator.kube import drift
from llm_operator.kube.client import ApiError, Client
from llm_operator.kube.kinds import Reference
from llm_operator.manifests.pods import claims

log = logging.getLogger(__name__)

CREATE_ONLY = ("Job", "PersistentVolumeClaim", "ControllerRevision", *claims.KINDS)
# These are not created while their NetworkPolicy is refused.
_WITH_PODS = ("Job", "Deployment", "LeaderWorkerSet")
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)


class Refused(Exception):
    """A write that will fail again until someone changes something. The status shows it."""


def is_due(desired: Object, live: Object | None) -> bool:
    if live is None or is_terminating(live):
        return live is None  # its deletion triggers another reconcile
    if desired["kind"] in CREATE_ONLY:
        return False
    return drift.has_kubectl_edits(live) or not drift.contains(live, drift.with_applied_hash(desired))


async def apply_decision(decision: Decision, resource: Object, client: Client, cache: Cache) -> None:
    is_fresh = False
    if decision.status is not None and decision.status != resource.get("status"):
        await history_records.create(decision, client)
        cache.put(await client.replace_status(resource, decision.status))
        is_fresh = True  # the write would have failed on any other version
        pods = cache.namespace(resource["metadata"]["namespace"]).get("Pod", {})
        definitions.OUTCOMES.count(resource, decision.status, pods)
        for event in decision.events:
            log.info("%s/%s: %s: %r", *Reference.to(resource)[1:], event["reason"], event["message"])
            with contextlib.suppress(ApiError):
                await client.create(event)
        await history_records.delete_expired(decision, resource, client)
    due = [item for item in decision.objects if is_due(item, cache.get(Reference.to(item)))]
    creates = any(cache.get(Reference.to(item)) is None for item in due)
    if creates and not is_fresh and await _is_gone(resource, client):
        return
    # Deletions first: a superseded Job or revision may hold the quota that its successor needs.
    for item in decision.deletions:
        await client.delete(item)
        cache.mark_deleted(item)
    refusals = []
    unprotected = False
    for item in due:
        if unprotected and item["kind"] in _WITH_PODS and cache.get(Reference.to(item)) is None:
            continue
        try:
            cache.put(await _write(item, client, cache))
        except ApiError as error:
            is_unserved = error.status == HTTPStatus.NOT_FOUND and item["kind"] in claims.KINDS
            if error.status not in _REFUSALS and not is_unserved:
                raise
            unprotected |= item["kind"] == "NetworkPolicy"
            refusals.append(f"{Reference.to(item)} cannot be written: {error}")
    if refusals:
        raise Refused(refusals[0])


async def _is_gone(resource: Object, client: Client) -> bool:
    """Asks the API server, because a child's deletion can reach us before its owner's does."""
    fresh = await client.get(Reference.to(resource))
    return fresh is None or is_terminating(fresh) or fresh["metadata"]["uid"] != resource["metadata"]["uid"]


async def _write(item: Object, client: Client, cache: Cache) -> Object:
    reference = Reference.to(item)
    if item["kind"] in CREATE_ONLY and cache.get(reference) is None:
        try:
            return await client.create(item)
        except ApiError:
            # Not only after a conflict: admission refuses an object before its name is found to be taken.
            if (live := await client.get(reference)) is None:
                raise
    else:
        live = cache.get(reference) or await client.get(reference)
    if live and not _may_adopt(live, item):
        cause = (
            "one of that name exists and belongs to something else. Delete it, or rename the LLMDeployment."
        )
        raise ApiError(HTTPStatus.FORBIDDEN, cause)
    if live and item["kind"] in CREATE_ONLY:
        # Someone removed the label by which we watch it.
        return (
            await client.patch(reference, {"metadata": {"labels": item["metadata"]["labels"]}})
            if _owner(item)
            else live
        )
    if live and drift.has_kubectl_edits(live):
        await client.patch(reference, drift.adopt_kubectl_edits(live))
    return await client.apply(drift.with_applied_hash(item))


def _owner(item: Object) -> tuple[str, str] | None:
    references = item["metadata"].get("ownerReferences", [])
    return next(((entry["kind"], entry["name"]) for entry in references if entry.get("controller")), None)


def _may_adopt(live: Object, desired: Object) -> bool:
    """Whether it is ours, or was orphaned by a resource of the same name."""
    label = ("metadata", "labels", labels.DEPLOYMENT)
    orphan = (
        _owner(live) is None
        and lookup(live, *label) is not None
        and lookup(live, *label) == lookup(desired, *label)
    )
    return _owner(desired) in (None, _owner(live)) or orphan
