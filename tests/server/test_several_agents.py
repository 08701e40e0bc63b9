"""The front desk and the review process of examples/, wherever an agent can be run."""

import asyncio
import csv
import json
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from support.chat_server import call
from support.served import Served, until

from gofer import Workers

EXAMPLES = Path(__file__).parents[2] / "examples"
DESK, REVIEW = f"{EXAMPLES}/front_desk.py:desk", f"{EXAMPLES}/review.py:review"


@pytest.fixture
def gofer(command, provider):
    command.env |= {**provider.env, "no_proxy": "127.0.0.1", "MODEL": "openai:m"}
    return command


def newsroom(request):
    """The first draft is rude, and a post about cats never gets any better."""
    role, task = (message["content"] for message in request["messages"])
    if role.startswith("Write"):
        is_mended = "Mend" in task and "Cats" not in task
        return "Kind words." if is_mended else f"You fool: {task[-4:]}"
    is_rude = "tone" in role and "fool" in task
    return json.dumps({"passed": not is_rude, "problem": "Rude." * is_rude})


def test_the_front_desk_in_the_command(gofer, script):
    replies = call("transfer_to_repairs"), "Which day?", call("transfer_to_billing")
    requests = script(*replies, call("refund", number=1042, dollars=499), "Refunded.")
    about = "--agent", DESK, "--conversation", "c"
    first = gofer("run", "It leaks.", *about)
    assert (first.stdout, "repairs has the conversation" in first.stderr) == ("Which day?\n", True)
    paused = json.loads(gofer("run", "Monday. And I paid twice.", *about, "--json").stdout)
    assert (paused["agent"], paused["pending"][0]["tool"]) == ("billing", "refund")
    assert requests[2]["messages"][0]["content"].startswith("You arrange repairs.")
    about = paused["run_id"], "--store", "desk.db"
    assert gofer("runs", "approve", *about).stdout == "Refunded.\n"
    shown = gofer("runs", "show", *about).stdout
    assert shown.index("repairs has the") < shown.index("billing has the") < shown.index("Refunded")


def test_the_front_desk_keeps_its_specialist_across_a_servers_restart(gofer, script):
    again = call("transfer_to_repairs"), "Which day?"
    script(call("transfer_to_billing"), "Which invoice?", "Found it.", "Bye.", *again)
    server = Served(gofer, "serve", DESK)
    run_id = server.start("My bill is wrong.", conversation="c")
    said = [
        event.get("agent") for _, event in server.follow(run_id) if event["type"] == "HandedOff"
    ]
    assert said == ["billing"]
    server.process.kill()
    server = Served(gofer, "serve", DESK)
    second = server.settled(server.start("1042.", conversation="c"))
    assert (second["output"], second["answered_by"]) == ("Found it.", "billing")
    message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Thanks."}]}
    assert (
        '"agent":"billing"'
        in server.post("/api/chat", json={"id": "c", "messages": [message]}).text
    )
    chat = {"model": "m", "messages": [{"role": "user", "content": "It leaks."}]}
    assert server.post("/v1/chat/completions", json=chat).json()["gofer"]["agent"] == "repairs"


def test_the_review_on_a_server_that_is_killed_while_it_waits(gofer, script):
    requests = script(newsroom, repeat=True)
    server = Served(gofer, "serve", REVIEW)
    run_id = server.start("Tide")
    [pending] = server.settled(run_id)["pending"]
    assert (pending["tool"], pending["args"], len(requests)) == (
        "schedule",
        {"text": "Kind words."},
        6,
    )
    assert server.post(f"/runs/{run_id}/messages", json={"input": "Hurry."}).status_code == 409
    server.process.kill()
    server = Served(gofer, "serve", REVIEW)
    server.post(
        f"/runs/{run_id}/approve", json={"call": pending["id"], "args": {"text": "Kinder."}}
    )
    [timer] = server.settled(run_id)["pending"]
    assert (timer["kind"], list(gofer.folder.glob("post-*"))) == ("timer", [])
    server.post(
        f"/runs/{run_id}/resume", json={"decisions": [{"call": timer["id"], "verdict": "use"}]}
    )
    assert server.settled(run_id)["output"] == f"Published as post-{run_id}.md."
    assert ((gofer.folder / f"post-{run_id}.md").read_text(), len(requests)) == ("Kinder.", 6)


