import csv
import json
import os
import pty
import random
from contextlib import suppress

from support.served import until


def batch(office, *words, start=False, **options):
    run = office.command.start if start else office.command
    return run("batch", "q.jsonl", "--agent", "clerk.py:agent", *words, **options)


def ask(office, *questions):
    lines = [json.dumps({"id": n, "question": text}) for n, text in enumerate(questions)]
    office.command.write("q.jsonl", "\n".join(lines))


def results(office, field):
    lines = (office.folder / "q.results.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line)[field] for line in lines]


def test_every_row_has_one_result_in_order_and_a_rerun_does_what_is_left(office):
    ask(office, "look gate", "fail mended", "", "pay a", "leave now", "note 好")
    running = batch(office, "--concurrency", 2, start=True)
    office.wait_for("note 好")  # the slow first row holds up no other
    rival = batch(office)
    assert rival.returncode == 2 and "Another batch" in rival.stderr
    office.open("gate")
    assert running.wait(60) == 1
    assert results(office, "id") == [0, 1, 2, 3, 4, 5]
    statuses = ["finished", "failed", "failed", "paused", "failed", "finished"]
    assert results(office, "status") == statuses
    assert results(office, "error")[1:3] == [
        "The key is wrong.",
        "Line 3 of q.jsonl has an empty question.",
    ]

    office.open("mended")
    assert office.command("runs", "approve", results(office, "run_id")[3]).stdout == "paid\n"
    batch(office)
    assert results(office, "output") == ["seen", None, None, "paid", None, "好"]
    ask(office, "look gate", "fail mended", "note mended", "pay a", "leave now", "note 好", "New.")
    batch(office, "--retry")
    assert results(office, "output") == [
        "seen",
        "fail mended",
        "mended",
        "paid",
        None,
        "好",
        "New.",
    ]
    assert office.calls() == ["look gate", "note 好", "pay a", "note mended"]


def test_kills_at_any_moment_lose_and_repeat_no_row(office):
    ask(office, *(f"note {n}" for n in range(150)))
    output = office.folder / "q.results.jsonl"
    for calls in sorted(random.Random(1).sample(range(1, 120), 3)):
        running = batch(office, start=True)
        until(lambda: len(office.calls()) >= calls)  # noqa: B023
        running.kill()
        running.wait()
        with output.open("ab") as file:
            file.write('{"id": "半'.encode()[:-1])  # as a write that was cut short leaves
    assert batch(office).returncode in (0, 4)
    assert results(office, "id") == list(range(150))
    assert len(set(office.calls())) == len(office.calls())
    for n, status in enumerate(results(office, "status")):
        assert f"note {n}" in office.calls() if status == "finished" else status == "paused"


def test_sigterm_finishes_the_calls_in_hand(office):
    ask(office, "note a", "send gate; note b", "note c")
    running = batch(office, "--concurrency", 1, start=True)
    office.wait_for("send gate")
    running.terminate()
    assert "Finishing" in running.stderr.readline()
    office.open("gate")
    assert running.wait(60) == 130
    assert office.calls() == ["note a", "send gate"]
    assert batch(office, "--concurrency", 1).returncode == 0
    assert office.calls() == ["note a", "send gate", "note b", "note c"]


def test_the_budget_is_for_the_whole_batch_across_reruns(office):
    ask(office, *(f"note {n}" for n in range(6)))
    for _ in range(2):
        assert batch(office, "--concurrency", 1, "--token-budget", 1).returncode == 3
        assert results(office, "status") == ["finished"] + ["skipped"] * 5
    batch(office, "--concurrency", 1, "--budget", results(office, "cost")[0] * 2.5)
    assert results(office, "status") == ["finished"] * 3 + ["skipped"] * 3
    assert office.calls() == ["note 0", "note 1", "note 2"]


def test_results_that_it_cannot_go_on_from_are_left_alone(office):
    ask(office, "note a", "note b")
    batch(office)
    output = office.folder / "q.results.jsonl"
    before = output.read_bytes()
    office.command.write("mine.csv", "precious")
    assert "mine.csv exists" in batch(office, "-o", "mine.csv").stderr
    assert "replace the questions" in batch(office, "-o", "q.jsonl").stderr
    assert "gone from" in batch(office, "--store", "other.db").stderr
    ask(office, "note new", "note a", "note b")
    assert "Row 1 of q.jsonl has changed" in batch(office).stderr
    assert (output.read_bytes(), len(office.calls())) == (before, 2)
    assert (office.folder / "mine.csv").read_text() == "precious"

    output.unlink()
    assert batch(office).returncode == 0 and len(office.calls()) == 5


def test_text_in_a_csv_stays_text(office):
    texts = ["=1+1", "+1", "-1", "@A1", '两行\n"引号", 逗号']
    with (office.folder / "q.csv").open("w", encoding="gbk", newline="") as file:
        csv.writer(file).writerows([("问题", "status", "=A1"), *((t, "=2", "") for t in texts)])
    assert office.command("batch", "q.csv", "clerk.py:agent", "--encoding", "gbk").returncode == 0
    output = office.folder / "q.results.csv"
    assert output.read_bytes().startswith(b"\xef\xbb\xbf")
    with output.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["output"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@A1", texts[-1]]
    assert [row["问题"] for row in rows] == ["'=1+1", *texts[1:]]  # the user's own, and harmless
    assert (rows[0]["input_status"], rows[0]["status"], rows[0]["'=A1"]) == ("'=2", "finished", "")


def test_a_terminal_shows_a_bar_with_the_cost_so_far(office):
    ask(office, "note a", "look gate")
    screen, terminal = pty.openpty()
    running = batch(office, start=True, stderr=terminal, env={"TERM": "xterm", "COLUMNS": "100"})
    os.close(terminal)
    shown = b""
    while b"1 of 2 rows" not in shown:
        shown += os.read(screen, 4096)
    office.open("gate")
    with suppress(OSError):
        while os.read(screen, 4096):
            pass
    os.close(screen)
    assert running.wait(60) == 0
    assert f"${results(office, 'cost')[0]:.4f}".encode() in shown


def test_a_batch_on_the_workers(fleet):
    fleet.hire()
    ask(fleet, "send gate", "fail never", *(f"note {n}" for n in range(6)))
    first = fleet.command.start("batch", "q.jsonl", "--concurrency", 1, *fleet.flags)
    fleet.wait_for("send gate")
    first.terminate()
    assert first.wait(60) == 130
    fleet.open("gate")
    assert fleet.command("batch", "q.jsonl", *fleet.flags).returncode == 1
    assert results(fleet, "output") == ["sent", None, *"012345"]
    assert len(fleet.calls()) == 7


def test_an_evaluation_on_the_workers(fleet):
    fleet.hire()
    fleet.command.write("cases.csv", "question,expected,must_call\nnote 5,5,note\nnote 6,7,\n")
    assert "1 of 2 cases passed" in fleet.command("eval", "cases.csv", *fleet.flags).stdout
