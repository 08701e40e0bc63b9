"""Evaluations in a browser."""

from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Semaphore

import pytest
from playwright.sync_api import expect
from support.browser import answer, press
from support.served import Served, until

from gofer import Agent, GoferError, ScriptedModel, evaluate, open_store

CASES = [{"question": f"{n} + {n}?", "expected": n + n} for n in (1, 2, 3, 4)]


def knowing(answers):
    return Agent(ScriptedModel(lambda sent: answers.get(sent.messages[-1].content, "No idea.")))


def questions(page, kind):
    return page.locator(f".cases.{kind} h2")


def test_a_change_that_breaks_two_cases_and_fixes_one(page, command, tmp_path):
    store = tmp_path / "runs.db"
    before = evaluate(knowing({"1 + 1?": "2", "2 + 2?": "4", "3 + 3?": "6"}), CASES, store=store)
    after = evaluate(knowing({"3 + 3?": "6", "4 + 4?": "It is 8."}), CASES, store=store)
    said = "1 fixed, 2 broke, 1 unchanged."
    assert said in command("evals", "compare", before.id, after.id, "--store", store).stdout

    page.goto(Served(command, "ui", "--store", store).url)
    page.get_by_role("link", name="Evaluations").click()
    expect(page.locator("nav b")).to_have_text(["50%", "75%"])
    page.locator("nav a").first.click()
    expect(page.locator(".verdict")).to_have_text(f"{said} That could be noise (p = 1).")
    expect(questions(page, "broke")).to_have_text(["1 + 1?", "2 + 2?"])
    expect(questions(page, "fixed")).to_have_text(["4 + 4?"])
    expect(page.locator(".broke .problem").first).to_have_text(after.scores[0].failures[0])
    expect(page.locator(".scores tbody tr").last).to_contain_text("2 / 450%15% – 85%")

    for side, text in enumerate(["No idea.", "It is 8."]):
        page.locator(".fixed").get_by_role("link", name="Open the run").nth(side).click()
        expect(answer(page)).to_have_text(text)
        page.go_back()
    page.get_by_label("Compare with").select_option(label="Nothing")
    expect(page.locator(".verdict")).to_have_count(0)
    page.reload()
    expect(questions(page, "failing").first).to_be_visible()
    page.get_by_text("Passing").click()
    expect(questions(page, "passing").first).to_be_visible()


def test_flaky_cases_are_listed_apart_and_many_come_in_pages(page, command, tmp_path):
    replies, store = cycle(["yes", "no"]), tmp_path / "runs.db"
    cases = [{"question": f"<b>{n}</b>", "expected": "yes"} for n in range(101)]
    agent = Agent(ScriptedModel(lambda request: next(replies)))
    evaluation = evaluate(agent, cases, repeat=2, concurrency=1, store=store)
    ui = Served(command, "ui", "--store", store)
    page.goto(f"{ui.url}/#view=evaluations&evaluation={evaluation.id}")
    expect(questions(page, "flaky")).to_have_count(100)
    expect(page.locator(".flaky li").first).to_contain_text("<b>0</b>1 of 2 passed")
    press(page, "Show more")
    expect(questions(page, "flaky")).to_have_count(101)
    page.goto(f"{ui.url}/#view=evaluations&evaluation=nothing")
    expect(page.locator("main > .problem")).to_contain_text("There is no evaluation")


def yeses(count):
    return [{"question": f"Case {n}", "expected": "yes"} for n in range(count)]


def saying(answer):
    return Agent(ScriptedModel(lambda request: answer))


def test_the_baseline_is_a_whole_evaluation_and_the_earlier_comes_first(page, command, tmp_path):
    def interrupt(case, result):
        if case["question"] != "Case 0":
            raise InterruptedError

    options = {"store": tmp_path / "runs.db", "concurrency": 1}
    good = evaluate(saying("yes"), yeses(9), **options)
    with pytest.raises(GoferError, match="InterruptedError"):
        evaluate(saying("yes"), yeses(9), scorers=[interrupt], **options)
    worse = evaluate(knowing({"Case 0": "yes"}), yeses(9), **options)
    page.goto(f"{Served(command, 'ui', '--store', options['store']).url}/#view=evaluations")
    expect(page.locator("nav b")).to_have_text(["11.1%", "Unfinished", "100%"])
    said = "0 fixed, 8 broke, 1 unchanged. It got worse (p = 0.0078)."
    page.locator("nav a").first.click()
    expect(page.locator(".verdict")).to_have_text(said)
    expect(page.get_by_label("Compare with")).to_have_value(good.id)
    expect(page.locator("option")).to_contain_text(["Nothing", "Unfinished", "100%"])
    page.get_by_role("link", name="Unfinished").click()
    expect(page.locator(".notice")).to_contain_text("still running, or was cut short")

    page.locator("nav a").last.click()
    expect(page.locator(".verdict")).to_have_count(0)
    page.get_by_label("Compare with").select_option(worse.id)
    expect(page.locator(".verdict")).to_have_text(said)
    rows = page.locator(".scores tbody tr")
    expect(rows).to_contain_text(["Before · this one9 / 9", "After1 / 9"])
    expect(page.locator(".broke li").first.locator("p.text")).to_have_text(["yes", "No idea."])


def test_a_running_evaluation_is_live_and_stays_as_its_reader_has_it(page, command, tmp_path):
    store, turns = open_store(tmp_path / "runs.db"), Semaphore(1)
    agent = Agent(ScriptedModel(lambda request: turns.acquire(timeout=120) and "yes"))
    with ThreadPoolExecutor() as pool:
        pool.submit(evaluate, agent, yeses(3), store=store, concurrency=1)
        try:
            until(lambda: [info.scored for info in store.evaluations()] == [1])
            page.goto(f"{Served(command, 'ui', '--store', store.name).url}/#view=evaluations")
            page.get_by_role("link", name="1 of 3 run").click()
            page.get_by_text("Passing").click()
            (link := page.get_by_role("link", name="Open the run").first).focus()
            turns.release()
            expect(page.locator(".notice")).to_contain_text("2 of 3 attempts")
            expect(page.locator(".scores tbody")).to_contain_text("so far2 / 2")
        finally:
            turns.release(2)
    expect(page.locator("nav b")).to_have_text("100%")
    expect(questions(page, "passing").nth(2)).to_be_visible()
    expect(page.locator(".notice")).to_have_count(0)
    expect(link).to_be_focused()


@pytest.mark.parametrize("width", [1280, 390])
def test_back_returns_to_ones_place_in_an_evaluation(new_page, command, tmp_path, width):
    evaluation = evaluate(saying("yes"), yeses(110), store=tmp_path / "runs.db")
    page = new_page(viewport={"width": width, "height": 800})
    ui = Served(command, "ui", "--store", tmp_path / "runs.db")
    page.goto(f"{ui.url}/#view=evaluations&evaluation={evaluation.id}")
    page.get_by_text("Passing").click()
    press(page, "Show more")
    (link := page.get_by_role("link", name="Open the run").nth(102)).scroll_into_view_if_needed()
    place = link.bounding_box()
    link.click()
    expect(answer(page)).to_have_text("yes")
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box() == place
