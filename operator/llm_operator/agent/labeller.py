"""Compares a node's labels with what NVML reports, and patches the difference."""

import logging
import time
from collections.abc import Callable
from typing import Any, NoReturn

from llm_operator.agent.node_client import MANAGER, ApiError, Node
from llm_operator.portable.nvlink import ALL_LABEL, GROUP_LABEL
from llm_operator.portable.nvml import NvmlUnavailable, Reading

LABELS = (GROUP_LABEL, ALL_LABEL)
log = logging.getLogger(__name__)


def label_changes(
    metadata: dict[str, Any], wanted: dict[str, str] | None, *, has_read: bool
) -> dict[str, str | None]:
    """If NVML cannot be read, labels that the agent wrote are removed. Those that only a person set stay."""
    present = metadata.get("labels", {})
    if wanted:
        return {key: value for key, value in wanted.items() if present.get(key) != value}
    if has_read or _written_by_agent(metadata):
        return {key: None for key in LABELS if key in present}
    return {}


def _written_by_agent(metadata: dict[str, Any]) -> bool:
    return any(entry.get("manager") == MANAGER for entry in metadata.get("managedFields", []))


class Labeller:
    def __init__(self, node: Node, read: Callable[[], Reading]) -> None:
        self._node, self._read = node, read
        self._has_read = False
        self._last_message = ""

    def run(self, interval: float) -> NoReturn:
        while True:
            self.update()
            time.sleep(interval)

    def update(self) -> None:
        wanted = self._wanted_labels()
        try:
            if changes := label_changes(self._node.metadata(), wanted, has_read=self._has_read):
                self._node.patch({"metadata": {"labels": changes}})
                log.info("Changed the node's labels: %s", changes)
        except ApiError as error:
            log.warning("%s", error)

    def _wanted_labels(self) -> dict[str, str] | None:
        try:
            reading = self._read()
        except NvmlUnavailable as error:
            self._log_if_new(
                f"{error}. If this node has a working driver, see agent.runtimeClassName, "
                "agent.driverHostPath and agent.privileged in the chart's values."
            )
            return None
        self._has_read = True
        unlinked = " ".join(f"{a}-{b}" for a, b in reading.topology.unlinked_pairs())
        summary = f"GPUs: {reading.topology.gpus}; pairs without NVLink: {unlinked or 'none'}"
        self._log_if_new("; ".join([summary, *reading.faults]))
        return reading.topology.labels()

    def _log_if_new(self, message: str) -> None:
        if message != self._last_message:
            log.info("%s", message)
        self._last_message = message
