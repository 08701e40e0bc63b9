"""Runs that ask, wait, are told things, are summarised or are queued, in a browser."""

import re
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import answer, button, figure, press, status
from support.chat_server import call
from support.served import Served

from gofer import Agent, ScriptedModel, ask_user
from gofer.drivers.blocking import run_sync
from gofer.runtime.client import Runs
from gofer.runtime.inputs import new_run
from gofer.store.open import open_store

IN_2099 = 4_083_955_200


def show(page, server, **options):
    page.goto(f"{server.url}/#run={(run_id := server.start(**options))}")
    return run_id


def last_said(request):
    return request["messages"][-1]["content"]


def test_a_question_is_answered_and_a_blocked_answer_is_explained(page, studio, script):
    requests = script(call("ask_user", question="<b>哪种</b>颜色？"), "Done.")
    show(page, studio)
    expect(page.locator(".pending h2")).to_have_text("ask_user waits for an answer")
    expect(page.locator(".pending .text")).to_have_text("<b>哪种</b>颜色？")
    offered = ["Send the answer", "Do not answer", "Cancel the run"]
    expect(page.locator("footer button")).to_have_text(offered)
    press(page, "Send the answer")
    expect(page.locator(".pending .problem")).to_have_text("Type the answer first.")
    page.get_by_label("Your answer").fill("My password")
    press(page, "Send the answer")
    expect(page.locator(".ignored")).to_contain_text("not used.A hook blocked it. No passwords.")
    page.get_by_label("Your answer").fill("42")
    press(page, "Send the answer")
    expect(answer(page)).to_have_text("Done.")
    expect(page.locator(".call .tag")).to_have_text("answered")
    expect(page.locator(".notice")).to_have_count(0)
    assert last_said(requests[1]) == "42"


def test_a_question_with_a_schema_takes_json_in_chinese_too(new_page, studio, script):
    requests = script(call("choose"), "好。")
    show(page := new_page(locale="zh-CN"), studio)
    expect(page.locator(".pending .facts")).to_contain_text('"required"')
    for text, why in [("宽", "不是有效的 JSON"), ('{"width": "x"}', "$.width")]:
        page.get_by_label("你的回答").fill(text)
        press(page, "提交回答")
        expect(page.locator(".pending .problem")).to_contain_text(why)
    page.get_by_label("你的回答").fill('{"width": 640}')
    press(page, "提交回答")
    expect(answer(page)).to_have_text("好。")
    assert last_said(requests[1]) == '{"width": 640}'


def test_a_wait_for_a_result_offers_no_approval_and_ends_with_a_reply(page, studio, script, gate):
    script(call("render", file=gate.file), "Done.")
    show(page, studio)
    press(page, "Approve")
    expect(page.locator(".pending h2")).to_contain_text("render waits for its result until ")
    expect(page.locator(".call .facts")).to_contain_text("waits for its result until ")
    offered = ["Stop waiting", "Give the result yourself", "Cancel the run"]
    expect(page.locator("footer button")).to_have_text(offered)
    studio.post(f"/replies/{Path(gate.file).read_text()}", content="a.mp4").raise_for_status()
    expect(answer(page)).to_have_text("Done.")
    expect(page.locator(".result")).to_have_text("a.mp4")
    expect(page.locator(".call .tag")).to_have_text("approved")
    expect(page.locator(".notice")).to_have_count(0)


def test_a_timer_ends_by_itself_or_is_given_up_and_is_never_uncertain(page, studio, script):
    script(*(call("remind", at=at) for at in (time.time() + 2, IN_2099, IN_2099 + 1)))
    show(page, studio)
    expect(page.locator(".pending h2")).to_have_text(re.compile("remind waits until .*2099"))
    expect(page.locator(".result")).to_contain_text("is over")
    press(page, "Stop waiting")
    expect(page.locator(".pending dd")).to_contain_text(str(IN_2099 + 1))
    expect(page.locator(".call .tag")).to_have_text("given up")
    press(page, "Cancel the run")
    press(page, "Cancel it")
    expect(page.locator(".call .facts").last).to_have_text("not ended")
    expect(page.locator(".warning, .notice, [data-state=failed]")).to_have_count(0)


def test_a_timer_that_a_person_cuts_short_says_so(page, studio, script):
    script(call("remind", at=IN_2099), "Done.")
    show(page, studio)
    press(page, "Give the result yourself")
    page.get_by_label("The result").fill("Now.")
    press(page, "Use this result")
    expect(answer(page)).to_have_text("Done.")
    expect(page.locator(".call .tag")).to_have_text("ended early")


def test_word_that_a_text_was_sent_goes_once_the_run_has_moved_on(page, studio, script, gate):
    script(call("caption", file=gate.file), "A caption.", call("ask_user", question="Which?"))
    show(page, studio)
    page.get_by_label("Tell the run something").fill("In French.")
    press(page, "Send")
    expect(note := page.locator("main .ask .facts")).to_contain_text("Sent.")
    gate.open()
    expect(page.get_by_label("Your answer")).to_be_visible()
    expect(note).to_have_text("")


