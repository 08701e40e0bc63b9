"""The timeline and the request viewer in a browser, held against what really happened."""

import json
import socket
import threading
import time
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel
from support.browser import answer, button, press, seconds, status
from support.chat_server import call, chunk, error, sse
from support.served import Served
from support.strict_servers import MessagesServer, StrictChatServer

from gofer import (
    Agent,
    AIMessage,
    GoferError,
    MemoryToolkit,
    ModelError,
    ScriptedModel,
    Usage,
    Workflow,
    Workspace,
    tool,
)

FLOWS = """
from gofer import Workflow, tool

@tool(needs_approval=True)
def pay() -> str:
    "Pay."
    return "Paid."

def ship() -> str:
    "Ship."
    raise ConnectionError("The carrier is down.")

async def paying(run, item: str):
    "Pay for an item."
    return await run.call(pay)

async def order(run, how: str):
    if how == "timed out":
        return await run.ask("Still there?", timeout=0.1)
    if how == "denied inside":
        return await run.call(inner, "Bolts")
    return await run.call(pay if how == "denied" else ship)

inner = Workflow(paying, [pay])
flow = Workflow(order, [pay, ship, inner])
"""


@tool(idempotent=True)
def look(thing: str) -> str:
    """Look at something."""
    return f"The {thing} is there."


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def show(page, command, store):
    """Opens a run of `store`."""

    def show(run_id):
        page.goto(f"{Served(command, 'ui', '--store', store).url}/#run={run_id}")

    return show


def viewed(page, label):
    """What the viewer shows of a request."""
    press(page, label)
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("As JSON", exact=True).click()
    shown = json.loads(dialog.locator("details > pre").text_content())
    expect(dialog.locator(".facts").first).to_contain_text(shown["model"])
    for name in (*shown["options"], *shown["not_kept"], *(shown["left_out"] or ())):
        expect(dialog.locator(".body > :is(.chips, .facts)", has_text=name).first).to_be_visible()
    press(page, "Close")
    return shown


def texts(messages):
    """The text of each message, in gofer's form or in either provider's."""

    def text(content):
        if isinstance(content, list):
            return "".join(text(part.get("text") or part.get("content")) for part in content)
        return content or ""

    return [text(message.get("content")) for message in messages]


@pytest.mark.parametrize("refuses", [False, True])
def test_the_viewer_has_what_each_provider_received(page, show, store, chat_server, refuses):
    first = chat_server(call("look", thing="key"), error(402, "No balance."), kind=StrictChatServer)
    second = chat_server(error(400, "Refused.") if refuses else "Found.", kind=MessagesServer)
    options = {"response_format": {"type": "json_object"}, "tool_choice": "required"}
    model = first.model("deepseek:first", temperature=0.25, user="sesame", **options)
    fallback = second.model("anthropic:second", metadata={"user_id": "sesame"}).bind(max_tokens=77)
    agent = Agent(model, [look], instructions="Be brief.", fallbacks=[fallback], store=store)
    with suppress(ModelError):
        agent.run("Where is the key?", run_id="r")
    show("r")
    expect(status(page)).to_have_text("Failed" if refuses else "Finished")
    expect(page.locator(".turn .name")).to_have_text(["deepseek:first", "anthropic:second"])
    expect(page.locator(".retry")).to_contain_text("No balance. Trying anthropic:second.")

    labels = ["Request 1", "Request to deepseek:first", "Request 2"]
    for label, sent in zip(labels, first.requests + second.requests, strict=True):
        shown = viewed(page, label)
        assert shown["model"].partition(":")[2] == sent.pop("model")
        system = [{"content": sent.pop("system")}] if "system" in sent else []
        assert texts(shown["messages"]) == texts(system + sent.pop("messages"))
        tools = [each.get("function", each) for each in sent.pop("tools")]
        assert [(each["name"], each["description"]) for each in shown["tools"]] == [
            (each["name"], each["description"]) for each in tools
        ]
        sent.pop("cache_control", None)  # a part of Anthropic's format
        assert shown["not_kept"] == [name for name in sent if "sesame" in str(sent[name])]
        assert shown["options"] == {n: v for n, v in sent.items() if n not in shown["not_kept"]}
    assert "sesame" not in "".join(event.to_json() for event in agent.store.events("r"))


