"""The cluster's nodes as the planner reads them, each with the offers of its ResourceSlices."""

from llm_operator.api.schema import Object
from llm_operator.hardware.dra_offers import with_own_slices
from llm_operator.hardware.nodes import Node, read_node
from llm_operator.hardware.resource_slices import Model, Slice, read_slice

KINDS = ("Node", "ResourceSlice")


class NodeStore:
    """`put` and `remove` take either kind, and return whether the planner would see a difference."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._without_slices: dict[str, Node] = {}
        self._slices: dict[str, dict[str, Slice]] = {}  # by node and name
        self._node_of_slice: dict[str, str] = {}

    def put(self, item: Object) -> bool:
        name = item["metadata"]["name"]
        if item["kind"] == "Node":
            self._without_slices[name] = read_node(item)
            return self._merge(name)
        found = read_slice(item)
        # It may have been deleted, and made again for another node, while no watch ran.
        moved = self._node_of_slice.get(name, found.node) != found.node and self.remove(item)
        self._node_of_slice[found.name] = found.node
        self._slices.setdefault(found.node, {})[found.name] = found
        return self._merge(found.node) or moved

    def remove(self, item: Object) -> bool:
        name = item["metadata"]["name"]
        if item["kind"] == "Node":
            del self._without_slices[name], self.nodes[name]
            return True
        node = self._node_of_slice.pop(name)
        del self._slices[node][name]
        if not self._slices[node]:
            del self._slices[node]
        return self._merge(node)

    def model_of(self, node: str, device: str) -> Model | None:
        newest_first = sorted(self._slices.get(node, {}).values(), key=lambda each: -each.generation)
        listing = next((each for each in newest_first if device in each.device_names), None)
        return listing.devices[listing.device_names.index(device)].model if listing else None

    def _merge(self, name: str) -> bool:
        if (node := self._without_slices.get(name)) is None:
            return False
        before, self.nodes[name] = (
            self.nodes.get(name),
            with_own_slices(node, self._slices.get(name, {}).values()),
        )
        return before != self.nodes[name]
