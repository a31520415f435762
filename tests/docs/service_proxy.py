"""An HTTP proxy on loopback, through which NAME.NAMESPACE.svc resolves as in a pod. It reaches no other host."""

import contextlib
import re
import select
import socket
import socketserver
import threading

_REQUEST = re.compile(rb"(\w+) (?:http://)?([-a-z0-9.]+\.svc)(?::(\d+))?(\S*)( .*)", re.DOTALL)


@contextlib.contextmanager
def service_proxy(cluster):
    """Yields the variables that make curl, Python and gRPC use it."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if not (request := _REQUEST.fullmatch(self.request.recv(1 << 16))):
                return
            method, host, port, path, rest = request.groups()
            forwarded = cluster.forward(f"{host.decode()}.cluster.local", int(port or 80))
            with socket.create_connection(("127.0.0.1", forwarded)) as service, contextlib.suppress(OSError):
                if method == b"CONNECT":
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    service.sendall(method + b" " + path + rest)
                _join(self.request, service)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield {
            "http_proxy": f"http://127.0.0.1:{server.server_address[1]}",
            "no_proxy": "127.0.0.1,localhost",
        }
        server.shutdown()


def _join(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(1 << 16)):
                return
            (other if source is one else one).sendall(data)
