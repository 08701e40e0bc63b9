"""Submitting, following, approving and cancelling, against real workers."""

import asyncio
import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.served import Served, until
from temporalio.client import WorkflowFailureError

from gofer import GoferError, Workers, events


def history(fleet, run_id):
    """All that Temporal keeps of a run, with its payloads as text."""
    workflow = fleet.client.store.run(run_id).origin["temporal"]["workflow"]
    words = f"temporal workflow show --address {fleet.address} --detailed -w {workflow}"
    return subprocess.check_output(words.split(), text=True)


def test_a_run_is_submitted_once_and_followed(fleet):
    with ThreadPoolExecutor() as pool:
        ids = pool.map(lambda _: fleet.client.submit("note 秘密; note zebra", run_id="a"), range(4))
        assert set(ids) == {"a"}
    with pytest.raises(TimeoutError, match="still running"):
        fleet.client.result("a", timeout=0.1)
    with pytest.raises(GoferError, match="another question"):
        fleet.client.submit("note other", run_id="a")
    fleet.hire()
    followed = list(fleet.client.follow("a"))
    assert [e.result for e in followed if isinstance(e, events.CallEnded)] == ["秘密", "zebra"]
    assert followed == fleet.client.store.events("a")

    fleet.client.submit("note 秘密; note zebra", run_id="a")
    result = fleet.result("a")
    assert (result.status, result.output, len(result.steps)) == ("finished", "zebra", 2)
    assert fleet.calls() == ["note 秘密", "note zebra"]
    assert "advance" in history(fleet, "a") and "zebra" not in history(fleet, "a")


def test_pauses_failures_and_cancelling_on_a_worker_with_one_slot(fleet):
    worker, client = fleet.hire("--concurrency", 1), fleet.client

    paused = fleet.result(client.submit("pay 1; pay 2; pay 3"))
    assert paused.status == "paused"
    assert fleet.result(client.submit("The slot is free.")).output == "The slot is free."
    for _ in range(3):  # each at once, while the workflow that paused may still be ending
        client.resume(paused.run_id, paused.pending[0].approve())
        last, paused = paused, fleet.result(paused.run_id)
    assert (paused.output, fleet.calls()) == ("paid", ["pay 1", "pay 2", "pay 3"])
    with pytest.raises(GoferError, match="does not wait"):
        client.resume(last.run_id, last.pending[0].approve())

    failed = client.submit("fail mended")
    with pytest.raises(GoferError, match="The key is wrong") as raised:
        fleet.result(failed)
    assert raised.value.run_id == failed
    with pytest.raises(GoferError, match=r"sys\.exit"):
        fleet.result(client.submit("leave now"))
    assert sum(isinstance(e, events.Requested) for e in client.follow(failed)) == 1
    fleet.open("mended")
    client.resume(failed)
    assert fleet.result(failed).status == "finished"

    held = client.submit("look never; note late")
    fleet.wait_for("look never")
    queued = client.submit("note queued")
    for run_id in (queued, held):
        client.cancel(run_id)
        assert fleet.result(run_id).reason == "cancelled"

    async def use_the_async_twins():
        run_id = await client.asubmit("pay 4; pay 5", conversation="ada")
        await client.aresume(run_id, (await client.aresult(run_id)).pending[0].deny("No."))
        assert isinstance([e async for e in client.afollow(run_id)][-1], events.Paused)
        await client.acancel(run_id)
        return await client.aresult(run_id)

    assert asyncio.run(use_the_async_twins()).reason == "cancelled"
    assert fleet.calls()[3:] == ["look never"]
    assert worker.poll() is None and "Traceback" not in worker.said()


def test_cancelling_a_workflow_cancels_its_run_and_no_later_one_of_that_id(fleet):
    def cancelled(run_id):
        fleet.client.submit("look never", run_id=run_id)
        workflow = fleet.client.store.run(run_id).origin["temporal"]["workflow"]
        handle = fleet.client.temporal.client.get_workflow_handle(workflow)
        asyncio.run(handle.cancel())
        return handle

    old = cancelled("a")
    cancelled("b")
    fleet.client.store.delete("a")
    fleet.client.submit("pay 4", run_id="a")
    fleet.hire()
    with pytest.raises(WorkflowFailureError):
        asyncio.run(old.result())
    assert (fleet.result("a").status, fleet.result("b").reason) == ("paused", "cancelled")