@pytest.mark.parametrize("is_fallback", [False, True])
def test_an_option_that_was_refused_is_not_shown_as_sent(
    page, show, store, chat_server, is_fallback
):
    server = chat_server(
        error(400, "temperature is not supported."), call("look", thing="a"), "Hi."
    )
    models = [server.model("openai:picky", temperature=0.5, seed=7)]
    if is_fallback:
        models.insert(0, chat_server(error(402, "No balance."), repeat=True).model())
    show(Agent(models[0], [look], fallbacks=models[1:], store=store).run("Go.").run_id)
    assert ["temperature" in sent for sent in server.requests] == [True, False, False]
    for label in ("Request 1", "Request 2"):
        shown = viewed(page, label)
        assert (shown["options"], shown["left_out"]) == ({"seed": 7}, ["temperature"])


def test_a_fallback_that_spares_a_wait_has_its_own_request(page, show, store, chat_server):
    limited = chat_server(error(429, "Slow down.", {"Retry-After": "50"})).model("openai:first")
    fallback = chat_server("Hi.", repeat=True).model("openai:second", seed=7)
    agent = Agent(limited, fallbacks=[fallback], store=store)
    agent.run("Hello.")
    show(agent.run("Hello again.").run_id)
    expect(page.locator(".retry")).to_contain_text("It was not asked")
    shown = viewed(page, "Request 1")
    assert (shown["model"], shown["options"]) == ("openai:second", {"seed": 7})


def test_the_viewer_has_the_schema_of_a_typed_answer(page, show, store, chat_server):
    class Count(BaseModel):
        bolts: int

    server = chat_server('{"bolts": 4}')
    show(Agent(server.model("xai:m"), output_type=Count, store=store).run("How many?").run_id)
    sent = server.requests[0]["response_format"]["json_schema"]["schema"]
    assert viewed(page, "Request 1")["options"] == {"output_schema": sent}


def test_only_calls_that_overlap_are_called_parallel(page, show, store):
    @tool(parallel=False)
    def lock(thing: str) -> str:
        """Lock something."""
        return "Locked."

    names = ["lock", "look", "look", "lock", "lock"]
    calls = [ScriptedModel.call(name, thing=str(n)) for n, name in enumerate(names)]
    show(Agent(ScriptedModel([calls, "Done."]), [look, lock], store=store).run("Go.").run_id)
    expect(page.locator(".call b")).to_have_text(names)
    expect(page.locator(".parallel .call b")).to_have_text(["look", "look"])


@pytest.mark.parametrize("hook", ["before_model", "before_tool", "after_tool", "on_answer"])
def test_a_hooks_time_is_its_own(page, show, store, hook):
    slow = type("Slow", (), {hook: lambda *given: time.sleep(0.3)})()
    model = ScriptedModel([ScriptedModel.call("look", thing="key"), "Done."])
    agent = Agent(model, [look], hooks=[slow], store=store)
    show(run_id := agent.run("Go.").run_id)
    entry = ".call" if hook.endswith("tool") else ".turn"
    expect(page.locator(f"{entry} > .head .facts").last).to_contain_text("hooks ")
    expect(status(page)).to_have_text("Finished")
    names, totals = (page.locator(f".lanes .{c}").all_text_contents() for c in ("name", "total"))
    lanes = dict(zip(names, map(seconds, totals), strict=True))
    assert lanes["Hooks"] >= 0.3
    events = agent.store.events(run_id)
    assert sum(lanes.values()) <= events[-1].at - events[0].at + 0.2  # so none of it counts twice


def test_a_delivered_file_is_under_the_answer(page, show, store, tmp_path):
    write = ScriptedModel.call("write_file", path="报价.txt", content="40")
    model = ScriptedModel([write, ScriptedModel.call("deliver", path="报价.txt"), "Here."])
    show(Agent(model, [Workspace(tmp_path / "work")], store=store).run("Quote.").run_id)
    expect(page.locator(".delivered h2")).to_have_text("Delivered files")
    with page.expect_download() as saving:
        press(page, "报价.txt")
    assert saving.value.path().read_text() == "40"


