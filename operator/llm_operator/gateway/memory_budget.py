"""The memory budget for requests in flight, divided fairly between namespaces and keys."""

from collections import Counter
from collections.abc import Callable, Collection

from llm_operator.openai_api.errors import ApiError

# A key is a light user while it holds less than this part of the budget: by default 6 MiB, or 45 short requests.
LIGHT_USE = 1 / 64
# The last eighth is a reserve. A namespace gets a sixteenth of what is left of it, so that it lasts for dozens.
RESERVE, RESERVE_PER_NAMESPACE = 1 / 8, 1 / 16


class MemoryBudget:
    """A namespace's new requests get half of what the others leave, and their answers a quarter more.

    A light user gets a sixth more than the half, so that a busy one does not lock it out. Where there is still no
    room, a heavier user's upload is aborted, because stalling an upload costs a client nothing.
    """

    def __init__(self, size: int) -> None:
        self.free, self._light_use, self._reserve = size, size * LIGHT_USE, size * RESERVE
        self._namespaces = Counter[str]()
        self._keys = Counter[tuple[str, str]]()
        # By namespace and key, oldest first, with the callback that aborts each.
        self._uploads: dict[str, dict[str, dict[Allocation, Callable[[], None]]]] = {}

    def take(self, allocation: "Allocation", size: int) -> None:
        while not self._has_room(allocation, size):
            if not (victim := self._upload_to_abort(allocation, size)):
                raise memory_full()
            stop = self._uploads[victim.namespace][victim.key][victim]
            victim.close()
            stop()
        self.free -= size
        self._namespaces[allocation.namespace] += size
        self._keys[allocation.owner] += size

    def release(self, allocation: "Allocation", size: int) -> None:
        self.free += size
        self._namespaces[allocation.namespace] -= size
        self._keys[allocation.owner] -= size
        if not self._keys[allocation.owner]:
            del self._keys[allocation.owner]
            if not self._namespaces[allocation.namespace]:
                del self._namespaces[allocation.namespace]

    def _has_room(self, allocation: "Allocation", size: int) -> bool:
        held, left = self._namespaces[allocation.namespace] + size, self.free - size
        if allocation.admitted:
            return held <= 3 * left
        if left < self._reserve:
            return held <= left * RESERVE_PER_NAMESPACE
        is_light_user = self._keys[allocation.owner] + size <= self._light_use
        return held <= (2 if is_light_user else 1) * left

    def _upload_to_abort(self, allocation: "Allocation", size: int) -> "Allocation | None":
        """The oldest upload of the heaviest key, in a heavier namespace or else in the requester's own."""
        namespace = max(self._uploads, key=self._namespaces.__getitem__, default=allocation.namespace)
        if self._namespaces[namespace] <= self._namespaces[allocation.namespace] + size:
            namespace = allocation.namespace
        if not (keys := self._uploads.get(namespace)):
            return None
        key = max(keys, key=lambda name: self._keys[namespace, name])
        if (
            namespace == allocation.namespace
            and self._keys[namespace, key] <= self._keys[allocation.owner] + size
        ):
            return None
        return next(iter(keys[key]))

    def uploads(self, namespace: str, key: str) -> Collection["Allocation"]:
        return self._uploads.get(namespace, {}).get(key, ())

    def begin_upload(self, allocation: "Allocation", stop: Callable[[], None]) -> None:
        self._uploads.setdefault(allocation.namespace, {}).setdefault(allocation.key, {})[allocation] = stop

    def end_upload(self, allocation: "Allocation") -> None:
        if allocation in self.uploads(*allocation.owner):
            keys = self._uploads[allocation.namespace]
            del keys[allocation.key][allocation]
            if not keys[allocation.key]:
                del keys[allocation.key]
            if not keys:
                del self._uploads[allocation.namespace]


class Allocation:
    """One request's part of the budget."""

    def __init__(self, budget: MemoryBudget, namespace: str, key: str) -> None:
        self._budget, self._size = budget, 0
        self.namespace, self.key = self.owner = namespace, key
        self.admitted = self.closed = False

    def take(self, size: int) -> None:
        if self.closed:
            raise memory_full()
        self._budget.take(self, size)
        self._size += size

    def release(self, size: int) -> None:
        self._budget.release(self, size)
        self._size -= size

    def close(self) -> None:
        self._budget.end_upload(self)
        self.release(self._size)
        self.closed = True

    def __enter__(self) -> "Allocation":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def memory_full() -> ApiError:
    message = "The gateway holds all that it can for this key or its namespace. Try again shortly."
    return ApiError(429, message, code="queue_full")
