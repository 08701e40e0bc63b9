"""Workers that die, freeze or are told to stop, and a store that goes away."""

import signal
import time

from support.served import until

from gofer import events


def test_a_killed_workers_runs_go_on_or_pause_and_keep_their_budget(fleet):
    first = fleet.hire("--max-iterations", 3)
    safe = fleet.client.submit("note a; look gate; note b; note c")
    unsafe = fleet.client.submit("send gate")
    fleet.wait_for("look gate"), fleet.wait_for("send gate")
    first.kill()
    first.wait()
    fleet.open("gate")
    fleet.hire("--max-iterations", 3)

    assert fleet.result(safe).reason == "max_iterations"
    [pending] = fleet.result(unsafe).pending
    assert (pending.tool, pending.kind) == ("send", "uncertain")
    fleet.client.resume(unsafe, pending.use("It went."))
    assert fleet.result(unsafe).output == "It went."
    assert sorted(fleet.calls()) == ["look gate", "look gate", "note a", "note b", "send gate"]


def test_a_worker_that_froze_just_before_a_call_does_not_begin_it(fleet):
    frozen = fleet.hire(env={"FREEZE": "1"})
    run_id = fleet.client.submit("note once")
    until(lambda: events.CallStarted in map(type, fleet.client.store.events(run_id)))
    fleet.hire()
    fleet.client.resume(run_id, fleet.result(run_id).pending[0].approve())
    assert fleet.result(run_id).output == "once"
    journal = fleet.client.store.events(run_id)

    frozen.send_signal(signal.SIGCONT)
    frozen.terminate()  # it ends only once it is done with all that it had in hand
    assert frozen.wait(60) == 0
    assert fleet.calls() == ["note once"]
    assert fleet.client.store.events(run_id) == journal


def test_on_sigterm_a_worker_finishes_its_call_and_passes_the_run_on(fleet):
    first = fleet.hire()
    run_id = fleet.client.submit("send gate; note after")
    fleet.wait_for("send gate")
    first.terminate()
    until(lambda: "Finishing" in first.said())
    time.sleep(6)  # longer than a lease lasts, and than Temporal waits for a heartbeat
    fleet.open("gate")
    assert first.wait(60) == 0
    assert fleet.calls() == ["send gate"]
    fleet.hire()
    assert fleet.result(run_id).output == "after"
    assert fleet.calls() == ["send gate", "note after"]


def test_a_taken_over_run_goes_before_those_that_have_not_begun(fleet):
    first = fleet.hire("--concurrency", 1)
    begun = fleet.client.submit("look gate; note first")
    fleet.wait_for("look gate")
    waiting = [fleet.client.submit(f"look later; note {n}") for n in range(8)]
    first.kill()
    first.wait()
    fleet.open("gate")
    fleet.hire("--concurrency", 1)
    fleet.wait_for("look later")
    time.sleep(6)  # for Temporal to miss the first worker
    fleet.open("later")
    assert {fleet.result(run_id).status for run_id in (begun, *waiting)} == {"finished"}
    # It rejoined the queue last, so only its priority can put it ahead of any.
    assert fleet.calls()[-1] != "note first"


def test_a_run_outlasts_an_outage_of_the_store(fleet, postgres_server):
    worker = fleet.hire()
    run_id = fleet.client.submit("look gate; note after")
    fleet.wait_for("look gate")
    postgres_server.stop()
    try:
        fleet.open("gate")
        until(lambda: worker.said().count("will be tried again") >= 2)
    finally:
        postgres_server.start()
    assert fleet.result(run_id).output == "after"
