"""Acting on runs in a browser, with double clicks, two tabs, lost responses and kills."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import BANK, answer, button, figure, press, seconds, status
from support.chat_server import call, error
from support.served import until

# Clicks a button in the very moment that it appears, as the second half of a double click may.
CLICK_ON_SIGHT = """([label, nearby]) => {
    const observer = new MutationObserver(() => {
        const all = [...document.querySelectorAll("button")];
        const found = all.find((button) => button.textContent === label);
        if (!found || !document.body.textContent.includes(nearby)) return;
        observer.disconnect();
        found.click();
        setTimeout(() => { found.click(); window.clicked = true }, 300);
    });
    observer.observe(document.body, { childList: true, subtree: true });
}"""


def results(server, run_id):
    return [event["result"] for _, event in server.follow(run_id) if event["type"] == "CallEnded"]


def arguments(page):
    return page.locator(".pending dd")


def lose_next_response(page, pattern):
    """The server gets the next POST and acts on it, but the page hears nothing."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


@pytest.mark.parametrize("together", [False, True])
def test_a_double_click_on_approve_pays_once(page, bank, script, together):
    calls = [call("pay", amount=11111), call("pay", amount=22222)]
    script(*([calls] if together else calls), "Done.")
    page.goto(f"{bank.url}/#run={(run_id := bank.start())}")
    first = button(page, "Approve").first
    first.hover()
    expect(first).to_be_enabled()
    if not together:
        page.evaluate(CLICK_ON_SIGHT, ["Approve", "22222"])
    for _ in range(4):
        page.mouse.down()
        page.mouse.up()
        page.wait_for_timeout(300)
    expect(arguments(page)).to_have_text(["22222", "CNY"])
    expect(button(page, "Approve")).to_be_enabled()
    assert results(bank, run_id) == ["paid 11111 CNY"]
    press(page, "Approve")
    expect(answer(page)).to_have_text("Done.")


def test_cancelling_is_confirmed_and_tells_of_the_call_in_hand(page, bank, script, gate):
    script(error(400, "No credit."), call("send", file=gate.file))
    page.goto(f"{bank.url}/#run={bank.start()}")
    expect(page.locator(".ending.failed")).to_contain_text("No credit.")
    button(page, "Resume").dblclick(delay=150)
    until(gate.calls)
    expect(page.locator(".call .facts")).to_have_text("running…")
    expect(page.get_by_role("dialog")).to_have_count(0)

    page.evaluate(CLICK_ON_SIGHT, ["Cancel it", ""])
    press(page, "Cancel the run")
    page.wait_for_function("() => window.clicked")
    expect(page.get_by_role("dialog")).to_contain_text("send has been called, and may still")
    press(page, "Keep the run")
    expect(status(page)).to_have_text("Running")

    press(page, "Cancel the run")
    press(page, "Cancel it")
    ending = page.locator(".ending.cancelled")
    expect(ending).to_contain_text("send had been called, and may have taken effect")
    expect(ending).to_contain_text(gate.file)
    expect(status(page)).to_have_text("Cancelled")
    expect(page.locator("#runs [aria-current] .status")).to_have_text("Cancelled")
    expect(page.locator("footer button")).to_have_count(0)
    page.get_by_label("Status").select_option(label="Stopped or cancelled")
    expect(page.locator("#runs .status").first).to_have_text("Cancelled")


def test_arguments_are_edited_and_a_bad_edit_loses_nothing(page, bank, script):
    script(call("pay", amount="500"), "Done.")
    page.goto(f"{bank.url}/#run={(run_id := bank.start())}")
    expect(arguments(page)).to_have_text(["500", "CNY"])
    press(page, "Edit the arguments")
    expect(button(page, "Approve")).to_have_count(0)
    press(page, "Back")
    press(page, "Edit the arguments")
    box = page.get_by_label("Arguments")
    for text, why in [
        ("{“amount”：5}", "not JSON"),
        ("5", "object"),
        ('{"amount": "x"}', "amount"),
    ]:
        box.fill(text)
        press(page, "Run with these arguments")
        expect(page.locator(".pending .problem")).to_contain_text(why)
    box.fill('{"amount": 12345678901234567890}')
    page.reload()
    press(page, "Run with these arguments")
    expect(page.locator(".call .tag")).to_have_text("edited and approved")
    assert results(bank, run_id) == ["paid 12345678901234567890 CNY"]
    expect(page.locator(".notice")).to_have_count(0)


def test_the_tab_that_loses_the_race_is_told(new_page, bank, script):
    script(call("pay", amount=1), call("pay", amount=2), "Done.")
    run_id = bank.start()
    winner, loser = new_page(), new_page()
    for tab in (winner, loser):
        tab.goto(f"{bank.url}/#run={run_id}")
        expect(button(tab, "Approve")).to_be_enabled()
    loser.route("**/events", lambda route: route.abort())
    press(winner, "Approve")
    expect(arguments(winner).first).to_have_text("2")
    press(loser, "Deny")
    expect(loser.locator(".pending .problem")).to_be_visible()
    loser.unroute("**/events")
    late = "Someone else approved pay. Your decision came too late, and was not used."
    expect(loser.locator(".notice")).to_have_text(late)
    assert results(bank, run_id) == ["paid 1 CNY"]
    press(loser, "Deny")
    expect(winner.locator(".notice")).to_have_text("Someone else denied pay.")