def test_a_working_run_reports_is_told_something_and_counts_its_tools_model(
    page, studio, script, gate
):
    requests = script(call("caption", file=gate.file), "A caption.", "Voilà.")
    run_id = show(page, studio, conversation="told")
    expect(page.locator(".progress")).to_have_text('{"stage": "waiting"}')
    expect(button(page.locator("main"), "Attach")).to_have_count(0)
    page.get_by_label("Tell the run something").fill("In French.")
    page.route("**/messages", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Send")
    expect(page.locator(".ask .problem")).to_contain_text("safe to try again")
    press(page, "Send")
    expect(page.locator("main .ask .facts")).to_contain_text("Sent.")
    gate.open()
    expect(answer(page)).to_have_text("Voilà.")
    expect(page.locator(".received .text")).to_have_text(["In French."])
    assert last_said(requests[-1]) == "In French."
    expect(page.get_by_label("Ask a follow-up")).to_have_value("")
    assert studio.get(f"/runs/{run_id}").json()["usage"]["input_tokens"] == 300
    expect(figure(page, "Tokens in")).to_have_text("300")
    expect(figure(page, "Requests")).to_have_text("3")
    expect(page.locator(".call .facts")).to_contain_text("110 tokens")
    expect(page.locator(".shares tbody th")).to_have_text(["openai:gpt-4o", "openai:gpt-4o-mini"])


def test_a_text_waits_with_the_run_and_one_that_comes_too_late_is_kept(page, studio, script):
    script(call("ask_user", question="Which?"), "Done.")
    run_id = show(page, studio)
    page.get_by_label("Leave a text").fill("No hurry.")
    press(page, "Send")
    expect(page.locator(".received .text")).to_have_text("No hurry.")
    expect(status(page)).to_have_text("Paused")
    page.get_by_label("Leave a text").fill("Late.")
    studio.post(f"/runs/{run_id}/answer", json={"answer": "Blue."}).raise_for_status()
    expect(answer(page)).to_have_text("Done.")
    expect(page.locator(".notice")).to_have_text("Someone else answered ask_user.")
    press(page, "Send")
    expect(page.locator(".ask .problem")).to_contain_text("is over")
    expect(page.locator("main .ask textarea")).to_have_value("Late.")


def test_an_edit_that_a_hook_changes_is_asked_about_again(page, studio, script):
    script(call("pay", amount=5), "Done.")
    show(page, studio)
    press(page, "Edit the arguments")
    page.get_by_label("Arguments").fill('{"amount": 500}')
    press(page, "Run with these arguments")
    expect(page.locator(".pending .warning")).to_contain_text("changed the edit")
    expect(page.locator(".pending dd")).to_have_text("100")
    press(page, "Approve")
    expect(page.locator(".result")).to_have_text("paid 100")
    expect(page.locator(".tag")).to_have_text(["edited and approved", "asked again", "approved"])


@pytest.fixture
def store(tmp_path):
    store = open_store(tmp_path / "runs.db")
    yield store
    store.close()


def test_a_summary_is_not_shown_as_the_agents_words(page, command, store):
    agent = Agent(ScriptedModel(lambda request: "Same.", context_window=3000), store=store)
    for question in ["word " * 700, "more " * 700, "And?"]:
        result = agent.run(question, conversation="c")
    page.goto(f"{Served(command, 'ui', '--store', store.name).url}/#run={result.run_id}")
    summary = page.locator(".turn", has=page.locator(".tag", has_text="summary"))
    expect(summary.locator(".reasoning")).to_have_text("Same.")
    expect(summary.locator(".markdown")).to_have_count(0)
    expect(page.locator(".note").last).to_have_text("Earlier turns were summarised")
    expect(answer(page)).to_have_text("Same.")
    expect(figure(page, "Tokens in")).to_contain_text(f"{result.usage.input_tokens:,}")


def test_a_warning_is_noted(page, command, store):
    def look() -> str:
        """Look."""
        return "Nothing."

    model = ScriptedModel([ScriptedModel.call("look"), "Done."])
    result = Agent(model, [look], max_iterations=2, store=store).run("Go.")
    page.goto(f"{Served(command, 'ui', '--store', store.name).url}/#run={result.run_id}")
    expect(page.locator(".note")).to_have_text(
        "The model was told that it nears its max_iterations"
    )


def test_a_queued_run_opens_and_so_does_one_that_failed_before_it_began(page, command, store):
    agent = Agent(
        ScriptedModel([ScriptedModel.call("ask_user", question="Who?"), "Hi."]),
        [ask_user],
        store=store,
    )
    run_sync(Runs(store, agent.config).enqueue(new_run({"input": "Greet."}, run_id="r")))
    page.goto(f"{Served(command, 'ui', '--store', store.name).url}/#run=r")
    expect(status(page)).to_have_text("Queued")
    expect(page.locator("#runs .status")).to_have_text("Queued")
    expect(page.locator("h1.question")).to_have_text("Greet.")

    (log := store.acquire("r")).refuse("It has no context.")
    log.release()
    for _ in range(2):
        expect(status(page)).to_have_text("Failed")
        expect(page.locator(".run .problem")).to_contain_text("could begin. It has no context.")
        page.reload()

    paused = agent.resume("r")
    expect(status(page)).to_have_text("Paused")
    expect(page.locator(".pending")).to_contain_text("gofer runs answer")
    expect(page.locator(".run .problem")).to_have_count(0)
    agent.send("r", paused.pending[0].answer("Ada."))
    expect(status(page)).to_have_text("Queued")
    agent.resume("r")
    expect(answer(page)).to_have_text("Hi.")
