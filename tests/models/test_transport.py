"""Deadlines, proxies, certificates, Ctrl-C, fork and event loops, on real sockets."""

import _thread
import asyncio
import base64
import gzip
import os
import select
import signal
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import repeat
from urllib.parse import urlsplit

import pytest
import trustme
from support.chat_server import KEY, Raw, chunk, sse

from gofer import ChatOpenAI, ModelError
from gofer.models.transport.route import proxy_for

PRELUDE = "import asyncio, os, gofer; model = gofer.ChatOpenAI(max_retries=0)\n"
ASKS = ["model.invoke('Hi')", "asyncio.run(model.ainvoke('Hi'))"]


def program(server, code, **env):
    """A fresh process, for what depends on how one starts or ends."""
    command = [sys.executable, "-W", "default::ResourceWarning", "-c", PRELUDE + code]
    env = os.environ | server.env | env
    return subprocess.Popen(command, env=env, text=True, stdout=-1, stderr=-1)


@pytest.fixture
def tcp_server():
    servers = []

    def start(handle):
        def handler(connection, address, server):
            with suppress(OSError):
                handle(connection)

        servers.append(server := socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"127.0.0.1:{server.server_address[1]}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def proxy(tcp_server):
    """A forward proxy's address, and the first request on each connection to it."""
    heads = []

    def relay(client):
        heads.append(head := client.recv(65536))
        method, target = head.decode().split()[:2]
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        forward(client, port, b"" if method == "CONNECT" else head)

    return tcp_server(relay), heads


@pytest.fixture
def socks_proxy(tcp_server):
    """A SOCKS5 proxy's address, and the user, password and host of each connection to it."""
    seen = []

    def relay(client):
        read = client.makefile("rb", buffering=0).read

        def field():
            return read(read(1)[0]).decode("latin-1")

        read(1), field()
        client.sendall(b"\5\2")
        login = (read(1), field(), field())[1:]
        client.sendall(b"\1\0" if login[1] == "p@ss" else b"\1\1")
        if read(4) == b"\5\1\0\3":  # connect, by the host's name
            seen.append((*login, field()))
            port = int.from_bytes(read(2))
            client.sendall(b"\5\0\0\1" + bytes(6))
            forward(client, port)

    return tcp_server(relay), seen


def forward(client, port, first=b""):
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(first)
        while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
            (server if ready is client else client).sendall(data)


def remote(server):
    """A server's URL under a name that only the proxies here know."""
    return server.url.replace("127.0.0.1", "model.test")


@pytest.fixture
def tls(tmp_path):
    """A server's context, and the file that holds its authority."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", "model.test").configure_cert(context)
    authority.cert_pem.write_to_path(path := tmp_path / "authority.pem")
    return context, str(path)


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"", b""),
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", b"\n"),
        (b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n", b": keep-alive\n\n"),
    ],
    ids=["silence", "headers", "body", "stream"],
)
def test_no_slow_drip_outlasts_the_deadline(tcp_server, send, start, drip):
    done = threading.Event()

    def drips(connection):
        connection.sendall(start)
        while not done.wait(0.05):
            connection.sendall(drip)

    url = f"http://{tcp_server(drips)}"
    with pytest.raises(ModelError, match="timed out"):
        send(ChatOpenAI(base_url=url, api_key=KEY, timeout=0.3, max_retries=0), "Hi")
    done.set()


def test_an_unreachable_server_is_named(send):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"The connection to {host} failed: .*Errno"):
            send(ChatOpenAI(base_url=f"http://{host}/v1", api_key=KEY), "Hi")


def test_an_endless_reply_is_refused(chat_server, send):
    with pytest.raises(ModelError, match="larger than 128 MB"):
        send(chat_server(Raw(repeat(b" " * 2**20))).model(), "Hi")


def test_a_redirect_is_not_followed(chat_server, send):
    elsewhere = chat_server("Hello.")
    server = chat_server(Raw({}, 307, {"Location": f"{elsewhere.url}/chat/completions"}))
    with pytest.raises(ModelError, match="Redirects are not followed"):
        send(server.model(), "Hi")
    assert not elsewhere.requests


def test_a_connection_is_reused_within_a_loop_and_not_across_loops(chat_server):
    server = chat_server("Hello.", repeat=True)
    model = server.model()

    async def twice():
        async for _ in model.astream("Hi"):
            pass
        await model.ainvoke("Hi")

    list(model.stream("Hi"))
    model.invoke("Hi")
    asyncio.run(twice())
    asyncio.run(twice())
    assert server.clients[::2] == server.clients[1::2] and len(set(server.clients)) == 3


def test_async_requests_are_not_queued(chat_server):
    everyone = threading.Barrier(120, timeout=60)
    model = chat_server(lambda request: str(everyone.wait()), repeat=True).model(max_retries=0)

    async def crowd():
        return await asyncio.gather(*(model.ainvoke("Hi") for _ in range(120)))

    assert len({reply.content for reply in asyncio.run(crowd())}) == 120


def test_closing_a_stream_hangs_up(chat_server):
    hung_up = threading.Event()

    def endless():
        try:
            yield from sse(repeat(chunk({"content": "la"}))).body
        finally:
            hung_up.set()

    server = chat_server(lambda request: Raw(endless(), headers=sse([]).headers))
    chunks = server.model().stream("Hi")
    next(chunks)
    chunks.close()
    assert hung_up.wait(30)


def test_a_proxy_is_used_except_for_this_computer(chat_server, proxy, monkeypatch, send):
    server, (address, heads) = chat_server("Hello.", repeat=True), proxy
    monkeypatch.setenv("HTTP_PROXY", f"http://ada:p%40ss@{address}")
    monkeypatch.delenv("no_proxy")
    send(server.model(), "Hi")
    assert not heads
    assert send(server.model(base_url=remote(server)), "Hi").content == "Hello."
    assert heads[0].startswith(f"POST {remote(server)}".encode())
    assert base64.b64encode(b"ada:p@ss") in heads[0]


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost:1 a.localhost LOCALHOST. 127.9.9.9 [::1]:1 0.0.0.0", "localhost.example"),
        ("", "[::ffff:127.0.0.1]", "127.0.0.1.example 10.0.0.1"),
        ("10.0.0.0/8, fd00::/8", "10.1.2.3:8000 [fd00::5]", "11.0.0.1 [fe00::5] 10.example"),
        ("192.168.*;*.corp.example", "192.168.1.5 ai.corp.example", "192.169.1.5 example"),
        (".corp.example,gpu:8000", "ai.corp.example gpu:8000", "notcorp.example gpu:9000"),
        ("gpu,*", "anything.example", ""),
    ],
)
def test_which_hosts_bypass_the_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("ALL_PROXY", "socks://proxy.test/")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    for hosts, proxy in (direct, None), (proxied, "socks5://proxy.test:1080"):
        for host in hosts.split():
            assert proxy_for(f"http://{host}/v1") == proxy, host


def test_a_proxys_refusal_does_not_show_its_password(tcp_server, monkeypatch, send):
    def refuse(client):
        client.recv(65536)
        client.sendall(b"HTTP/1.1 407 Login first\r\nContent-Length: 0\r\n\r\n")

    address = tcp_server(refuse)
    monkeypatch.setenv("ALL_PROXY", f"ada:secret@{address}")
    with pytest.raises(ModelError, match=f"through the proxy {address}.*Login first") as caught:
        send(ChatOpenAI(base_url="https://model.test", api_key=KEY, max_retries=0), "Hi")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_a_socks_proxy_carries_requests_and_resolves_names(
    chat_server, socks_proxy, monkeypatch, ask, scheme
):
    server, (address, seen) = chat_server("Hello."), socks_proxy
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://ada:p%40ss@{address}")
    assert ask(server.model(base_url=remote(server)), "Hi").content == "Hello."
    assert seen == [("ada", "p@ss", "model.test")]


@pytest.mark.skipif(sys.platform != "linux", reason="the variable names OpenSSL's store")
def test_tls_through_a_socks_proxy(chat_server, tls, socks_proxy):
    server, (address, seen) = chat_server("Hello.", repeat=True, tls=tls[0]), socks_proxy
    env = {"ALL_PROXY": f"socks5://ada:p%40ss@{address}", "OPENAI_BASE_URL": remote(server)}
    code = "\n".join(f"print({ask}.content)" for ask in ASKS)
    assert program(server, code, SSL_CERT_FILE=tls[1], **env).communicate() == ("Hello.\n" * 2, "")
    assert len(seen) == 2


def test_a_socks_proxy_that_fails_is_named(socks_proxy, tcp_server, monkeypatch, send):
    for address in socks_proxy[0], tcp_server(lambda client: None):
        monkeypatch.setenv("ALL_PROXY", f"socks5://ada:secret@{address}")
        with pytest.raises(ModelError, match=f"through the proxy {address} failed") as caught:
            send(ChatOpenAI(base_url="http://model.test", api_key=KEY, max_retries=0), "Hi")
        assert "secret" not in str(caught.value)


def test_an_unknown_kind_of_proxy_is_never_bypassed_in_silence(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "vmess://secret@proxy.test")
    with pytest.raises(ModelError, match="A vmess:// proxy cannot be used"):
        ChatOpenAI(base_url="http://model.test", api_key=KEY).invoke("Hi")


def test_an_unknown_authority_is_refused(chat_server, tls, send):
    server = chat_server("Hello.", tls=tls[0])
    with pytest.raises(ModelError, match=r"not trusted.*SSL_CERT_FILE"):
        send(server.model(), "Hi")
    assert not server.requests


@pytest.mark.skipif(sys.platform != "linux", reason="the variable names OpenSSL's store")
@pytest.mark.parametrize("tunnel", [False, True])
def test_the_systems_authorities_are_trusted(chat_server, tls, proxy, tunnel):
    server, (address, heads) = chat_server("Hello.", repeat=True, tls=tls[0]), proxy
    env = {"HTTPS_PROXY": f"http://{address}", "OPENAI_BASE_URL": remote(server)} if tunnel else {}
    code = "\n".join(f"print({ask}.content)" for ask in ASKS)
    assert program(server, code, SSL_CERT_FILE=tls[1], **env).communicate()[0] == "Hello.\n" * 2
    assert [head.split()[0] for head in heads] == [b"CONNECT"] * 2 * tunnel
    assert KEY.encode() not in b"".join(heads)


@pytest.mark.skipif(sys.platform != "linux", reason="the variable names OpenSSL's store")
def test_a_system_without_openssls_file_of_authorities(chat_server, tls):
    server = chat_server(tls=tls[0])
    code = f"import sys\ntry: {ASKS[0]}\nfinally: print('truststore' in sys.modules)"
    loaded, errors = program(server, code, SSL_CERT_FILE=f"{tls[1]}.missing").communicate()
    assert loaded == "True\n" and "not trusted" in errors


@pytest.mark.parametrize("ask", ASKS)
def test_ctrl_c_stops_a_request_and_the_model_still_works(chat_server, ask):
    asked, done = threading.Event(), threading.Event()

    def hang(request):
        asked.set()
        done.wait()
        return "Too late."

    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += f"try: {ask}\nexcept KeyboardInterrupt: print({ask}.content)"
    process = program(chat_server(hang, "Hello."), code)
    try:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("Hello.\n", "")
    finally:
        done.set()


def test_ctrl_c_is_seen_though_it_does_not_interrupt_the_read(chat_server):
    """That is how Windows delivers it, and `interrupt_main` does the same anywhere."""
    done, replied = threading.Event(), []

    def hang(request):
        done.wait(0.3)
        _thread.interrupt_main()
        replied.append(done.wait(30))
        return "Too late."

    with pytest.raises(KeyboardInterrupt):
        chat_server(hang).model().invoke("Hi")
    assert not replied
    done.set()


def test_a_forked_child_has_connections_of_its_own(chat_server):
    server = chat_server("Hello.", repeat=True)
    code = f"""
loop = asyncio.new_event_loop()
def both():
    model.invoke('Hi')
    loop.run_until_complete(model.ainvoke('Hi'))
both()
if not os.fork():
    {"; ".join(ASKS)}
    os._exit(0)
assert os.wait()[1] == 0
both()
"""
    process = program(server, code)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 0 and "Unclosed" not in errors
    before, child, after = (set(server.clients[n : n + 2]) for n in (0, 2, 4))
    assert before == after and len(before | child) == 4


def test_a_stream_that_came_whole_and_is_left_unread_closes_with_its_loop(chat_server):
    events = [chunk({"content": "Hello"}), chunk({"content": "."}, "stop"), "[DONE]"]
    body = b"".join(sse(events).body)
    server = chat_server(Raw([body], headers=sse([]).headers), repeat=True)
    code = """
async def leave_early():
    kept.append(chunks := model.astream('Hi'))
    await anext(chunks)
kept = []
for _ in range(20):  # a loop closes its generators in no set order
    asyncio.run(leave_early())
"""
    assert program(server, code).communicate() == ("", "")


def test_loops_end_without_warnings(chat_server):
    code = """
async def leave_early():
    await model.ainvoke('Hi' * 2**20)
    async for chunk in model.astream('Hi'):
        break
    kept.append(chunks := model.astream('Hi'))
    await anext(chunks)
kept = []
for _ in range(3):
    asyncio.run(leave_early())
"""
    assert program(chat_server("Hello there.", repeat=True), code).communicate() == ("", "")


@pytest.mark.parametrize("ask", ASKS)
def test_a_direct_request_loads_no_client_library(chat_server, ask):
    code = f"{ask}; import sys; print({{'aiohttp', 'truststore', 'urllib3'}} & {{*sys.modules}})"
    assert program(chat_server("Hello."), code).communicate()[0] == "set()\n"


REPLY = b'{"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}'
ZIPPED = gzip.compress(REPLY)
OK = b"HTTP/1.1 200 OK\r\n"


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + REPLY,
        b"HTTP/1.1 200 OK\nContent-Length: %d\n\n%s" % (len(REPLY), REPLY),
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
        + OK
        + b"Connection: close\r\n\r\n"
        + REPLY,
        OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s" % (len(ZIPPED), ZIPPED),
        OK
        + b"Transfer-Encoding: chunked\r\n\r\n%x \r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(REPLY), REPLY),
    ],
    ids=["until closed", "bare newlines", "early hints", "gzip", "chunks and trailers"],
)
def test_any_framing_is_read_and_a_closed_connection_is_not_reused(tcp_server, send, response):
    closed = threading.Semaphore(0)

    def answer(connection):
        while not connection.recv(65536).endswith(b"}"):
            pass
        for start in range(0, len(response), 7):
            connection.sendall(response[start : start + 7])
        connection.shutdown(socket.SHUT_RDWR)
        closed.release()

    model = ChatOpenAI(base_url=f"http://{tcp_server(answer)}", api_key=KEY, max_retries=0)
    for _ in range(2):
        assert send(model, "Hi").content == "Hello."
        assert closed.acquire(timeout=30)


@pytest.mark.parametrize(
    "response", [b"", b"SSH-2.0\r\n", OK + b"Content-Length: 999\r\n\r\n" + REPLY]
)
def test_a_broken_response_is_a_failed_connection(tcp_server, send, response):
    def answer(connection):
        connection.recv(65536)
        connection.sendall(response)
        connection.shutdown(socket.SHUT_RDWR)

    with pytest.raises(ModelError, match="connection to"):
        send(ChatOpenAI(base_url=f"http://{tcp_server(answer)}", api_key=KEY, max_retries=0), "Hi")


def test_a_refusal_that_comes_before_the_end_of_the_request_is_read(tcp_server):
    def refuse(connection):
        connection.recv(100)
        connection.sendall(b"HTTP/1.1 401 No\r\nContent-Length: 9\r\n\r\nWrong key")
        connection.close()

    model = ChatOpenAI(base_url=f"http://{tcp_server(refuse)}", api_key=KEY, max_retries=0)
    with pytest.raises(ModelError, match="Wrong key"):
        model.invoke("word " * 4_000_000)


@pytest.mark.skipif(sys.platform != "linux", reason="the variable names OpenSSL's store")
@pytest.mark.parametrize("is_async", [False, True])
def test_tls_inside_a_tunnel_that_is_itself_encrypted(chat_server, tls, tcp_server, is_async):
    server, asked = chat_server("Hello.", "Again.", tls=tls[0]), []

    def tunnel(connection):
        with tls[0].wrap_socket(connection, server_side=True) as front:
            asked.append(front.recv(65536))
            port = int(asked[0].split()[1].rpartition(b":")[2])
            with socket.create_connection(("127.0.0.1", port)) as back:
                front.sendall(OK + b"\r\n")
                while data := (source := select.select([front, back], [], [])[0][0]).recv(65536):
                    (back if source is front else front).sendall(data)

    proxy = f"https://ada:p%40ss@{tcp_server(tunnel)}"
    env = {"OPENAI_BASE_URL": remote(server), "HTTPS_PROXY": proxy, "SSL_CERT_FILE": tls[1]}
    ask = "(await model.ainvoke('Hi'))" if is_async else ASKS[0]
    code = f"async def main(): print({ask}.content, {ask}.content)\nasyncio.run(main())"
    assert program(server, code, **env).communicate()[0] == "Hello. Again.\n"
    assert len(asked) == 1 and base64.b64encode(b"ada:p@ss") in asked[0]
