"""Temporal behind a front that asks for TLS with a client certificate, and that can go away."""

import asyncio
import ssl
from contextlib import suppress
from threading import Thread

import pytest
import trustme

from gofer import GoferError, Workers


class Front:
    def __init__(self, address, authority):
        self.behind, self.writers = address.split(":"), []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        context.set_alpn_protocols(["h2"])
        authority.issue_cert("temporal.test").configure_cert(context)
        authority.configure_trust(context)
        self.loop = asyncio.new_event_loop()
        self.server = self.loop.run_until_complete(
            asyncio.start_server(self.join, "127.0.0.1", 0, ssl=context)
        )
        self.address = f"127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        Thread(target=self.loop.run_forever, daemon=True).start()

    async def join(self, reader, writer):
        async def copy(source, sink):
            self.writers.append(sink)
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        back_reader, back_writer = await asyncio.open_connection(*self.behind)
        await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))

    def close(self):
        async def close():
            self.server.close()
            for writer in self.writers:
                writer.transport.abort()

        asyncio.run_coroutine_threadsafe(close(), self.loop).result()


def test_tls_works_and_a_change_that_temporal_missed_is_found_by_the_sweep(fleet, monkeypatch):
    authority = trustme.CA()
    front, own = Front(fleet.address, authority), authority.issue_cert("client.test")
    settings = {
        "SERVER_NAME": "temporal.test",
        "SERVER_CA_CERT_DATA": authority.cert_pem.bytes().decode(),
        "CLIENT_CERT_DATA": own.cert_chain_pems[0].bytes().decode(),
        "CLIENT_KEY_DATA": own.private_key_pem.bytes().decode(),
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"TEMPORAL_TLS_{name}", value)
    client = Workers(front.address, fleet.url, task_queue=fleet.queue)
    fleet.hire()
    paused = fleet.result(client.submit("pay a"))

    front.close()
    client.resume(paused.run_id, paused.pending[0].approve())
    assert fleet.result(paused.run_id).output == "paid"
    with pytest.raises(GoferError, match="Check that it is up"):
        Workers(front.address, fleet.url)
