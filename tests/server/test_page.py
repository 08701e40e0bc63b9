"""Reading runs in a browser."""

import base64
import re
import threading
from itertools import count

import pytest
import uvicorn
from playwright.sync_api import expect
from support.browser import answer, button, figure, press, seconds, status
from support.chat_server import call, chunk, error, sse
from support.ports import reserved_port
from support.served import Served, until

from gofer import Agent, Caller, File, MemoryToolkit, ScriptedModel, asgi_app, tool
from gofer.server.app import PAGE

MARKUP = "<script>window.hit = 1</script><img src=x onerror='window.hit = 1'><b>粗</b>"

MARKDOWN = """\
# 账单
**注意：**共 3*10+2*6 元，见 [mybank.com](https://example.com/a) 和 [this](javascript:alert(1))。
![logo](https://example.com/logo.png?secret=1) [here](/runs)

7. seven
   - `List<int>`

| a | b |
|---|--:|
| 1 | 2 |

```python
print("<b>")
```
"""

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")


def used(reply, tokens_in):
    """A reply that says how many tokens it took."""
    message = {"content": reply} if isinstance(reply, str) else {"tool_calls": [reply]}
    return {**message, "usage": {"prompt_tokens": tokens_in, "completion_tokens": 0}}


def test_markup_stays_text_everywhere(page, bank, script):
    said = {"content": MARKUP, "reasoning_content": MARKUP}
    script({**said, "tool_calls": [call("echo", text=MARKUP), call(MARKUP)]}, MARKUP)
    run = bank.settled(bank.start(MARKUP))
    page.goto(f"{bank.url}/#run={run['id']}")
    parsed = (".turn .markdown p", ".answer .markdown p")
    for place in ("h1", "#runs .title", ".reasoning", ".result", *parsed):
        expect(page.locator(place).first).to_have_text(MARKUP)
    press(page, "Request 2")
    expect(page.locator("dialog .message.tool .text").first).to_have_text(MARKUP)
    assert page.locator("body script, main img, dialog img").count() == 0
    assert page.evaluate("window.hit") is None


def test_markdown_is_rendered_with_no_image_and_no_hidden_address(page, bank, script):
    script(MARKDOWN)
    page.goto(f"{bank.url}/#run={bank.start()}")
    shown = {
        "h3": ["账单"],
        "strong": ["注意："],
        "ol > li > ul > li code": ["List<int>"],
        "td": ["1", "2"],
        "pre": ['print("<b>")'],
        "a": ["mybank.com", "Image: logo"],
        "a + small": ["(example.com)", "(example.com)"],
        "img": [],
    }
    for selector, texts in shown.items():
        expect(answer(page).locator(selector)).to_have_text(texts)
    expect(answer(page)).to_contain_text("3*10+2*6")


def test_markdown_that_is_too_long_or_too_deep_is_left_as_written(bank):
    texts = ["*a*", "a" * 200_001, "> " * 60 + "a", "*a " * 60 + "b* " * 60, "b"]
    trees = bank.post("/markdown", json={"texts": texts}).json()
    tags = [tree and tree[0]["tag"] for tree in trees]
    assert tags == ["p", None, "pre", None, "p"]


def test_a_conversation_is_one_thread_and_works_by_keyboard(page, bank, script):
    requests = script(call("pay", amount=12345678901234567890), "**已经**付款。", "不客气。")
    page.goto(bank.url)
    page.get_by_label("Ask bank").wait_for()
    for key in ("Tab", "Tab"):
        page.keyboard.press(key)
    page.keyboard.insert_text(question := "请付款。" * 60)
    page.keyboard.press("Enter")
    expect(page.locator(".pending dd").first).to_have_text("12345678901234567890")
    expect(page.locator("#runs [aria-current] .status")).to_have_text("Paused")
    expect(button(page, "Approve")).to_be_enabled()
    for key in ("Tab", "Tab", "Enter"):  # past the request, to Approve
        page.keyboard.press(key)
    expect(answer(page)).to_have_text("已经付款。")
    page.get_by_label("Ask a follow-up").fill("谢谢")
    page.keyboard.press("Enter")
    expect(answer(page)).to_have_text("不客气。")
    expect(page.get_by_label("Ask a follow-up")).to_be_focused()
    assert requests[2]["messages"][0]["content"] == question

    page.reload()
    page.locator(".brief").scroll_into_view_if_needed()
    expect(page.locator(".question")).to_have_text([question, "谢谢"])
    expect(page.locator(".brief strong")).to_have_text("已经")
    page.get_by_role("link", name="Show the steps").click()
    expect(page.locator(".call .tag")).to_have_text("approved")
    page.locator(".brief").scroll_into_view_if_needed()
    expect(page.locator(".brief .markdown")).to_have_text("不客气。")


