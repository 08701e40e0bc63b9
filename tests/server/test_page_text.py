"""An answer's text, the thread and the ask box, in a browser."""

import base64
import queue
import re

import pytest
from playwright.sync_api import expect
from support.browser import answer, button, press, status
from support.chat_server import call, chunk, sse
from support.served import Served, until

from gofer import Agent, ScriptedModel

PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
TABLE = """\
| 商品名称 | 规格型号 | 发货仓库 | 配送方式 | 预计到达 | 备注 |
|---|---|---|---|---|---|
| 不锈钢螺栓 | 120.50毫米 | 上海浦东 | 顺丰速运 | 下周三上午 | 易碎物品请轻拿轻放并当面验收 |
"""


def attach(page, within="aside"):
    with page.expect_file_chooser() as choosing:
        press(page.locator(within), "Attach")
    choosing.value.set_files({"name": "photo.gif", "mimeType": "image/gif", "buffer": PIXEL})


def talk(bank, conversation, *questions):
    return [bank.settled(bank.start(each, conversation=conversation))["id"] for each in questions]


def test_an_answer_keeps_its_characters_and_is_copied_as_written(page, bank, script):
    line = r"5元*3件*2箱 a**2 + b**2 __init__.py C:\Users\me\.config &amp;"
    script(text := f"**重要：**{line}\n\n3. a\n7. b", repeat=True)
    # As on a page that is not a secure context.
    page.add_init_script("delete Navigator.prototype.clipboard")
    page.goto(f"{bank.url}/#run={talk(bank, 'copied', 'One.', 'Two.')[-1]}")
    expect(answer(page).locator("> p")).to_have_text(f"重要：{line}")
    expect(answer(page).locator("li").last).to_have_css("list-style-type", '"7. "')
    box = page.get_by_label("Ask a follow-up")
    for times, place in enumerate((".brief", ".answer"), 1):
        press(page.locator(place), "Copy")
        box.press("ControlOrMeta+v")
        expect(box).to_have_value(text * times)


def test_bare_addresses_are_links_up_to_their_end(page, bank, script):
    links = {
        "见{}，然后": "https://example.com/a_b?c=1&d=2",
        "打开{}了解。": "https://example.com/docs",
        "（{}）": "https://example.com/wiki/北京",
        "(see {}).": "http://example.com/Café_(drink)",
        "[1]: **{}**": "https://example.com",
        "<{}>": "https://mybank.com@example.com/",
    }
    script("\n".join(map(str.format, links, links.values())) + " `https://example.com/code`")
    page.goto(f"{bank.url}/#run={bank.start()}")
    expect(answer(page).locator("a")).to_have_text([*links.values()])
    expect(answer(page).locator("small")).to_have_text(["(example.com)"])


def test_a_selection_and_a_sideways_scroll_outlast_the_stream(page, bank, script):
    pieces = queue.Queue()

    def chunks():
        while text := pieces.get(timeout=60):
            yield chunk({"content": text})
        yield from (chunk({}, "stop"), "[DONE]")

    script(sse(chunks()))
    page.goto(f"{bank.url}/#run={bank.start()}")
    expect(page.locator(".turn.busy")).to_be_visible()
    pieces.put(f"```\n{'wide ' * 200}\n```\n- Chosen words")
    code, item = page.locator(".markdown pre"), page.locator(".markdown li p").first
    code.evaluate("(pre) => (pre.scrollLeft = 300)")
    item.evaluate("(p) => getSelection().setBaseAndExtent(p.firstChild, 0, p.firstChild, 6)")
    place = "(pre) => [getSelection().toString(), pre.scrollLeft]"
    pieces.put(" go **on**\n\n- and on")
    expect(page.locator(".markdown li")).to_have_count(2)
    assert code.evaluate(place) == ["Chosen", 300]
    pieces.put("")
    expect(answer(page)).to_be_visible()
    assert code.evaluate(place) == ["Chosen", 300]


def test_show_all_keeps_the_start_in_view(page, bank, script):
    script(call("echo", text="\n".join(f"line {n}" for n in range(300))), "Done.")
    page.goto(f"{bank.url}/#run={bank.settled(bank.start())['id']}")
    (fold := page.locator(".result .fold")).scroll_into_view_if_needed()
    top = page.locator(".result").bounding_box()["y"]
    fold.click()
    expect(fold).not_to_be_in_viewport()
    assert page.locator(".result").bounding_box()["y"] == top


def test_show_all_stays_put_when_the_start_is_above_the_screen(new_page, bank, script):
    script(call("echo", text="长文。" * 900), "好。\n\n" * 30)
    page = new_page(**PHONE)
    page.goto(f"{bank.url}/#run={bank.settled(bank.start())['id']}")
    expect(answer(page).locator("p")).to_have_count(30)
    fold, result = page.locator(".result .fold"), page.locator(".result")

    def is_near_the_top():
        fold.evaluate("(fold) => main.scrollBy(0, fold.getBoundingClientRect().top - 150)")
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return abs(fold.bounding_box()["y"] - 150) < 2

    until(is_near_the_top)
    top = result.bounding_box()["y"]
    fold.tap()
    expect(fold).not_to_be_in_viewport()
    assert result.bounding_box()["y"] == top