def test_a_hand_off_says_who_spoke_in_that_turn_and_the_next(page, show, store):
    billing = Agent(ScriptedModel(["Which invoice?", "Mended."]), name="billing")
    model = ScriptedModel([ScriptedModel.call("transfer_to_billing")])
    desk = Agent(model, name="desk", handoffs=[billing], store=store)
    desk.run("My bill is wrong.", conversation="c", run_id="first")
    desk.run("1042.", conversation="c", run_id="second")
    show("second")
    expect(page.locator(".handed")).to_have_text("billing keeps the conversation")
    expect(page.locator(".answer > h2")).to_have_text("Answer from billing")
    page.locator(".brief").scroll_into_view_if_needed()
    expect(page.locator(".brief")).to_contain_text("billing")
    page.get_by_role("link", name="Show the steps").click()
    expect(page.locator(".handed")).to_have_text("Handed off to billing")
    expect(page.locator(".turn .tag")).to_have_text(["billing"])
    expect(page.locator(".shares tbody th")).to_have_text(["desk", "billing"])


def test_a_workflow_shows_its_steps_its_wait_and_a_step_made_again(page, show, store):
    outages = [ConnectionError("The site is down.")]

    @tool(idempotent=True)
    def post(text: str) -> str:
        """Post a text."""
        if outages:
            raise outages.pop()
        return "Posted."

    async def publish(run, topic: str):
        draft, _ = await run.gather(run.call(writer, topic), run.call(look, thing=topic))
        await run.ask("Publish it?")
        return await run.call(post, text=draft)

    writer = Agent(ScriptedModel(["A draft."]), name="writer")
    workflow = Workflow(publish, [writer, look, post], store=store)
    [question] = workflow.run("Tides", run_id="w").pending
    show("w")
    expect(page.locator(".byline .tag")).to_have_text("workflow")
    expect(page.locator(".pending h2")).to_have_text("run.ask waits for an answer")
    expect(page.locator(".parallel > .call > .head b")).to_have_text(["writer", "look"])
    with pytest.raises(GoferError, match="site is down"):
        workflow.resume("w", question.answer("yes"))
    expect(status(page)).to_have_text("Failed")
    workflow.resume("w")
    expect(answer(page)).to_have_text("Posted.")
    expect(page.locator(".attempt")).to_contain_text("Attempt 1 failed")
    expect(page.locator(".attempt .result")).to_contain_text("The site is down.")
    expect(page.locator(".call > .result").last).to_have_text("Posted.")


@pytest.mark.parametrize("is_skipped", [False, True])
def test_a_failed_step_that_is_not_made_again_is_known_to_have_run(page, show, store, is_skipped):
    def ship() -> str:
        """Ship the order."""
        raise ConnectionError("The carrier is down.")

    async def order(run, item: str):
        return await run.call(ship)

    workflow = Workflow(order, [ship], store=store)
    with pytest.raises(GoferError, match="carrier is down"):
        workflow.run("Bolts", run_id="w")
    [pending] = workflow.resume("w").pending
    show("w")
    expect(page.locator(".pending h2")).to_have_text("ship may have run already")
    if is_skipped:
        with pytest.raises(GoferError):
            workflow.resume("w", pending.deny())
        expect(page.locator(".call .tag")).to_have_text("not run again")
    else:
        workflow.cancel("w")
        expect(status(page)).to_have_text("Cancelled")
        expect(page.locator(".call .facts")).to_have_text("failed")


@pytest.mark.parametrize("how", ["denied", "denied inside", "timed out", "failed"])
def test_resume_is_offered_only_for_a_step_that_it_would_try_again(page, command, store, how):
    file = command.folder / "flows.py"
    file.write_text(FLOWS)
    server = Served(command, "serve", f"{file}:flow", "--store", store)
    page.goto(f"{server.url}/#run={server.start(how)}")
    if "denied" in how:
        press(page, "Deny")
    expect(status(page)).to_have_text("Failed")
    if how == "failed":
        press(page, "Resume")
        expect(page.locator(".pending h2")).to_have_text("ship may have run already")
    else:
        step = "pay" if "denied" in how else "run.ask"
        expect(page.locator(".notice")).to_contain_text(f"A resume would not try {step} again")
        expect(button(page, "Resume")).to_have_count(0)