def test_a_streaming_answer_is_followed_until_the_reader_scrolls_up(page, bank, script):
    turn = threading.Semaphore(0)

    def pieces():
        for part in "abc":
            turn.acquire(timeout=60)
            yield chunk({"content": "".join(f"- {part}{line}\n" for line in range(60))})
        yield from (chunk({}, "stop"), "[DONE]")

    script(sse(pieces()))
    page.goto(f"{bank.url}/#run={bank.start()}")
    expect(page.locator(".turn.busy")).to_be_visible()
    expect(figure(page, "Time")).not_to_have_text(figure(page, "Time").text_content())
    for last in ("a59", "b59"):
        turn.release()
        expect(page.locator(f".markdown li > p:text-is('{last}')")).to_be_in_viewport()
    page.mouse.move(800, 300)
    page.mouse.wheel(0, -100_000)
    expect(page.locator("h1")).to_be_in_viewport()
    turn.release()
    expect(answer(page).locator("li")).to_have_count(180)
    expect(page.locator("h1")).to_be_in_viewport()


def test_enter_in_an_input_method_does_not_send(page, bank):
    page.goto(bank.url)
    box = page.get_by_label("Ask bank")
    box.fill("luo shuan")
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    assert page.locator(".ask[aria-busy]").count() == 0
    assert box.input_value() == "luo shuan"


def test_costs_are_given_for_each_request_agent_and_model(page, bank, script):
    script(
        used(call("clerk", task="Say it."), 4000),
        used(call("echo", text="a"), 10_000),
        used("a", 10_000),
        used("Done.", 8000),
    )
    page.set_viewport_size({"width": 1200, "height": 2000})
    page.goto(f"{bank.url}/#run={bank.start()}")
    expect(answer(page)).to_have_text("Done.")
    for name, value in {"Requests": "4", "Calls": "2", "Cost": "$0.033"}.items():
        expect(figure(page, name)).to_have_text(value)
    costs = ["$0.01", "$0.0015", "$0.0015", "$0.02"]
    expect(page.locator(".turn > .head .facts")).to_contain_text(costs)
    expect(page.locator(".nested > .head .facts")).to_contain_text("20,000 tokens · $0.003")
    for numbers in (".turn > .head b", ".columns small"):
        expect(page.locator(numbers)).to_have_text(["1", "2", "3", "4"])
    heights = [bar.bounding_box()["height"] for bar in page.locator(".columns span").all()]
    assert [h / heights[3] for h in heights] == pytest.approx([0.5, 0.075, 0.075, 1], abs=0.01)
    dear, cheap = ["2", "12,000", "0", "$0.03", "90.9%"], ["2", "20,000", "0", "$0.003", "9.1%"]
    names = ["bank · openai:gpt-4o", "clerk · openai:gpt-4o-mini"]
    expect(page.locator(".shares tbody th")).to_have_text(names)
    expect(page.locator(".shares td")).to_have_text(dear + cheap)


def test_a_long_run_with_a_shared_model_keeps_its_sums(page, command, tmp_path):
    def echo(n: int) -> int:
        """Echo a number."""
        return n

    steps = [ScriptedModel.call("echo", n=n) for n in range(99)]
    clerk = Agent(ScriptedModel([*steps, "Done."]), [echo], name="clerk", max_iterations=None)
    model = ScriptedModel([ScriptedModel.call("clerk", task="Echo."), "Done."])
    result = Agent(model, [clerk], store=tmp_path / "runs.db").run("Go.")
    ui = Served(command, "ui", "--store", tmp_path / "runs.db")
    page.goto(f"{ui.url}/#run={result.run_id}")
    expect(figure(page, "Calls")).to_have_text("100")
    expect(page.locator(".shares tbody th")).to_have_text(["agent", "clerk"])
    expect(page.locator(".shares td:first-of-type")).to_have_text(["2", "100"])
    expect(figure(page, "Tokens out")).to_contain_text(f"{result.usage.output_tokens:,}")
    expect(page.locator(".columns > div").last).to_have_attribute("title", re.compile("100 to 102"))


