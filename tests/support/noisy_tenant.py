"""What one tenant can put on the gateway and the controller: costly patterns, and uploads that stall."""

import contextlib
import socket
import time
from urllib.parse import urlsplit

from llm_operator.api.schema import API_VERSION

# 100 uploads. The large ones nearly fill a namespace's share of the default memory, and the small ones the rest.
SENT_BYTES = [1 << 20] * 46 + [1] * 54


def costly_patterns(number):
    """Each is valid, unlike any other, and compiles to 120,000 instructions."""
    return [rf"id{number}-{each}:\pL{{1,100}}" for each in range(64)]


def costly_deployments(namespace, count):
    return [
        {
            "apiVersion": API_VERSION,
            "kind": "LLMDeployment",
            "metadata": {"name": f"costly-{number}", "namespace": namespace},
            "spec": {
                "model": {"uri": "pvc://absent/model"},
                "suspend": True,
                "gateway": {"filter": {"denyPatterns": costly_patterns(number)}},
            },
        }
        for number in range(count)
    ]


@contextlib.contextmanager
def stalled_uploads(url, token):
    """Each sends all but the last byte of its body."""
    address = urlsplit(url)
    with contextlib.ExitStack() as stack:
        for size in SENT_BYTES:
            connection = stack.enter_context(socket.create_connection((address.hostname, address.port), 30))
            lines = f"Host: gateway\r\nAuthorization: Bearer {token}\r\nContent-Length: {size + 1}\r\n"
            with contextlib.suppress(ConnectionError):  # it may be refused
                connection.sendall(f"POST /v1/completions HTTP/1.1\r\n{lines}\r\n".encode() + b" " * size)
            time.sleep(0.02)  # so that they arrive in order
        yield