def test_an_edited_call_shows_its_new_values_while_it_waits_for_another(page, bank, script):
    script([call("pay", amount=1), call("pay", amount=900)], "Done.")
    page.goto(f"{bank.url}/#run={bank.start()}")
    expect(button(page, "Edit the arguments")).to_have_count(2)
    button(page, "Edit the arguments").last.click()
    page.get_by_label("Arguments").fill('{"amount": 90}')
    press(page, "Run with these arguments")
    expect(page.locator(".call .tag")).to_have_text("edited and approved")
    expect(page.locator(".call .args")).to_have_text(['{"amount": 1}', '{"amount": 90}'])
    expect(page.locator(".call .facts")).to_have_text(["waits for a person", "not run yet"])


@pytest.mark.parametrize(
    ("theirs", "notice"),
    [
        ({}, ["Someone else approved pay. Your edit was not used."]),
        (
            {"args": {"amount": 9}},
            ["Someone else edited and approved pay. Your edit was not used."],
        ),
        ({"args": {"amount": 90}}, []),
    ],
)
def test_an_edit_that_got_no_response_is_held_against_what_ran(page, bank, script, theirs, notice):
    script(call("pay", amount=900), "Done.")
    page.goto(f"{bank.url}/#run={(run_id := bank.start())}")
    press(page, "Edit the arguments")
    page.get_by_label("Arguments").fill('{"amount": 90}')
    page.route("**/resume", lambda route: route.abort())
    press(page, "Run with these arguments")
    expect(page.locator(".pending .problem")).to_contain_text("No answer came")
    bank.post(f"/runs/{run_id}/approve", json=theirs).raise_for_status()
    for _ in range(2):
        expect(status(page)).to_have_text("Finished")
        expect(page.locator(".notice")).to_have_text(notice)
        page.reload()


def test_the_cancel_dialog_names_its_run_keeps_up_and_goes_with_it(page, bank, script, gate):
    script([call("pay", amount=1), call("send", file=gate.file)], "Done.")
    run_id = bank.settled(bank.start("Pay the rent."))["id"]
    page.goto(bank.url)
    page.locator(f"#runs a[href*='{run_id}']").click()
    dialog = page.get_by_role("dialog")
    press(page, "Cancel the run")
    expect(dialog).to_contain_text(f"Pay the rent.{run_id}")
    page.go_back()
    expect(dialog).to_have_count(0)
    page.go_forward()
    press(page, "Cancel the run")
    expect(dialog.locator(".warning")).to_have_count(0)
    bank.post(f"/runs/{run_id}/approve").raise_for_status()
    expect(dialog).to_contain_text("send has been called")
    gate.open()
    expect(dialog).to_contain_text("nothing to cancel")
    expect(dialog.get_by_role("button")).to_have_text(["Close"])
    expect(status(page)).to_have_text("Finished")


def test_a_click_that_comes_too_soon_is_told_why_it_did_nothing(page, bank, script):
    script(call("pay", amount=1), "Done.")
    run_id = bank.settled(bank.start())["id"]
    page.clock.install()  # which keeps the explanation from going before it is read
    page.goto(f"{bank.url}/#run={run_id}")
    expect(button(page, "Approve")).to_be_enabled()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    press(page, "Edit the arguments")
    button(page, "Run with these arguments").click(force=True)
    expect(page.locator(".resting")).to_contain_text("so that a stray click does nothing")
    assert results(bank, run_id) == []


def test_a_reason_and_a_draft_outlast_updates_and_a_reload(page, bank, script):
    requests = script([call("pay", amount=1), call("pay", amount=2)], "Done.")
    page.goto(f"{bank.url}/#run={(run_id := bank.start(conversation='drafts'))}")
    page.get_by_label("Leave a text").fill("还有")
    reason = page.get_by_label("Why not").last
    expect(arguments(page)).to_have_count(4)
    reason.fill("太")
    bank.post(f"/runs/{run_id}/approve", json={"call": "0"}).raise_for_status()
    expect(page.locator(".result")).to_have_text("paid 1 CNY")
    expect(status(page)).to_have_text("Paused")
    page.keyboard.insert_text("贵")  # so it has kept the focus too
    page.reload()
    press(page, "Deny")
    expect(answer(page)).to_have_text("Done.")
    assert "太贵" in requests[1]["messages"][-1]["content"]
    expect(page.get_by_label("Ask a follow-up")).to_have_value("还有")


def test_several_calls_are_approved_at_once_though_the_response_is_lost(page, bank, script):
    script([call("pay", amount=1), call("pay", amount=2)], "Done.")
    page.goto(f"{bank.url}/#run={(run_id := bank.start())}")
    lose_next_response(page, "**/resume")
    press(page, "Approve all 2")
    expect(answer(page)).to_have_text("Done.")
    assert results(bank, run_id) == ["paid 1 CNY", "paid 2 CNY"]
    expect(page.locator(".notice")).to_have_count(0)