def test_times_count_parallel_calls_once_and_leave_out_a_pause(page, bank, script):
    requests = script(
        error(429, "Slow down.", {"Retry-After": "0"}),
        [call("echo", text=text, seconds=0.5) for text in ("a", "b", "c", "d", "长" * 5000)],
        call("clerk", task="Pay."),
        call("pay", amount=5),
        "Not paid.",
        "Done.",
    )
    page.set_viewport_size({"width": 360, "height": 3000})
    page.goto(f"{bank.url}/#run={(run_id := bank.start())}")
    page.get_by_label("Why not").fill("太贵")
    press(page, "Deny")
    expect(answer(page)).to_have_text("Done.")
    assert "太贵" in requests[4]["messages"][-1]["content"]
    expect(page.locator(".retry")).to_contain_text("Slow down.")
    expect(page.locator(".parallel > .call")).to_have_count(5)
    expect(page.locator(".nested .call .tag")).to_have_text("denied")
    expect(page.locator(".name:text-is('openai:gpt-4o') + svg .failed")).to_have_count(1)

    events = [event for _, event in bank.follow(run_id)]

    def times(kind, tool=None):
        return [e["at"] for e in events if e["type"] == kind and e.get("tool") == tool]

    echoes = max(times("CallEnded", "echo")) - min(times("CallStarted", "echo"))
    lane = page.locator(".name:text-is('echo') + svg + .total").text_content()
    assert seconds(lane) == pytest.approx(echoes, abs=0.06)
    pause = times("Resumed")[0] - times("Paused")[0]
    clerk = times("CallEnded", "clerk")[0] - times("CallStarted", "clerk")[0] - pause
    took = page.locator(".nested > .head .facts").text_content().split(" · ")[0]
    assert seconds(took) == pytest.approx(clerk, abs=0.06)

    result = page.locator(".result > span")
    press(page, "Request 1")
    press(page, "Close")
    page.locator(".result .fold").click()
    expect(result).to_have_text("长" * 5000)
    press(page, "Show less")
    expect(result).to_have_text("长" * 700 + "…")
    assert page.evaluate("main.scrollWidth") <= 360
    page.get_by_role("link", name="← Back").click()
    expect(page.get_by_label("Search runs")).to_be_visible()


def test_a_scripts_calls_are_shown_inside_it(page, bank, script):
    code = "for amount in (1, 2):\n    print('*', pay(amount=amount))"
    script(call("python", code=code), "Done.")
    page.goto(f"{bank.url}/#run={bank.start()}")
    for amount in "12":
        expect(page.locator(".pending dd").first).to_have_text(amount)
        press(page, "Approve")
    expect(answer(page)).to_have_text("Done.")
    assert page.locator(".nested > .args").text_content() == code
    expect(page.locator(".nested .call .result")).to_have_text(["paid 1 CNY", "paid 2 CNY"])
    expect(page.locator(".nested > .result")).to_have_text("* paid 1 CNY\n* paid 2 CNY")
    expect(figure(page, "Calls")).to_have_text("3")


def test_every_part_of_a_request_opens(page, bank, script):
    script("Done.")
    page.goto(f"{bank.url}/#run={bank.settled(bank.start('Hello.'))['id']}")
    expect(answer(page)).to_have_text("Done.")
    button(page, "Request 1").dblclick()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("6 tools").click()
    expect(dialog.get_by_text("Pay some money.", exact=True)).to_be_visible()
    dialog.get_by_text("As JSON").click()
    expect(dialog.locator("details > pre")).to_contain_text('"content": "Hello."')
    expect(dialog.locator(".chips li")).to_have_text(["tool_choice: auto", "temperature: 0.25"])
    page.mouse.click(2, 2)
    expect(dialog).to_have_count(0)


