"""A scripted Chat Completions server on loopback, which refuses what the real one refuses.

    def test_it(chat_server):
        server = chat_server(call("add", a=1, b=2), "It is 3.")
        Agent(server.model(), [add]).run("1 + 2?")  # or "openai:m", with server.env set
        assert server.requests[1]["messages"][-1]["content"] == "3"

A reply is text, a `call`, a list of calls, an assistant message as a dict, a `Raw` response such
as `error(429, "Slow down")`, or a function from the request's JSON to one of these. It is streamed
if the request asks for that. With `repeat=True` the last reply is given for ever.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

KEY = "sk-test-0123456789abcdef"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

_ids = count(1)


@dataclass
class Raw:
    """A response as given. Its body is JSON, or an iterable of bytes that are sent as they come."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False
    """Hang up without ending the body."""


class Refused(Exception):
    """The real service would answer this request with a 400."""


def call(name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": f"call_{next(_ids)}", "type": "function", "function": function}


def error(status, message, headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


def sse(events, cut=False):
    """A stream of events, each JSON or text."""
    texts = (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events)
    pieces = (f"data: {text}\n\n".encode() for text in texts)
    return Raw(pieces, headers={"Content-Type": "text/event-stream"}, cut=cut)


def chunk(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return _envelope("chat.completion.chunk", choices=choices)


def slices(text, size=5):
    return [text[start : start + size] for start in range(0, len(text), size)]


def require(condition, complaint):
    if not condition:
        raise Refused(complaint)


def _envelope(kind, **fields):
    return {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "m", **fields}


class ChatServer(ThreadingHTTPServer):
    path = "/v1/chat/completions"
    request_queue_size = 256

    def __init__(self, *replies, repeat=False, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.replies, self.repeat = list(replies), repeat
        self.requests, self.headers, self.bodies, self.clients = [], [], [], []
        self.pages = {}  # the JSON with which to answer a GET, by its path
        self.lock = threading.Lock()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def model(self, name="openai:m", **options):
        from gofer import HostedModel

        return HostedModel(name, **{"base_url": self.url, "api_key": KEY, **options})

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Tests hang up on purpose."""

    def answer(self, handler, body):
        request = json.loads(body)
        with self.lock:
            self.requests.append(request)
            self.bodies.append(body)
            self.headers.append(handler.headers)
            self.clients.append(handler.client_address)
            if not handler.path.partition("?")[0].endswith(self.path):
                return error(404, f"Unknown path {handler.path}")
            try:
                self.check(request, handler.headers)
                require(self.replies, "The script has no more replies.")
            except Exception as problem:
                return error(400, str(problem), type="invalid_request_error")
            last = self.repeat and len(self.replies) == 1
            reply = self.replies[0] if last else self.replies.pop(0)
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Raw) else self.render(_as_message(reply), request)

    def check(self, request, headers):
        require(request.get("model") and request.get("messages"), "model and messages are required")
        require(request.get("tools") != [], "tools must not be an empty array")
        for option in ("tool_choice", "parallel_tool_calls"):
            require(option not in request or "tools" in request, f"{option} needs tools")
        require("stream_options" not in request or request.get("stream"), "that needs a stream")
        names = [tool["function"]["name"] for tool in request.get("tools", ())]
        require(len(set(names)) == len(names), "tool names must be unique")
        issued, waiting = set(), set()
        for message in request["messages"]:
            calls = message.get("tool_calls")
            require(calls != [], "tool_calls must not be an empty array")
            require(calls or message.get("content") is not None, "content must not be null")
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message answers no call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, f"these calls have no tool message: {waiting}")
            for made in calls or ():
                require(made["id"] and made["id"] not in issued, "a call's id is empty or taken")
                require(isinstance(json.loads(made["function"]["arguments"]), dict), "arguments")
                names.append(made["function"]["name"])
                issued.add(made["id"])
                waiting.add(made["id"])
        require(not waiting, f"these calls have no tool message: {waiting}")
        for name in names:
            require(LEGAL_NAME.fullmatch(name), f"{name!r} does not match {LEGAL_NAME.pattern}")

    def render(self, message, request):
        usage = message.pop("usage", USAGE)
        finish = message.pop("finish_reason", "tool_calls" if "tool_calls" in message else "stop")
        if not request.get("stream"):
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            return Raw(_envelope("chat.completion", choices=choices, usage=usage))
        deltas = [{"role": "assistant"}]
        for name in ("reasoning_content", "reasoning", "content"):
            deltas += [{name: piece} for piece in slices(message.get(name) or "")]
        for index, made in enumerate(message.get("tool_calls", ())):
            parts = [{**made, "function": {**made["function"], "arguments": ""}}]
            parts += [{"function": {"arguments": p}} for p in slices(made["function"]["arguments"])]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        events = [*map(chunk, deltas), chunk({}, finish)]
        if request.get("stream_options", {}).get("include_usage"):
            events.append(_envelope("chat.completion.chunk", choices=[], usage=usage))
        return sse([*events, "[DONE]"])


def _as_message(reply):
    if isinstance(reply, str):
        reply = {"content": reply}
    elif isinstance(reply, list) or "function" in reply:
        reply = {"tool_calls": reply if isinstance(reply, list) else [reply]}
    return {"role": "assistant", "content": None, **reply}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.server.answer(self, self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(raw.status)
        for name, value in {"Content-Type": "application/json", **raw.headers}.items():
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        is_json = isinstance(raw.body, dict)
        for piece in [json.dumps(raw.body).encode()] if is_json else filter(None, raw.body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"" if raw.cut else b"0\r\n\r\n")
        self.close_connection = raw.cut

    def do_GET(self):
        page = self.server.pages.get(self.path)
        body = json.dumps(page).encode() if page else b"404 page not found"
        self.send_response(200 if page else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def chat_server(monkeypatch):
    """Starts servers, and stops them after the test."""
    servers = []

    def start(*replies, kind=ChatServer, **options):
        servers.append(kind(*replies, **options))
        return servers[-1]

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield start
    for server in servers:
        server.close()
