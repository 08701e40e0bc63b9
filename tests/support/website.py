"""A loopback website that records what it is asked."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest


@dataclass
class Page:
    """A reply. Its body is bytes, text, a value to send as JSON, or an iterator of bytes."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Visit:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Website(ThreadingHTTPServer):
    """`pages` holds, by path, a Page or a function from the Visit to one. "*" takes any path."""

    def __init__(self, pages, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.pages, self.visits = pages, []
        self.url = f"http://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        visit = Visit(
            self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, body
        )
        self.server.visits.append(visit)
        page = self.server.pages.get(visit.path) or self.server.pages.get("*", Page(status=404))
        page = page(visit) if callable(page) else page
        body, headers = page.body, {"Content-Type": "text/html"}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json"}
        body = body.encode() if isinstance(body, str) else body
        if isinstance(body, bytes):
            body, headers = [body], {**headers, "Content-Length": len(body)}
        with suppress(ConnectionError):  # a client may hang up on a long or slow reply
            self.send_response(page.status)
            for name, value in (headers | page.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in body:
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def website():
    """Start sites with `website(pages)`. They stop when the test ends."""
    sites = []

    def start(pages, host="127.0.0.1"):
        sites.append(Website(pages, host))
        return sites[-1]

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()
