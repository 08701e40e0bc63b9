"""The page of a server that hands its runs to workers, on PostgreSQL with Temporal."""

import pytest
from playwright.sync_api import expect
from support.browser import answer, press, status
from support.served import Served

pytestmark = pytest.mark.temporal


def test_a_run_on_workers_is_decided_and_cancelled_in_the_page(page, fleet, command):
    served = Served(command, "serve", "clerk.py:agent", *fleet.flags)
    page.goto(f"{served.url}/#run={served.start('pay Ada; pay Bo')}")
    expect(status(page)).to_have_text("Queued")
    fleet.hire()
    press(page, "Deny")
    expect(page.locator(".pending dd")).to_have_text("Bo")
    press(page, "Edit the arguments")
    page.get_by_label("Arguments").fill('{"text": "Cy"}')
    press(page, "Run with these arguments")
    expect(answer(page)).to_contain_text("paid")
    expect(page.locator(".call .tag")).to_have_text(["denied", "edited and approved"])
    expect(page.locator(".notice")).to_have_count(0)

    page.goto(f"{served.url}/#run={(run_id := served.start('send never; note late'))}")
    fleet.wait_for("send never")
    expect(page.locator(".call .facts")).to_have_text(["running…"])
    press(page, "Cancel the run")
    expect(page.get_by_role("dialog")).to_contain_text("send has been called")
    press(page, "Cancel it")
    expect(status(page)).to_have_text("Cancelled")
    expect(page.locator(".ending")).to_contain_text("send had been called, and may have taken")
    assert fleet.result(run_id).reason == "cancelled"
    assert fleet.calls() == ["pay Cy", "send never"]