def test_asking_again_after_a_lost_response_starts_no_second_run(page, bank, script):
    requests = script("Done.", repeat=True)
    page.goto(bank.url)
    page.get_by_label("Ask bank").fill("Only once, please.")
    lose_next_response(page, "**/runs")
    press(page, "Ask")
    expect(page.locator(".ask .problem")).to_contain_text("safe to try again")
    page.reload()
    button(page, "Ask").dblclick()
    expect(answer(page)).to_have_text("Done.")
    assert len(requests) == 1


def test_an_uncertain_call_is_given_its_result_after_a_kill(page, serve_bank, script, gate):
    requests = script(call("send", file=gate.file), "Done.")
    first = serve_bank()
    page.goto(f"{first.url}/#run={first.start()}")
    until(gate.calls)
    expect(page.locator(".call .facts")).to_have_text("running…")
    first.process.kill()
    expect(page.locator("#offline")).to_be_visible()
    serve_bank(port=first.port)
    expect(page.locator(".pending h2")).to_have_text("send may have run already")
    expect(page.locator("#offline")).to_be_hidden()
    press(page, "Give the result yourself")
    press(page, "Use this result")
    expect(page.locator(".pending .problem")).to_have_text("Type the result first.")
    page.get_by_label("The result").fill("已发送")
    press(page, "Use this result")
    expect(answer(page)).to_have_text("Done.")
    assert (requests[1]["messages"][-1]["content"], gate.calls()) == ("已发送", 1)


def test_a_crashed_programs_run_is_shown_as_such_and_resumed(
    page, serve_bank, command, script, gate
):
    script(call("send", file=gate.file), "Done.")
    server = serve_bank()
    program = command.start("run", "Send it.", "--agent", BANK)
    until(gate.calls)
    page.goto(server.url)
    page.locator("#runs a").click()
    expect(status(page)).to_have_text("Running")
    expect(button(page, "Resume")).to_have_count(0)
    program.kill()
    expect(status(page)).to_have_text("Interrupted")
    expect(page.locator("#runs .status")).to_have_text("Interrupted")
    expect(page.locator(".call .facts")).to_have_text("may have taken effect")
    assert "interrupted" in command("runs", "list").stdout
    time = figure(page, "Time").text_content()
    page.wait_for_timeout(500)
    assert figure(page, "Time").text_content() == time
    gate.open()
    press(page, "Resume")
    expect(status(page)).to_have_text("Needs checking")
    expect(page.locator(".pending .primary")).to_have_text("Skip it")
    press(page, "Edit the arguments")
    (other := Path(gate.file).with_name("other")).touch()
    page.get_by_label("Arguments").fill(json.dumps({"file": str(other)}))
    press(page, "Run with these arguments")
    expect(answer(page)).to_have_text("Done.")
    expect(page.locator(".attempt")).to_contain_text("Attempt 1 was interrupted, and may have")
    attempts = [json.loads(text) for text in page.locator(".call .args").all_text_contents()]
    assert attempts == [{"file": gate.file}, {"file": str(other)}]


def test_a_call_that_is_run_again_as_it_was_shows_both_attempts(page, serve_bank, script, gate):
    script(call("send", file=gate.file))
    first = serve_bank()
    page.goto(f"{first.url}/#run={first.start()}")
    until(gate.calls)
    first.process.kill()
    first.process.wait()
    serve_bank(port=first.port)
    press(page, "Run it again")
    until(lambda: gate.calls() == 2)
    expect(page.locator(".call .args")).to_contain_text([gate.file, gate.file])
    press(page, "Cancel the run")
    press(page, "Cancel it")
    expect(page.locator(".ending .warning")).to_contain_text(["may have taken effect"] * 2)


def test_cancelling_a_crashed_run_does_not_count_its_downtime(page, bank, command, script, gate):
    script(call("send", file=gate.file))
    program = command.start("run", "Send it.", "--agent", BANK, env=bank.env)
    until(gate.calls)
    program.kill()
    [crashed] = until(lambda: bank.get("/runs?status=interrupted").json())
    page.goto(f"{bank.url}/#run={crashed['id']}")
    expect(status(page)).to_have_text("Interrupted")
    time = figure(page, "Time").text_content()
    press(page, "Cancel the run")
    press(page, "Cancel it")
    expect(page.locator(".ending.cancelled")).to_contain_text("may have taken effect")
    assert seconds(figure(page, "Time").text_content()) == pytest.approx(seconds(time), abs=0.11)
    expect(page.locator(".note")).to_have_count(0)


def test_a_run_at_its_limit_offers_resume_only_once_that_is_raised(page, serve_bank, script):
    script(call("echo", text="a"), "Done.")
    first = serve_bank("--max-iterations", 1)
    page.goto(f"{first.url}/#run={first.start()}")
    expect(page.locator(".notice")).to_contain_text("--max-iterations N")
    expect(page.locator("footer button")).to_have_text(["Cancel the run"])
    first.process.kill()
    first.process.wait()
    serve_bank("--max-iterations", 2, port=first.port)
    press(page, "Resume")
    expect(answer(page)).to_have_text("Done.")
