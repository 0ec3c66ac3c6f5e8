"""Both ends of HTTP for tests: a client that rewrites nothing, and a webhook that remembers."""

import json
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from gingham.schemas.times import format_time

TOKEN = "t0ken-of-the-tests"
HOSTILE_IDS = [
    "a/b c?d#e&f=g",
    "100%25 {braces} %2F",
    '<img src=x onerror="window.hacked=1">',
    "</script><script>window.hacked=1</script><!--",
    '<a href="http://127.0.0.1:9/">link</a>',
    "line\nbreak",
    "naïve 😀",
    "__proto__",
]


class Answer(NamedTuple):
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def error(self):
        return self.status, self.json["error"]


def ask(worker, path, method="GET", body=None, token=TOKEN, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if token:
        headers.setdefault("Authorization", f"Bearer {token}")
    with closing(HTTPConnection(worker.url.removeprefix("http://"), timeout=120)) as connection:
        connection.request(
            method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers
        )
        reply = connection.getresponse()
        return Answer(reply.status, dict(reply.headers), reply.read().decode())


def change(name, age=0, **fields):
    """A change point that was detected `age` seconds ago."""
    when = format_time(time.time() - age)
    return {
        "id": name,
        "pipeline": "counts",
        "kind": "change",
        "time": when,
        "detected_at": when,
        "signals": ["volume"],
        "probability": 0.99,
        "directions": {"volume": "up"},
        "before": {"volume": 10},
        "after": {"volume": 90},
        "drivers": [],
        "summary": "Volume rose.",
    } | fields


class Webhook(ThreadingHTTPServer):
    """Answers with `status`. It also serves an empty page, as a site of another origin."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/s3cret-path"
        self.status = 200
        self.taken, self.refused = [], []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def do_POST(self):
        status = self.server.status
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (self.server.taken if status == 200 else self.server.refused).append(message)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass
