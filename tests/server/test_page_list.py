"""The list of runs in a browser, and beside it the command's."""

import pytest
from playwright.sync_api import expect
from support.browser import answer, press
from support.chat_server import call
from support.served import Served, until

from gofer import Agent, ScriptedModel


def test_a_run_killed_in_a_payment_stands_out(page, serve_bank, command, script, gate):
    script(call("pay", amount=1), call("pay", amount=2), call("send", file=gate.file))
    first = serve_bank()
    first.settled(cancelled := first.start("Cancel this."))
    first.post(f"/runs/{cancelled}/cancel", json={})
    until(lambda: first.get(f"/runs/{cancelled}").json()["reason"] == "cancelled")
    first.settled(first.start("Approve this."))
    first.start("Send this.")
    until(gate.calls)
    first.process.kill()
    page.goto(serve_bank().url)
    expect(page.locator("#runs .status")).to_have_text(["Needs checking", "Paused", "Cancelled"])
    page.get_by_label("Status").select_option("interrupted")
    expect(page.locator("#runs .title")).to_have_text(["Send this."])

    rows = command("runs").stdout.splitlines()[1:]
    assert [row.split()[3] for row in rows] == ["uncertain", "paused", "cancelled"]
    assert len(command("runs", "list", "--status", "interrupted").stdout.splitlines()) == 2


@pytest.mark.parametrize("width", [1280, 390])
def test_back_returns_to_ones_place_in_the_list(new_page, command, tmp_path, width):
    agent = Agent(ScriptedModel(lambda request: "Yes."), store=tmp_path / "runs.db")
    for number in range(70):
        agent.run(f"Café {number}, don’t?")
    page = new_page(viewport={"width": width, "height": 800})
    page.goto(Served(command, "ui", "--store", agent.store.name).url)
    press(page, "Show older runs")
    (row := page.get_by_role("link", name="Café 12,")).scroll_into_view_if_needed()
    place = row.bounding_box()
    row.click()
    expect(answer(page)).to_have_text("Yes.")
    page.go_back()
    expect(row).to_be_visible()
    assert row.bounding_box() == place
    page.get_by_role("link", name="Evaluations").click()
    expect(page.locator("nav")).to_contain_text("no evaluations")
    page.go_back()
    expect(row).to_be_visible()
    assert row.bounding_box() == place

    page.get_by_label("Search runs").fill('"cafe 12" #12 don\'t')
    expect(page.locator("#runs a")).to_have_count(1)