def test_the_review_through_the_chat_protocols(gofer, script):
    script(newsroom, repeat=True)
    server = Served(gofer, "serve", REVIEW)
    message = {"role": "user", "content": "Cats"}
    chunks = server.openai().chat.completions.create(
        model="review_post", messages=[message], stream=True
    )
    assert "".join(c.choices[0].delta.content or "" for c in chunks).startswith("No draft passed")
    history = [message, {"role": "assistant", "content": "Publish it?"}, message]
    refused = server.post("/v1/chat/completions", json={"model": "m", "messages": history})
    assert (refused.status_code, "/runs/ID/answer" in refused.text) == (400, True)
    message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Cats"}]}
    lines = server.post("/api/chat", json={"id": "c", "messages": [message]}).text.splitlines()
    parts = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    assert "".join(p["delta"] for p in parts if p["type"] == "text-delta").startswith("No draft")


def test_the_review_in_a_batch_and_an_evaluation(gofer, script):
    script(newsroom, repeat=True)
    gofer.write("topics.csv", "question,expected,must_call\nCats,No draft passed,tone\n")
    gofer("batch", "topics.csv", "--agent", REVIEW, "-o", "out.csv")
    assert "No draft passed its checks: Rude." in (gofer.folder / "out.csv").read_text("utf-8-sig")
    done = gofer("eval", "topics.csv", "--agent", REVIEW)
    assert (done.returncode, "1 of 1" in done.stdout + done.stderr) == (0, True)


@pytest.mark.temporal
def test_a_workflows_timer_on_workers(gofer, temporal_address, postgres_url):
    source = """
from gofer import Workflow

def double(n: int) -> int:
    return 2 * n

async def process(run, n: int):
    first = await run.call(double, n)
    await run.sleep(0.5)
    return first + await run.call(double, int(await run.ask("And?")))

workflow = Workflow(process, [double])
"""
    gofer.write("flow.py", source)
    flags = "--temporal", temporal_address, "--task-queue", "flows", "--store", postgres_url
    gofer.start("worker", "flow.py:workflow", *flags)
    workers = Workers(temporal_address, postgres_url, task_queue="flows")
    run_id = workers.submit("20")
    [asked] = until(lambda: [p for p in workers.result(run_id, 90).pending if p.question])
    workers.resume(run_id, asked.answer("1"))
    assert workers.result(run_id, 90).output == 42
    workers.store.close()


def test_the_review_as_an_mcp_tool(gofer, script):
    script(newsroom, repeat=True)

    async def use():
        words = ["-m", "gofer", "mcp", "--agent", REVIEW]
        about = {"command": sys.executable, "args": words, "env": gofer.env, "cwd": gofer.folder}
        async with Client(StdioServerParameters(**about)) as client:
            [offered] = (await client.list_tools()).tools
            [argument] = offered.input_schema["required"]
            return offered, await client.call_tool(offered.name, {argument: "Cats"})

    offered, result = asyncio.run(use())
    assert (offered.name, "run.ask" in offered.description) == ("review_post", False)
    assert result.content[0].text.startswith("No draft passed")


ORDERS = """
from gofer import Workflow

async def process(run, boxes: int):
    return [boxes, await run.ask("Size?"), await run.ask("Colour?")] if boxes > 9 else 2 * boxes

workflow = Workflow(process)
"""


def test_a_row_that_does_not_fit_the_question_fails_alone(gofer):
    gofer.write("flow.py", ORDERS)
    gofer.write("boxes.csv", "question,expected\n1,2\nmany,0\n3,6\n")
    gofer("batch", "boxes.csv", "--agent", "flow.py:workflow", "-o", "out.csv")
    rows = list(csv.DictReader((gofer.folder / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [row["output"] or row["status"] for row in rows] == ["2", "failed", "6"]
    assert rows[1]["error"].startswith("Line 3 of boxes.csv: The question is not valid")
    refused = gofer("eval", "boxes.csv", "--agent", "flow.py:workflow")
    assert (refused.returncode, "Line 3 of boxes.csv" in refused.stderr) == (2, True)


def test_a_chat_message_that_is_sent_twice_answers_only_one_question(gofer):
    gofer.write("flow.py", ORDERS)
    server = Served(gofer, "serve", "flow.py:workflow")
    for number, text in [(0, "12"), (1, "Large."), (1, "Large."), (2, "Red.")]:
        message = {"id": f"m{number}", "role": "user", "parts": [{"type": "text", "text": text}]}
        server.post("/api/chat", json={"id": "c", "messages": [message]})
    [run] = server.get("/runs").json()
    assert server.settled(run["id"])["output"] == [12, "Large.", "Red."]