def test_a_run_is_still_followed_after_its_charts_have_grown(new_page, bank, script, gate):
    script({"content": "Sending.\n\n" * 40, "tool_calls": [call("send", file=gate.file)]}, "Done.")
    page, run_id = new_page(**PHONE), bank.start(conversation="followed")
    until(gate.calls)
    page.goto(f"{bank.url}/#run={run_id}")
    expect(page.locator(".turn .markdown p")).to_have_count(40)
    expect(box := page.locator("main .ask")).to_be_in_viewport()
    # The browser scrolls by what has grown above. It is done by hand, as its timing varies.
    page.evaluate("""() => {
        document.querySelector("footer").style.paddingTop = "900px";
        main.scrollTop += 20;
    }""")
    gate.open()
    expect(status(page)).to_have_text("Finished")
    expect(box).to_be_in_viewport()


def test_a_phone_has_readable_tables_large_links_and_an_enter_that_breaks(new_page, bank, script):
    script(TABLE, repeat=True)
    page = new_page(**PHONE)
    page.goto(f"{bank.url}/#run={talk(bank, 'phone', 'One.', 'Two.')[-1]}")
    expect(page.locator(".markdown td")).to_have_count(12)
    assert answer(page).locator("td").first.bounding_box()["height"] < 100
    lines = """(cell) => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    }"""
    assert answer(page).get_by_text("120.50毫米").evaluate(lines) == 1
    assert page.evaluate("main.scrollWidth") <= 390
    assert min(link.bounding_box()["height"] for link in page.locator("main .link").all()) >= 44
    (box := page.get_by_label("Ask a follow-up")).fill("一")
    box.press("Enter")
    expect(box).to_have_value("一\n")
    press(page, "Request 1")
    assert page.locator("summary").first.bounding_box()["height"] >= 44
    page.goto(bank.url)
    for target in (".tabs a", ".filters label"):
        assert page.locator(target).last.bounding_box()["height"] >= 44


@pytest.fixture
def long_thread(command, tmp_path):
    replies = ["\n\n".join([f"Answer {n}."] * 12) for n in range(30)]
    agent = Agent(ScriptedModel(replies), store=tmp_path / "runs.db")
    for number in range(30):
        agent.run(f"Question {number}.", conversation="c", run_id=f"r{number}")
    return f"{Served(command, 'ui', '--store', tmp_path / 'runs.db').url}/#run=r29"


def test_turns_that_load_late_do_not_move_the_one_being_read(page, long_thread):
    page.route(re.compile("/runs/r2[0-7]$"), lambda route: route.abort())
    page.goto(long_thread)
    expect(answer(page)).to_contain_text("Answer 29.")
    expect(turn := page.locator(".brief").last).to_contain_text("Answer 28.")
    expect(page.locator(".brief").nth(27)).to_contain_text("No answer came")
    page.mouse.move(800, 300)
    page.mouse.wheel(0, turn.bounding_box()["y"] - 400)
    until(lambda: abs(turn.bounding_box()["y"] - 400) < 5)

    page.unroute_all()  # those that failed try again
    expect(page.locator(".brief").nth(27)).to_contain_text("Answer 27.")
    expect(page.locator(".brief").nth(27).locator(".problem")).to_have_count(0)
    assert turn.bounding_box()["y"] == pytest.approx(400, abs=10)
    expect(page.locator(".brief").first).not_to_contain_text("Answer")
    expect(button(page, "Edit or regenerate")).to_have_count(0)  # nothing is served


def test_a_photo_is_dropped_anywhere_kept_sent_alone_and_shown_later(page, bank, script):
    requests = script("Seen.", repeat=True)
    [here], [elsewhere] = talk(bank, "photos", "Hello."), talk(bank, "other", "Elsewhere.")
    page.goto(f"{bank.url}/#run={here}")
    expect(page.get_by_label("Ask a follow-up")).to_be_visible()
    drop = """(target, bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], `${target.localName}.gif`));
        const options = { dataTransfer, bubbles: true, cancelable: true };
        const isLeft = (type) => target.dispatchEvent(new DragEvent(type, options));
        return ["dragover", "drop"].some(isLeft);
    }"""
    for place in ("main form", "h1"):
        assert not page.locator(place).evaluate(drop, list(PIXEL)), "The browser would open it."
    for run_id, chips in (elsewhere, []), (here, ["form.gif ×", "h1.gif ×"]):
        page.evaluate(f"location.hash = 'run={run_id}'")
        expect(page.locator(".byline code")).to_have_text(run_id)
        expect(page.locator(".ask .file")).to_have_text(chips)
    press(page.locator("main"), "Ask")
    expect(page.locator(".brief")).to_have_count(1)
    expect(answer(page)).to_have_text("Seen.")
    assert str(requests[-1]["messages"]).count(base64.b64encode(PIXEL).decode()) == 2
    page.get_by_role("link", name="Show the steps").click()
    expect(page.locator(".brief .file")).to_have_text(["form.gif", "h1.gif"])
    expect(page.locator(".ask .file")).to_have_count(0)