def test_runs_are_searched_and_filtered_and_the_address_keeps_that(page, serve_bank, script):
    server = serve_bank()
    script(call("convert", currency="XAU"), "查不到。", "已退款到原账户。", call("pay", amount=1))
    for question in ("Gold price?", "Where is my refund?", "Pay Ada."):
        server.settled(server.start(question))
    page.goto(server.url)
    titles = page.locator("#runs .title")
    expect(titles).to_have_count(3)
    expect(page.locator("#runs .mark")).to_have_text(["1 failed call"])
    page.keyboard.press("/")
    page.keyboard.insert_text("REFUND 退款")
    expect(titles).to_have_text(["Where is my refund?"])
    page.get_by_label("Search runs").fill("汇率 convert")
    expect(titles).to_have_text(["Gold price?"])
    page.get_by_label("Search runs").fill("")
    page.get_by_label("Only runs in which a tool failed").check()
    page.get_by_label("Status").select_option("finished")
    page.get_by_label("Search runs").fill("gold")
    expect(page.locator("#runs a")).to_have_attribute("href", re.compile("search=gold"))
    titles.click()
    page.reload()
    expect(page.get_by_label("Search runs")).to_have_value("gold")
    expect(page.get_by_label("Status")).to_have_value("finished")
    page.get_by_label("Search runs").fill("")
    expect(titles).to_have_text(["Gold price?"])
    expect(page.locator("[data-state=failed] .result")).to_contain_text("没有 XAU 的汇率")
    page.get_by_label("Status").select_option("paused")
    expect(page.locator("nav")).to_have_text("No run matches.")


