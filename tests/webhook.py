"""A webhook on loopback, which keeps what it is sent."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from flink_isca.java.process import LOOPBACK

SECRET = "T0K3N-of-the-hook"
HANG_UP = 0


class Receiver(contextlib.ExitStack):
    """It gives each of `refusals` once, as a status or (status, headers), and then accepts."""

    def __init__(self, *refusals, port=0):
        super().__init__()
        self.refusals, self.posts, self.times = list(refusals), [], []
        self.may_answer = threading.Event()
        self.may_answer.set()
        server = ThreadingHTTPServer((LOOPBACK, port), _Handler)
        server.receiver = self
        self.url = f"http://{LOOPBACK}:{server.server_port}/hooks/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.callback(server.server_close)
        self.callback(server.shutdown)

    @property
    def seen(self):
        return [(post["id"], post["state"]) for post in self.posts]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.receiver
        body = self.rfile.read(int(self.headers["Content-Length"]))
        assert self.headers["Content-Type"] == "application/json"
        receiver.times.append(time.monotonic())
        answer = receiver.refusals.pop(0) if receiver.refusals else 200
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status == 200:
            receiver.posts.append(json.loads(body))
        receiver.may_answer.wait()
        if status != HANG_UP:
            self._answer(status, headers)

    def do_GET(self):
        self._answer(200, {})

    def _answer(self, status, headers):
        self.send_response(status, f"About {self.path}")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(f"About {self.path}".encode())

    def log_message(self, *_):
        pass