@pytest.mark.parametrize("attaches_again", [False, True])
def test_a_question_with_a_file_counts_once_after_a_lost_response_and_a_reload(
    page, bank, script, attaches_again
):
    requests = script("Done.", repeat=True)
    page.goto(bank.url)
    page.get_by_label("Ask bank").fill("Once.")
    attach(page)
    page.route("**/runs", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Ask")
    expect(page.locator(".ask .problem")).to_contain_text("safe to try again")
    page.reload()
    if attaches_again:
        attach(page)
    press(page, "Ask")
    expect(answer(page)).to_have_text("Done.")
    expect(page.get_by_label("Ask bank")).to_have_value("")
    assert len(requests) == 1


def test_a_question_that_never_arrived_does_not_go_without_its_file(page, bank, script):
    script("Done.")
    page.goto(bank.url)
    page.get_by_label("Ask bank").fill("Look.")
    attach(page)
    page.route("**/runs", lambda route: route.abort(), times=1)
    press(page, "Ask")
    expect(page.locator(".ask .problem")).to_contain_text("safe to try again")
    page.reload()
    press(page, "Ask")
    expect(page.locator(".ask .problem")).to_have_text("It was not sent. Attach photo.gif again.")
    attach(page)
    press(page, "Ask")
    expect(page.locator(".run .file")).to_have_text(["photo.gif"])
    expect(answer(page)).to_have_text("Done.")


def test_a_turn_is_edited_then_regenerated_and_the_old_run_says_so(page, bank, script):
    requests = script("Of bees.", "Of goats.", "Of hens.", "Of geese.", "Of geese, again.")
    talk(bank, "edited", "Bees.")
    photo = {"data": base64.b64encode(PIXEL).decode(), "name": "photo.gif"}
    goats = bank.settled(bank.start("Goats.", conversation="edited", files=[photo]))["id"]
    page.goto(f"{bank.url}/#run={talk(bank, 'edited', 'Hens.')[0]}")
    press(page.locator(".brief").last, "Edit or regenerate")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("The 1 later turn will leave")
    expect(dialog.get_by_label("Your question")).to_have_value("Goats.")
    dialog.get_by_label("Your question").fill("Geese.")
    press(dialog, "Ask")
    expect(answer(page)).to_have_text("Of geese.")
    expect(page.locator(".question")).to_have_text(["Bees.", "Geese."])

    press(page.locator(".run:not(.brief)"), "Edit or regenerate")
    press(dialog, "Ask")
    expect(answer(page)).to_have_text("Of geese, again.")
    expect(page.locator(".question")).to_have_text(["Bees.", "Geese."])
    assert requests[-1]["messages"] == requests[-2]["messages"]
    sent = str(requests[-1]["messages"])
    assert photo["data"] in sent and "Goats" not in sent and "Hens" not in sent

    page.goto(f"{bank.url}/#run={goats}")
    expect(page.locator(".thread > .notice")).to_contain_text("An edit replaced this turn")
    expect(page.locator(".question")).to_have_text(["Goats."])
    page.get_by_role("link", name="Show the conversation as it stands").click()
    expect(answer(page)).to_have_text("Of geese, again.")


def test_a_turn_in_brief_names_the_agent_that_took_it_over(page, command, tmp_path):
    billing = Agent(ScriptedModel(["Which?", "Mended."]), name="billing", description="Bills.")
    model = ScriptedModel(["Hello.", ScriptedModel.call("transfer_to_billing")])
    desk = Agent(model, name="desk", handoffs=[billing], store=tmp_path / "runs.db")
    for question in ("Hi.", "My bill.", "1042."):
        last = desk.run(question, conversation="c")
    page.goto(f"{Served(command, 'ui', '--store', tmp_path / 'runs.db').url}/#run={last.run_id}")
    expect(page.locator(".brief .markdown")).to_have_text(["Hello.", "Which?"])
    expect(page.locator(".brief > .facts")).to_have_text(["Answered by billing"])


def test_a_waiting_workflow_is_offered_no_text(page, command, tmp_path):
    (tmp_path / "flow.py").write_text(
        "from gofer import Workflow\n"
        "async def confirm(run, topic: str):\n"
        "    return await run.ask('Sure?')\n"
        "flow = Workflow(confirm)\n"
    )
    server = Served(command, "serve", f"{tmp_path / 'flow.py'}:flow")
    page.goto(f"{server.url}/#run={(run_id := server.start(conversation='c'))}")
    expect(status(page)).to_have_text("Paused")
    expect(page.locator("main .ask")).to_have_count(0)
    server.post(f"/runs/{run_id}/answer", json={"answer": "Yes."}).raise_for_status()
    expect(page.get_by_label("Ask a follow-up")).to_be_visible()
