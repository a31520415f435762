"""The memory that requests under way may hold, and who gives way when it runs out."""

from collections import Counter
from collections.abc import Callable, Collection

from llm_operator.openai_api.errors import ApiError

# A key is modest while it holds less than this part of the budget: by default 6 MiB, or 45 short requests.
MODEST = 1 / 64
# The last part is a reserve, of whose rest a namespace gets only a small part, so that it lasts for dozens.
RESERVE, OF_THE_RESERVE = 1 / 8, 1 / 16


class Budget:
    """A namespace's new requests get half of what the others leave, and their answers a quarter more.

    A modest key gets a sixth more than the half, so that a busy one does not lock it out. Where there is still no
    room, whoever holds more loses an upload: to stall one costs a client nothing.
    """

    def __init__(self, size: int) -> None:
        self.free, self._modest, self._reserve = size, size * MODEST, size * RESERVE
        self._namespaces = Counter[str]()
        self._keys = Counter[tuple[str, str]]()
        # By namespace and key, oldest first, with what stops each.
        self._uploads: dict[str, dict[str, dict[Share, Callable[[], None]]]] = {}

    def take(self, share: "Share", size: int) -> None:
        while not self._has_room(share, size):
            if not (victim := self._greedier_upload(share, size)):
                raise memory_full()
            stop = self._uploads[victim.namespace][victim.key][victim]
            victim.close()
            stop()
        self.free -= size
        self._namespaces[share.namespace] += size
        self._keys[share.owner] += size

    def give_back(self, share: "Share", size: int) -> None:
        self.free += size
        self._namespaces[share.namespace] -= size
        self._keys[share.owner] -= size
        if not self._keys[share.owner]:
            del self._keys[share.owner]
            if not self._namespaces[share.namespace]:
                del self._namespaces[share.namespace]

    def _has_room(self, share: "Share", size: int) -> bool:
        held, left = self._namespaces[share.namespace] + size, self.free - size
        if share.admitted:
            return held <= 3 * left
        if left < self._reserve:
            return held <= left * OF_THE_RESERVE
        is_modest = self._keys[share.owner] + size <= self._modest
        return held <= (2 if is_modest else 1) * left

    def _greedier_upload(self, share: "Share", size: int) -> "Share | None":
        """The oldest of the key that holds most, in a namespace that holds more, or else in the asker's."""
        namespace = max(self._uploads, key=self._namespaces.__getitem__, default=share.namespace)
        if self._namespaces[namespace] <= self._namespaces[share.namespace] + size:
            namespace = share.namespace
        if not (keys := self._uploads.get(namespace)):
            return None
        key = max(keys, key=lambda name: self._keys[namespace, name])
        if namespace == share.namespace and self._keys[namespace, key] <= self._keys[share.owner] + size:
            return None
        return next(iter(keys[key]))

    def uploads(self, namespace: str, key: str) -> Collection["Share"]:
        return self._uploads.get(namespace, {}).get(key, ())

    def begin_upload(self, share: "Share", stop: Callable[[], None]) -> None:
        self._uploads.setdefault(share.namespace, {}).setdefault(share.key, {})[share] = stop

    def end_upload(self, share: "Share") -> None:
        if share in self.uploads(*share.owner):
            keys = self._uploads[share.namespace]
            del keys[share.key][share]
            if not keys[share.key]:
                del keys[share.key]
            if not keys:
                del self._uploads[share.namespace]


class Share:
    """One request's part of the budget."""

    def __init__(self, budget: Budget, namespace: str, key: str) -> None:
        self._budget, self._size = budget, 0
        self.namespace, self.key = self.owner = namespace, key
        self.admitted = self.closed = False

    def take(self, size: int) -> None:
        if self.closed:
            raise memory_full()
        self._budget.take(self, size)
        self._size += size

    def give_back(self, size: int) -> None:
        self._budget.give_back(self, size)
        self._size -= size

    def close(self) -> None:
        self._budget.end_upload(self)
        self.give_back(self._size)
        self.closed = True

    def __enter__(self) -> "Share":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def memory_full() -> ApiError:
    message = "The gateway holds all that it can for this key or its namespace. Try again shortly."
    return ApiError(429, message, code="queue_full")