def test_ui_asks_for_the_token_only_shows_a_store_and_signs_out(page, command, tmp_path):
    @tool(needs_approval=True)
    def pay(to: str) -> str:
        """Pay."""

    replies = ["Yes."] * 55 + [ScriptedModel.call("pay", to="ada\u202e")]
    agent = Agent(ScriptedModel(replies), [pay], store=tmp_path / "runs.db")
    for number in range(56):
        agent.run(f"问题 {number}。")
    ui = Served(command, "ui", "--store", tmp_path / "runs.db", env={"GOFER_TOKEN": "sesame"})
    page.goto(ui.url)
    for token, hint in [("wrong", "Enter your token"), ("sesame", "refused")]:
        expect(page.get_by_role("dialog")).to_contain_text(hint)
        page.get_by_label("Token", exact=True).fill(token)
        press(page, "Sign in")
    runs = page.locator("#runs a")
    expect(runs).to_have_count(50)
    press(page, "Show older runs")
    expect(runs).to_have_count(56)
    runs.nth(1).focus()
    for key in ("ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".pending dd")).to_have_text("ada\\u202e")
    assert page.locator("textarea, footer button").count() == 0
    page.goto(f"{ui.url}/#run=nothing")
    expect(page.locator("main .problem")).to_contain_text("There is no run")
    press(page, "Sign out")
    expect(page.get_by_role("dialog")).to_contain_text("Enter your token")
    expect(runs).to_have_count(0)


def test_a_user_who_is_not_staff_is_told_so_and_can_sign_in_again(page):
    callers = {"Bearer ann": Caller("ann"), "Bearer sam": Caller("sam", staff=True)}
    agent = Agent(ScriptedModel([]), name="shop")
    app = asgi_app(agent, identify=lambda sent: callers.get(sent.headers.get("authorization")))
    server = uvicorn.Server(uvicorn.Config(app, port=(port := reserved_port()), log_level="error"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        until(lambda: server.started)
        page.goto(f"http://127.0.0.1:{port}")
        for token, hint in [("ann", "Enter your token"), ("sam", "is for staff")]:
            expect(page.get_by_role("dialog")).to_contain_text(hint)
            page.get_by_label("Token", exact=True).fill(token)
            press(page, "Sign in")
        expect(page.get_by_label("Ask shop")).to_be_visible()
    finally:
        server.should_exit = True
        thread.join()


def test_files_go_with_a_question(page, bank, script):
    requests = script("Seen.")
    page.goto(bank.url)
    files = [
        ("photo.gif", "image/gif", PIXEL),
        ("账单.csv", "application/vnd.ms-excel", "品名,数量\r\n螺栓,40\r\n".encode("gbk")),
        ("wrong.txt", "text/plain", b"Not this one."),
    ]
    with page.expect_file_chooser() as choosing:
        press(page, "Attach")
    choosing.value.set_files([{"name": n, "mimeType": t, "buffer": b} for n, t, b in files])
    press(page, "Remove wrong.txt")
    page.get_by_label("Ask bank").fill("Look.")
    press(page, "Ask")
    expect(answer(page)).to_have_text("Seen.")
    expect(page.locator(".file")).to_have_text(["photo.gif", "账单.csv"])
    sent = str(requests[0]["messages"])
    assert base64.b64encode(PIXEL).decode() in sent and "螺栓" in sent and "Not this" not in sent


def test_a_runs_files_are_shown_and_saved(page, command, tmp_path):
    script = b"<svg xmlns='http://www.w3.org/2000/svg'><script>window.hit = 1</script></svg>"

    @tool
    def draw() -> File:
        """Draw."""
        return File(script, "image/svg+xml", "图.svg")

    agent = Agent(
        ScriptedModel([ScriptedModel.call("draw"), "Done."]), [draw], store=tmp_path / "s"
    )
    agent.run("Look.", files=[File(PIXEL, "image/gif", "photo.gif")], run_id="a")
    ui = Served(command, "ui", "--store", tmp_path / "s")
    page.goto(f"{ui.url}/#run=a")
    expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as saving:
        press(page, "图.svg")
    assert saving.value.path().read_bytes() == script
    press(page, "Request 2")
    expect(page.locator("dialog .file")).to_have_text(["photo.gif", "图.svg"])
    assert ui.get("/runs/a/files/0").status_code == 404


def test_a_chinese_browser_gets_a_chinese_page(new_page, bank, script):
    script(call("pay", amount=5), "好了。")
    page = new_page(locale="zh-CN")
    page.goto(bank.url)
    page.get_by_label("向 bank 提问").fill("付款")
    press(page, "发送")
    press(page, "批准")
    expect(status(page)).to_have_text("已完成")
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")


def test_each_phrase_has_its_chinese_with_the_same_values():
    def numbered(template):
        numbers = count()
        return re.sub(r"\$\{[^}]*\}", lambda _: f"{{{next(numbers)}}}", template)

    source = "".join(path.read_text("utf-8") for path in PAGE.glob("*.js"))
    phrases = set(map(numbered, re.findall(r"(?<![\w.`])t`([^`]*)`", source)))
    chinese = dict(re.findall(r'"(.*)":\s+"(.*)",', (PAGE / "zh.js").read_text("utf-8")))
    assert phrases == set(chinese)
    for english, translation in chinese.items():
        assert set(re.findall(r"{\d}", english)) == set(re.findall(r"{\d}", translation))


def test_an_edit_with_chosen_tools_and_facts_is_shown_up_to_its_daily_limit(
    page, command, tmp_path, chat_server
):
    replies = call("remember", fact="Keeps bees."), "Noted.", "Fine.", call("remember", fact="x")
    model, store = chat_server(*replies).model("openai:gpt-4o"), tmp_path / "runs.db"
    agent = Agent(model, lambda ctx: [MemoryToolkit()], store=store, max_daily_cost=0.0012)
    who = {"user": "ann", "conversation": "c"}
    agent.run("Bees.", **who)
    goats = agent.run("Goats.", **who)
    agent.run("Geese.", run_id="r", replaces=goats.run_id, **who)
    page.goto(f"{Served(command, 'ui', '--store', store).url}/#run=r")
    expect(page.locator(".ending.stopped")).to_contain_text("its user's daily cost limit")
    page.locator(".run:not(.brief)").get_by_role("button", name="Request 1").click()
    expect(page.locator("dialog .message.user .text").last).to_contain_text("Geese.")
    expect(page.locator("dialog")).to_contain_text("Keeps bees.")
    expect(page.locator("dialog")).not_to_contain_text("Goats.")
