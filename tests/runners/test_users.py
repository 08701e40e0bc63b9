"""A user's own tools and daily cost, wherever the run is worked on."""

from runners.desks import on

from gofer import AIMessage, ScriptedModel, Usage, events, tool

call = ScriptedModel.call


@tool(needs_approval=True)
def pay() -> str:
    """Pay."""
    raise AssertionError("It ran.")


@on("server-sqlite", "workers-postgres")
def test_an_approval_does_not_run_a_tool_that_the_user_has_lost(desk):
    tools = [pay]
    desk.hire([call("pay"), "Paid."], lambda ctx: tools, name="clerk")
    desk.start()
    [pending] = desk.settled().pending
    tools.clear()
    desk.send(pending.approve())
    desk.until(lambda: desk.store.run("r").status == "failed")
    assert "open call of pay" in desk.settled().text and not desk.events(events.CallStarted)


@on("workers-postgres")
def test_the_workers_keep_a_users_daily_cost(desk):
    desk.hire([AIMessage("Done.", usage=Usage(1, 0))], max_daily_cost=1)
    desk.model.price = (1e6, 0)
    results = [desk.client.result(desk.client.submit("Go.", user="ann")) for _ in range(2)]
    assert [result.reason for result in results] == [None, "max_daily_cost"]


@on("workers-postgres")
def test_the_workers_replace_a_paused_turn(desk):
    desk.hire([call("pay"), "Not paid."], [pay])
    first = desk.client.submit("Pay.", conversation="c")
    assert desk.client.result(first).status == "paused"
    desk.client.result(desk.client.submit("Do not.", conversation="c", replaces=first))
    assert [message.content for message in desk.store.messages("c")] == ["Do not.", "Not paid."]
    assert desk.store.run(first).reason == "cancelled"
