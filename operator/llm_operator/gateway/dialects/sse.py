"""The framing of server-sent events."""

from llm_operator.gateway.dialects.errors import bad_gateway

MAX_STREAM_BYTES = 256 << 20
MAX_EVENT_BYTES = 1 << 20
END_OF_EVENT = b"\n\n"


class EventBuffer:
    """Takes a stream's bytes as they arrive, and returns whole events."""

    def __init__(self) -> None:
        self.partial = b""
        self.size = 0

    def feed(self, data: bytes) -> bytes:
        self.size += len(data)
        if self.partial or not data.endswith(END_OF_EVENT):
            data = (self.partial + data).replace(b"\r\n", b"\n")
            whole, end, self.partial = data.rpartition(END_OF_EVENT)
            data = whole + end
        if len(self.partial) > MAX_EVENT_BYTES or self.size > MAX_STREAM_BYTES:
            raise bad_gateway("sent more than the gateway relays")
        return data


def split_events(events: bytes) -> list[bytes]:
    """Each without its blank line."""
    return events.split(END_OF_EVENT)[:-1]


def event_data(event: bytes) -> bytes:
    lines = [line[5:] for line in event.split(b"\n") if line.startswith(b"data:")]
    return b"\n".join(lines).strip()
