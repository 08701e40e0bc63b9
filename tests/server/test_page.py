import threading

import pytest
from playwright.sync_api import expect, sync_playwright
from support.chat_server import call, chunk, error, sse
from support.programs import program
from support.served import Served, until

from gofer import Agent, ScriptedModel, tool

MARKUP = "<script>window.hit = 1</script><img src=x onerror='window.hit = 1'><b>粗</b>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy and ask no other site for anything."""
    page, problems, sites = browser.new_page(), [], set()
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda request: sites.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert (problems, len(sites)) == ([], 1)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def answer(page):
    return page.locator("article > .timeline > .answer .text")


def test_markup_stays_text_everywhere(page, shop, script):
    said = {"content": MARKUP, "reasoning_content": MARKUP}
    script({**said, "tool_calls": [call("echo", text=MARKUP), call(MARKUP)]}, MARKUP)
    run = shop.settled(shop.start(MARKUP))
    page.goto(f"{shop.url}/#run={run['id']}")
    for place in ("h1", "#runs .question", ".turn .text", ".reasoning", ".result", ".answer .text"):
        expect(page.locator(place).first).to_have_text(MARKUP)
    press(page, "Request 2")
    expect(page.locator("#request .message.tool .text").first).to_have_text(MARKUP)
    assert page.locator("body script, main img, dialog img").count() == 0
    assert page.evaluate("window.hit") is None


def test_a_run_is_asked_for_watched_approved_and_followed_up_by_keyboard(page, shop, script):
    seen = threading.Event()

    def pieces():
        yield chunk({"content": "已经"})
        seen.wait(60)
        yield from (chunk({"content": "付款。"}, "stop"), "[DONE]")

    requests = script(call("pay", amount=12345678901234567890), sse(pieces()), "不客气。")
    page.goto(shop.url)
    page.get_by_label("Ask shop").wait_for()
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    page.keyboard.insert_text("请付款")
    page.keyboard.press("Enter")
    expect(page.locator(".pending pre")).to_have_text('{"amount": 12345678901234567890}')
    expect(page.locator("#runs [aria-current] .status")).to_have_text("paused")
    for key in ("Tab", "Tab", "Enter"):  # past the request, to Approve
        page.keyboard.press(key)
    expect(page.locator(".turn.busy .text")).to_have_text("已经")
    seen.set()
    expect(answer(page)).to_have_text("已经付款。")
    expect(page.locator(".call .tag")).to_have_text("approved")
    page.get_by_label("Ask a follow-up").fill("谢谢")
    page.keyboard.press("Enter")
    expect(answer(page)).to_have_text("不客气。")
    assert requests[2]["messages"][1]["content"] == "请付款"


def test_enter_in_an_input_method_does_not_send(page, shop):
    page.goto(shop.url)
    box = page.get_by_label("Ask shop")
    box.fill("luo shuan")
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    assert page.locator(".ask[aria-busy]").count() == 0
    assert box.input_value() == "luo shuan"


def test_retries_parallel_calls_and_sub_agents_show_as_such(page, shop, script):
    requests = script(
        error(429, "Slow down.", {"Retry-After": "0"}),
        [call("echo", text="a"), call("echo", text="长" * 5000)],
        call("clerk", task="Pay."),
        call("pay", amount=5),
        "Not paid.",
        "Done.",
    )
    page.set_viewport_size({"width": 360, "height": 3000})
    page.goto(f"{shop.url}/#run={shop.start()}")
    page.get_by_label("Why not").fill("太贵")
    press(page, "Deny")
    expect(answer(page)).to_have_text("Done.")
    assert "太贵" in requests[4]["messages"][-1]["content"]
    expect(page.locator(".retry")).to_contain_text("Slow down.")
    expect(page.locator(".parallel > .call")).to_have_count(2)
    expect(page.locator(".call.agent .call .tag")).to_have_text("denied")
    expect(page.locator(".columns > div")).to_have_count(5)
    assert set(page.locator(".lanes .name").all_text_contents()) == {"openai:m", "echo"}
    press(page, "Show all 5,000 characters")
    expect(page.locator(".result").nth(1)).to_have_text("长" * 5000)
    assert page.evaluate("main.scrollWidth") <= 360


def test_a_failed_run_is_resumed_and_then_cancelled(page, shop, script, gate):
    script(error(400, "No credit."), call("wait", file=gate.file))
    page.goto(f"{shop.url}/#run={shop.start()}")
    expect(page.locator(".ending.failed")).to_contain_text("No credit.")
    press(page, "Resume")
    expect(page.locator(".byline .status")).to_have_text("running")
    until(gate.calls)
    press(page, "Cancel the run")
    expect(page.locator(".ending.stopped")).to_contain_text("cancelled")
    expect(page.locator(".call .facts")).to_have_text("not ended")


def test_the_page_carries_on_after_the_server_is_killed(page, serve, script, gate):
    script(call("wait", file=gate.file), "Done.")
    first = serve()
    page.goto(f"{first.url}/#run={first.start()}")
    expect(page.locator(".call .facts")).to_have_text("running…")
    first.process.kill()
    expect(page.locator("#offline")).to_be_visible()
    gate.open()
    serve(port=first.port)
    expect(answer(page)).to_have_text("Done.")
    expect(page.locator(".turn")).to_have_count(2)
    expect(page.locator("#offline")).to_be_hidden()


def test_ui_asks_for_the_token_and_only_shows_a_store(page, command, tmp_path):
    @tool(needs_approval=True)
    def pay(to: str) -> str:
        """Pay."""

    replies = ["Yes."] * 55 + [ScriptedModel.call("pay", to="ada\u202e")]
    agent = Agent(ScriptedModel(replies), [pay], store=tmp_path / "runs.db")
    for number in range(56):
        agent.run(f"问题 {number}。")
    ui = Served(command, "ui", "--store", tmp_path / "runs.db", env={"GOFER_TOKEN": "sesame"})
    page.goto(ui.url)
    for token, hint in [("wrong", "Enter the"), ("sesame", "refused")]:
        expect(page.get_by_role("dialog")).to_contain_text(hint)
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
    runs = page.locator("#runs .question")
    expect(runs).to_have_count(50)
    press(page, "Show older runs")
    expect(runs).to_have_count(56)
    page.keyboard.press("/")
    page.keyboard.insert_text("问题 5")
    expect(runs).to_have_count(7)
    page.get_by_label("Status").select_option("paused")
    expect(runs).to_have_text(["问题 55。"])
    runs.click()
    expect(page.locator(".pending pre")).to_have_text('{"to": "ada\\u202e"}')
    assert page.locator("textarea, footer button").count() == 0
    page.goto(f"{ui.url}/#run=nothing")
    expect(page.locator("main .problem")).to_contain_text("There is no run")
