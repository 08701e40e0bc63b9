import signal

import httpx
import openai
import pytest
from support.chat_server import call
from support.served import refuses, until

from gofer import open_store


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_killed_server_finishes_its_run_and_a_client_sees_each_event_once(
    serve, script, gate, tmp_path, request, kind
):
    store = tmp_path / "runs.db" if kind == "sqlite" else request.getfixturevalue("postgres_url")
    requests = script(call("echo", text="a"), call("wait", file=gate.file), "Done.")
    first = serve("--store", store)
    run_id, seen = first.start(), []
    with pytest.raises(httpx.TransportError):
        for position, event in first.follow(run_id):
            seen += [] if position is None else [(position, event["type"])]
            if event.get("tool") == "wait":
                until(gate.calls)
                first.process.kill()
    first.process.wait()
    gate.open()

    second = serve("--store", store, port=first.port)
    later = second.follow(run_id, after=seen[-1][0])
    seen += [(position, event["type"]) for position, event in later if position is not None]
    log = open_store(store).events(run_id)
    assert seen == [(position, type(event).__name__) for position, event in enumerate(log)]
    assert (log[-1].output, len(requests), gate.calls()) == ("Done.", 3, 2)


def test_only_its_own_server_takes_a_run_up_and_repeats_no_unsafe_call(serve, script, gate):
    script(call("send", file=gate.file))
    first = serve()
    run_id = first.start()
    until(gate.calls)
    first.process.kill()
    first.process.wait()

    other = serve(agent="clerk")
    assert other.post(f"/runs/{run_id}/resume").status_code == 409
    assert other.get(f"/runs/{run_id}").json()["status"] == "running"
    assert run_id not in other.log.read_text()

    run = serve().settled(run_id)
    assert (run["status"], run["pending"][0]["kind"], gate.calls()) == ("paused", "uncertain", 1)


def test_sigterm_finishes_the_call_in_hand_and_leaves_the_rest(serve, script, gate):
    requests = script(call("send", file=gate.file), "Done.")
    first = serve()
    messages = [{"role": "user", "content": "Go."}]
    chunks = first.openai().chat.completions.create(model="shop", messages=messages, stream=True)
    run_id = next(chunks).id.removeprefix("chatcmpl-")
    until(gate.calls)
    first.process.send_signal(signal.SIGTERM)
    until(lambda: refuses(first))
    gate.open()
    with pytest.raises(openai.APIError, match=f"is stopping.* Run {run_id} may yet"):
        list(chunks)
    assert (first.process.wait(30), len(requests)) == (0, 1)
    assert "Traceback" not in first.log.read_text()

    assert (serve().settled(run_id)["output"], gate.calls()) == ("Done.", 1)


def test_a_call_that_hangs_does_not_keep_the_server_from_stopping(serve, script, gate):
    script(call("send", file=gate.file))
    server = serve()
    server.start()
    until(gate.calls)
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log.read_text()


def test_a_run_is_taken_up_once_the_server_before_lets_go(serve, script, gate):
    script(call("send", file=gate.file), "Done.")
    first = serve()
    run_id = first.start()
    until(gate.calls)
    second = serve()
    first.process.terminate()
    until(lambda: refuses(first))
    gate.open()
    assert (second.settled(run_id)["output"], gate.calls()) == ("Done.", 1)


def test_a_port_in_use_is_a_clear_error(command, shop):
    done = command("serve", "--port", shop.port)
    assert (done.returncode, "Choose another --port" in done.stderr) == (1, True)
