"""A Hugging Face hub on loopback: its error headers, rate limit, Xet answers and redirect to a file server."""

import hashlib
import json
import math
import re
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_test"
XET_FILE_INFO = "application/vnd.xet-fileinfo+json"
_INFO = re.compile(r"/api/models/org/(?P<model>[^/]+)/revision/(?P<revision>[^/?]+)")
_FILE = re.compile(
    r"/org/(?P<model>[^/]+)/(?P<route>resolve|blobs)/(?P<revision>[^/]+)/(?P<file>[^?]+)(\?(?P<signature>.*))?"
)


class Hub(ThreadingHTTPServer):
    """Has org/open and org/gated. `commits` maps a commit to its files; the last one is main."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.bytes_sent, self.honours_ranges, self.down = {}, 0, True, False
        # What a file's bytes go through after their checksum was taken.
        self.tamper = lambda data: data
        self.lists_commits = True
        # The address that large files are redirected to, if it is not the hub's.
        self.file_server = ""
        # The endings of the files that are kept in Xet.
        self.large = (".safetensors",)
        # The file server takes no address with another.
        self.signature = "first"
        # By file, the requests that count against the rate limit. Those to the file server do not.
        self.resolved = Counter()
        self.refusals = 0
        self.limit_headers = lambda seconds: {
            "RateLimit": f'"resolvers";r=0;t={seconds}',
            "RateLimit-Policy": '"fixed window";"resolvers";q=3000;w=300',
        }
        self._limited, self._left, self._window, self._opens_at = None, 0, 0, None
        self._lock = threading.Lock()

    def limit(self, route, *, after, seconds):
        """So many more requests to `api`, `resolve` or `blobs` pass, and then none for that long."""
        self._limited, self._left, self._window, self._opens_at = route, after, seconds, None

    def closed_for(self, route, file):
        """Counts a request. Returns the seconds that it must wait, if any."""
        with self._lock:
            if route == self._limited:
                self._left -= 1
                if self._left < 0:
                    self._opens_at = self._opens_at or time.monotonic() + self._window
                    if (seconds := math.ceil(self._opens_at - time.monotonic())) > 0:
                        self.refusals += 1
                        return seconds
            if route == "resolve":
                self.resolved[file] += 1
            return 0


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, asked = self.server, _INFO.match(self.path) or _FILE.match(self.path)
        if hub.down:
            return self.answer(503)
        if not asked or asked["model"] not in ("open", "gated"):
            return self.answer(401, {"X-Error-Code": "RepoNotFound"})
        route, file = ("api", None) if asked.re is _INFO else (asked["route"], asked["file"])
        if seconds := hub.closed_for(route, file):
            return self.answer(429, hub.limit_headers(seconds))
        commit = [*hub.commits][-1] if asked["revision"] == "main" else asked["revision"]
        if commit not in hub.commits:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        return self.send_info(asked, commit) if route == "api" else self.resolve(asked, commit)

    do_HEAD = do_GET  # noqa: N815

    def send_info(self, asked, commit):
        if asked["revision"] != "main" and not self.server.lists_commits:
            return self.answer(404)
        siblings = [{"rfilename": name} for name in self.server.commits[commit]]
        info = {"id": f"org/{asked['model']}", "sha": commit, "siblings": siblings}
        return self.answer(200, {}, json.dumps(info).encode())

    def resolve(self, asked, commit):
        hub, data = self.server, self.server.commits[commit][asked["file"]]
        if asked["model"] == "gated" and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        # Not the file's SHA-256, though it looks like one.
        xet_hash = hashlib.sha256(asked["file"].encode()).hexdigest()
        if asked["route"] == "blobs":
            signed = asked["signature"] == hub.signature
            return self.send_file(data, {"ETag": f'"{xet_hash}"'}) if signed else self.answer(403)
        headers = {"X-Repo-Commit": commit}
        if not asked["file"].endswith(hub.large):
            git_id = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            return self.send_file(data, headers | {"ETag": f'"{git_id}"'})
        headers |= {"X-Linked-ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Linked-Size": len(data)}
        headers |= {"X-Xet-Hash": xet_hash}
        if self.headers["Accept"] == XET_FILE_INFO:
            return self.answer(200, headers | {"Content-Type": XET_FILE_INFO}, b"{}")
        location = f"{hub.file_server}{self.path.replace('/resolve/', '/blobs/')}?{hub.signature}"
        return self.answer(302, headers | {"Location": location})

    def send_file(self, data, headers):
        data = self.server.tamper(data)
        if self.server.honours_ranges and (wanted := self.headers["Range"]):
            first, last = map(int, re.findall(r"\d+", wanted))
            return self.answer(206, headers, data[first : last + 1])
        return self.answer(200, headers, data)

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in ((headers or {}) | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.bytes_sent += len(body)
            self.wfile.write(body)

    def log_message(self, *_):
        pass
