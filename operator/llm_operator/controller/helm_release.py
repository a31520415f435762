"""The Helm release. Objects that the controller creates for itself are deleted when it is uninstalled."""

from typing import NamedTuple

from llm_operator.api.schema import Object
from llm_operator.kube.client import Client
from llm_operator.kube.kinds import KINDS, Reference

METRICS_API_SUFFIX = "-metrics-api"


class Release(NamedTuple):
    namespace: str
    name: str

    @property
    def lease(self) -> Reference:
        return Reference("Lease", self.namespace, self.name)

    @property
    def secret(self) -> Reference:
        return Reference("Secret", self.namespace, self.name + METRICS_API_SUFFIX)

    @property
    def generated(self) -> Reference:
        return Reference("Secret", self.namespace, f"{self.name}-generated")

    @property
    def signing_key(self) -> Reference:
        return Reference("Secret", self.namespace, f"{self.name}-signing-key")

    @property
    def service(self) -> Reference:
        return Reference("Service", self.namespace, self.name + METRICS_API_SUFFIX)

    async def create(self, client: Client, reference: Reference, spec: Object | None = None) -> Object:
        """Uses server-side apply, the only kind of creation that RBAC can limit to a name. Other fields stay."""
        metadata: Object = {"name": reference.name}
        # Only a cluster-scoped object can own an APIService.
        if role := await client.get(Reference("ClusterRole", name=self.name)):
            owner = {"apiVersion": role["apiVersion"], "kind": role["kind"], "name": self.name}
            metadata["ownerReferences"] = [owner | {"uid": role["metadata"]["uid"]}]
        if reference.namespace:
            metadata["namespace"] = reference.namespace
        item = {"apiVersion": KINDS[reference.kind].api_version, "kind": reference.kind, "metadata": metadata}
        return await client.apply(item | ({"spec": spec} if spec else {}), force=False)