def test_one_id_in_two_stores_is_two_runs(fleet, postgres_server):
    neighbour = Workers(fleet.address, postgres_server.new_database(), task_queue="no workers")
    neighbour.submit("Wait.", run_id="order")
    neighbour.store.close()
    fleet.client.submit("Hello.", run_id="order")
    fleet.hire()
    assert fleet.result("order").output == "Hello."


def test_the_command_acts_on_a_workers_run_with_no_more_flags(fleet, command):
    fleet.hire()
    paused = command("run", "note a; pay b", "--run-id", "r", "--max-iterations", 2, *fleet.flags)
    assert paused.returncode == 4 and "> note" in paused.stderr
    stopped = command("runs", "approve", "r")
    assert stopped.returncode == 3 and "> note" not in stopped.stderr
    finished = command("runs", "resume", "r", "--max-iterations", 3)
    assert (finished.returncode, finished.stdout) == (0, "paid\n")
    assert fleet.calls() == ["note a", "pay b"]

    waiting = command.start("run", "look never", "--run-id", "c", "--json", *fleet.flags)
    fleet.wait_for("look never")
    assert command("runs", "cancel", "c").returncode == 0
    assert json.loads(waiting.communicate(timeout=60)[0])["reason"] == "cancelled"

    wrong = command("run", "note c", "--agent", "clerk.py:stranger", *fleet.flags)
    assert wrong.returncode == 1 and "not to 'clerk'" in wrong.stderr


def test_the_server_hands_its_runs_over(fleet, command):
    served = Served(command, "serve", "clerk.py:agent", *fleet.flags)
    first, second = served.start("pay a"), fleet.client.submit("pay b")
    assert fleet.calls() == [] and served.get(f"/runs/{first}").json()["status"] == "running"
    fleet.hire()
    for run_id in (first, second):
        assert served.settled(run_id)["status"] == "paused"
        assert served.post(f"/runs/{run_id}/approve", json={"args": {}}).status_code == 400
        assert served.post(f"/runs/{run_id}/approve").status_code == 200
        assert served.settled(run_id)["output"] == "paid"

    chat = {"model": "clerk", "messages": [{"role": "user", "content": "note 你好"}]}
    answer = served.post("/v1/chat/completions", json=chat).json()
    assert answer["choices"][0]["message"]["content"] == "你好"

    held = served.start("look never")
    fleet.wait_for("look never")
    assert served.post(f"/runs/{held}/cancel").json()["reason"] == "cancelled"


def test_temporals_own_variables_are_read_and_no_key_is_stored(fleet, monkeypatch):
    settings = {
        "TEMPORAL_NAMESPACE": "other",
        "TEMPORAL_API_KEY": "sesame",
        "TEMPORAL_TLS": "false",
    }
    fleet.hire(env=settings)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    run_id = Workers(fleet.address, fleet.url, task_queue=fleet.queue).submit("Hello.")
    assert fleet.result(run_id).output == "Hello."
    assert "sesame" not in repr(fleet.client.store.events(run_id))

    monkeypatch.delenv("TEMPORAL_TLS")  # a key then asks for TLS, which this server lacks
    with pytest.raises(GoferError, match="TLS") as raised:
        Workers(fleet.address, fleet.url)
    assert "sesame" not in str(raised.value)


def test_a_wrong_place_is_a_clear_error(fleet, command):
    lonely = command("worker", "clerk.py:agent", *fleet.flags, "--store", "runs.db")
    assert lonely.returncode == 2 and "SQLite" in lonely.stderr
    assert not (fleet.folder / "runs.db").exists()
    with pytest.raises(GoferError, match="HOST:PORT"):
        Workers("http://user:secret@localhost", fleet.url)
    with pytest.raises(GoferError, match="namespace 'missing'"):
        Workers(fleet.address, fleet.url, namespace="missing")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(GoferError, match="Check that it is up"):
            Workers(f"127.0.0.1:{closed.getsockname()[1]}", fleet.url)


def test_a_worker_on_another_store_says_so(fleet, postgres_server):
    worker = fleet.hire("--store", postgres_server.new_database())
    fleet.client.submit("note a")
    until(lambda: "another store" in worker.said())