def test_an_agents_step_that_is_resumed_keeps_its_earlier_time(page, show, store):
    def fail(request):
        time.sleep(0.3)
        return ModelError("No balance.")

    async def publish(run, topic: str):
        return await run.call(writer, topic)

    writer = Agent(ScriptedModel([fail, "A draft."]), name="writer")
    workflow = Workflow(publish, [writer], store=store)
    with pytest.raises(GoferError, match="No balance"):
        workflow.run("Tides", run_id="w")
    show("w")
    expect(status(page)).to_have_text("Failed")
    expect(page.get_by_text("Tokens by request")).to_be_hidden()  # none was answered
    workflow.resume("w")
    expect(status(page)).to_have_text("Finished")
    assert seconds(page.locator(".nested > .head .facts").text_content().split(" · ")[0]) >= 0.3


def test_what_was_left_out_of_a_refused_request_is_noted(page, show, store):
    def filtered(request):
        return ModelError("Content Exists Risk") if "forbidden" in str(request.messages) else "Hi."

    remember = ScriptedModel.call("remember", fact="A forbidden wish.")
    agent = Agent(ScriptedModel([remember, ModelError("Risk")]), [MemoryToolkit()], store=store)
    with pytest.raises(ModelError):
        agent.run("Note it.", user="lin", conversation="c")
    agent.model = ScriptedModel(filtered)
    show(agent.run("Hello.", user="lin", conversation="c").run_id)
    expect(answer(page)).to_have_text("Hi.")
    for part in ("parts of earlier turns", "the user's facts"):
        expect(page.locator(".note", has_text=f"so {part} were left out").first).to_be_attached()


@pytest.mark.parametrize("locale", ["en", "zh-CN"])
def test_the_table_of_figures_keeps_its_columns_apart_on_a_phone(new_page, command, store, locale):
    reply = AIMessage("Right.", usage=Usage(98_765, 87_654))
    clerk = Agent(ScriptedModel([reply], price=(0.001, 0.001)), name="clerk")
    model = ScriptedModel([ScriptedModel.call("clerk", task="Check."), "Done."], price=(1, 2))
    Agent(model, [clerk], store=store).run("Go.", run_id="r")
    page = new_page(locale=locale, viewport={"width": 390, "height": 800})
    page.goto(f"{Served(command, 'ui', '--store', store).url}/#run=r")
    expect(page.locator(".shares tr")).to_have_count(3)
    gaps = """(row) => [...row.children].slice(1).map((cell) => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getBoundingClientRect();
    }).flatMap((box, at, all) => at ? [box.left - all[at - 1].right] : [])"""
    assert min(gap for row in page.locator(".shares tr").all() for gap in row.evaluate(gaps)) >= 7
    assert page.locator(".shares").evaluate("(box) => box.scrollWidth <= box.clientWidth")


class Relay(ThreadingTCPServer):
    """Stands between the browser and a server, so that a connection can break half-way."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), BaseRequestHandler)
        self.port, self.clients = port, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, address):
        def copy(source, target):
            with suppress(OSError):
                while data := source.recv(65536):
                    target.sendall(data)
                target.shutdown(socket.SHUT_RDWR)

        self.clients.append(client)
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)

    def cut(self):
        for client in self.clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def relay(bank):
    with Relay(bank.port) as relay:
        yield relay
        relay.shutdown()


def test_a_text_goes_on_after_its_connection_drops(page, bank, script, relay):
    turn = threading.Semaphore(0)

    def pieces():
        for word in ("One,", " two,", " three."):
            yield chunk({"content": word})
            turn.acquire(timeout=60)
        yield from (chunk({}, "stop"), "[DONE]")

    script(sse(pieces()))
    page.goto(f"http://127.0.0.1:{relay.server_address[1]}/#run={bank.start()}")
    for text in ("One,", "One, two,"):
        expect(page.locator(".turn .markdown")).to_have_text(text)
        with page.expect_request("**/events"):
            relay.cut()
        turn.release()
    expect(page.locator(".turn .markdown")).to_have_text("One, two, three.")
    turn.release()
    expect(answer(page)).to_have_text("One, two, three.")
