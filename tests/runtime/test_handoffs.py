import re
from copy import copy
from dataclasses import replace

import pytest
from pydantic import BaseModel
from support.running import last_text, results

from gofer import (
    Agent,
    AIMessage,
    Blocked,
    Context,
    MemoryToolkit,
    ModelError,
    ScriptedModel,
    Tool,
    ToolException,
    Usage,
    UsageError,
    events,
    tool,
)

call = ScriptedModel.call
TO_BILLING, TO_DESK = call("transfer_to_billing"), call("transfer_to_desk")


@tool(needs_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"


def look(order: int) -> str:
    """Look at an order."""
    return "card 4111"


def team(desk=(TO_BILLING,), billing=("Mended.",), special=(), **options):
    special = {"tools": [look, refund], "instructions": "You bill."} | dict(special)
    specialist = Agent(ScriptedModel(billing), name="billing", **special)
    first = Agent(ScriptedModel(desk), name="desk", handoffs=[specialist], **options)
    return first, specialist


def offered(request):
    return [spec.name for spec in request.tools]


def test_a_specialist_sees_the_conversation_and_answers_the_user(run):
    desk, billing = team(["Hello.", TO_BILLING], instructions=lambda ctx: "You greet.")
    assert run(desk, "Hi.", conversation="c").agent == "desk"
    result = run(desk, "My bill is wrong.", conversation="c")
    assert (result.output, result.agent, result.to_dict()["agent"]) == ("Mended.", *["billing"] * 2)
    [request] = billing.model.requests
    said = [message.content for message in request.messages[:4]]
    assert said == ["You bill.", "Hi.", "Hello.", "My bill is wrong."]
    assert offered(request) == ["look", "refund", "transfer_to_desk"]
    assert offered(desk.model.requests[0]) == ["transfer_to_billing"]
    assert "You bill." in desk.model.requests[0].tools[0].description


def test_instructions_and_descriptions_do_not_carry_over():
    own = Tool("look", str, "Look at the shop.", args_schema=tool(look).args_schema)
    first = {"instructions": lambda ctx: "You greet.", "tools": [own]}
    desk, billing = team([TO_BILLING, "Bye."], [TO_DESK], {"instructions": ""}, **first)
    desk.run("Hi.")
    assert billing.model.requests[0].messages[0].content == "Hi."
    assert billing.model.requests[0].tools[0].description == "Look at an order."
    assert desk.model.requests[1].messages[0].content == "You greet."


def test_the_next_turn_goes_to_the_specialist_in_any_process_until_it_hands_back(tmp_path):
    def turn(desk, billing, **options):
        first, _ = team(desk, billing, store=tmp_path / "runs.db")
        return first.run("Well?", **{"conversation": "c"} | options)

    assert turn([TO_BILLING], ["One."]).agent == "billing"
    assert turn([], ["Two."]).output == "Two."
    assert turn(["Other."], [], conversation="d").agent == "desk"
    back = turn(["Three."], [TO_DESK])
    assert (back.agent, turn(["Four."], []).output) == ("desk", "Four.")
    assert turn([], ["Again."], replaces=back.run_id).agent == "billing"
    alone = Agent(ScriptedModel(["Alone."]), name="desk", store=tmp_path / "runs.db")
    assert alone.run("Well?", conversation="c").agent == "desk"


def test_a_specialist_hands_on_and_a_copy_of_the_first_agent_is_the_same_agent():
    desk, billing = team([TO_BILLING, "Done."], [call("transfer_to_repair_shop")])
    billing.handoffs.append(Agent(ScriptedModel([TO_DESK]), name="Repair shop", handoffs=[desk]))
    stream = list(copy(desk).stream("Help."))
    shown = [e.agent for e in map(events.for_user, stream) if isinstance(e, events.HandedOff)]
    assert shown == ["billing", "Repair shop", "desk"]


def test_a_specialists_pause_is_resumed_through_the_first_agent(tmp_path):
    store = tmp_path / "runs.db"
    paused = team(billing=[call("refund", order=7)], store=store)[0].run("Refund.")
    edit = paused.pending[0].approve({"order": 8})
    with pytest.raises(UsageError, match="open calls of the agent billing"):
        Agent(ScriptedModel([]), [refund], name="desk", store=store).resume(paused.run_id, edit)
    desk, _ = team([], ["Paid."], store=store)
    with pytest.raises(UsageError, match="order"):
        desk.send(paused.run_id, paused.pending[0].approve({"order": "many"}))
    result = desk.resume(paused.run_id, edit)
    assert (result.agent, results(result)[-1]) == ("billing", "refunded 8")
    assert desk.replay(paused.run_id).agent == "billing"


def test_the_other_calls_of_a_reply_are_the_first_agents_and_a_second_transfer_is_refused():
    desk, _ = team([[TO_BILLING, call("transfer_to_repairs"), call("mine", order=1)]])
    desk.tools = [tool("mine")(look)]
    desk.handoffs += [Agent(ScriptedModel([]), name="repairs")]
    result = desk.run("Both.")
    assert result.agent == "billing"
    assert "has gone to billing" in results(result)[1]
    assert results(result)[2] == "card 4111"


class Mask:
    def on_question(self, ctx, question):
        return question.replace("4111", "****") + "!"

    def after_tool(self, ctx, name, args, result):
        return result.replace("4111", "****")

    def on_answer(self, ctx, output):
        return output.upper()


def test_the_first_agents_hooks_hold_and_a_shared_hook_runs_once():
    mask = Mask()
    desk, billing = team(billing=[call("look", order=1), "Seen."], hooks=[mask])
    billing.hooks = [mask]
    result = desk.run("Card 4111")
    assert (result.output, results(result)[1]) == ("SEEN.", "card ****")
    assert billing.model.requests[0].messages[1].content == "Card ****!"


def test_a_specialists_hooks_keep_from_it_what_was_said_to_another():
    desk, billing = team(["Hello.", TO_BILLING], special={"hooks": [Mask()]})
    assert desk.run("Card 4111", conversation="c").output == "Hello."
    assert desk.run("Bill.", conversation="c").output == "MENDED."
    assert "4111" not in str(billing.model.requests[0].messages)


@pytest.mark.parametrize("refusal", [ToolException, Blocked])
def test_a_hook_can_deny_a_transfer(refusal):
    class Closed:
        def before_tool(self, ctx, name, args):
            raise refusal("Billing is closed.")

    desk, billing = team([TO_BILLING, "Come back later."], hooks=[Closed()])
    assert (desk.run("Bill.").agent, billing.model.requests) == ("desk", [])


@pytest.mark.parametrize("whose", [0, 1])
def test_the_lower_limit_holds_over_the_whole_run(whose):
    def work(request):
        calls = [{"name": "look", "args": {"order": len(request.messages)}, "id": ""}]
        return AIMessage(tool_calls=calls, usage=Usage(1000, 0))

    agents = team(billing=work)
    agents[whose].max_total_tokens, agents[1 - whose].max_total_tokens = 2500, 9000
    result = agents[0].run("Work.")
    assert (result.reason, len(agents[1].model.requests)) == ("max_total_tokens", 3)


def test_a_limit_that_nobody_chose_does_not_hold_against_the_first_agents():
    steps = [call("look", order=n) for n in range(205)]
    desk, _ = team(billing=[*steps, "Done."], max_iterations=300)
    assert desk.run("Work.").output == "Done."


def test_two_agents_that_pass_a_question_to_and_fro_are_stopped():
    desk, billing = team(lambda request: TO_BILLING, lambda request: TO_DESK)
    assert desk.run("Whose is this?").reason == "loop"
    assert len(desk.model.requests + billing.model.requests) < 10


def test_two_agents_are_stopped_though_each_lap_has_another_look_up():
    def billing(request):
        has_looked = last_text(request).startswith("card")
        return TO_DESK if has_looked else call("look", order=len(request.messages))

    desk, _ = team(lambda request: TO_BILLING, billing)
    assert desk.run("Whose is this?").reason == "loop"
    assert len(desk.model.requests) == 5


@pytest.mark.parametrize(
    ("needs", "message"),
    [({"context_type": int}, "billing has a context_type"), ({"max_daily_cost": 1}, "user")],
)
def test_what_a_specialist_needs_is_asked_for_before_the_run_begins(needs, message):
    desk, _ = team(special=needs)
    with pytest.raises(UsageError, match=message):
        desk.run("Bill.")
    assert not desk.model.requests


def test_a_turn_that_failed_after_a_transfer_resumes_with_the_specialist():
    desk, _ = team(billing=[ModelError("Down."), "Up."])
    with pytest.raises(ModelError):
        desk.run("Bill.", run_id="r")
    assert desk.resume("r").output == "Up."


class Ticket(BaseModel):
    number: int


@pytest.mark.parametrize("whose", [0, 1])
def test_an_answer_has_the_type_that_either_agent_declares(whose):
    agents = team(billing=['{"number": 7}'])
    agents[whose].output_type = Ticket
    assert agents[0].run("Bill.", run_id="r").output == Ticket(number=7)
    assert agents[0].resume("r").output == Ticket(number=7)


def test_a_specialists_functions_get_the_context():
    def greet(ctx: Context[Ticket]) -> str:
        """Greet."""
        return f"ticket {ctx.data.number}"

    model = ScriptedModel([call("greet"), TO_DESK])
    billing = Agent(
        lambda ctx: model,
        lambda ctx: [greet],
        name="billing",
        context_type=Ticket,
        instructions=lambda ctx: f"For {ctx.user}.",
    )
    first = ScriptedModel([TO_BILLING, "Done."])
    desk = Agent(lambda ctx: first, lambda ctx: [look], name="desk", handoffs=[billing])
    assert results(desk.run("Hi.", user="ann", context=Ticket(number=7)))[1] == "ticket 7"
    assert model.requests[0].messages[0].content == "For ann."
    assert offered(first.requests[1]) == ["look", "transfer_to_billing"]


def test_facts_go_only_to_the_agents_that_have_the_memory():
    script = [call("remember", fact="Keeps bees."), "Noted.", TO_BILLING]
    desk, billing = team(script, tools=[MemoryToolkit()])
    desk.run("Bees.", user="ann")
    desk.run("Bill.", user="ann")
    assert "Keeps bees." in desk.model.requests[2].messages[0].content
    assert "Keeps bees." not in str(billing.model.requests[0].messages)


def test_a_summary_lists_what_another_agent_has_changed():
    desk, billing = team([call("look", order=1), "x " * 3000, TO_BILLING], tools=[look])
    billing.tools = []
    billing.model = ScriptedModel(lambda request: "Notes.", context_window=2000)
    for question in ("Look.", "Bill."):
        desk.run(question, conversation="c")
    assert re.search(
        r"may have changed something:\nlook", str(desk.store.recall("c").messages[0].content)
    )


def test_a_sub_agent_hands_off_within_its_own_call():
    desk, _ = team()
    boss = Agent(ScriptedModel([call("desk", task="Bill."), last_text]), [desk], name="boss")
    result = boss.run("Go.")
    assert (result.output, result.agent) == ("Mended.", "boss")


def test_a_cost_limit_needs_every_agents_price():
    class Unpriced(ScriptedModel):
        def priced(self, usage):
            return replace(usage, cost=None)

    with pytest.raises(UsageError, match="price"):
        Agent(ScriptedModel([]), handoffs=[Agent(Unpriced([]), name="other")], max_cost=1)
    with pytest.raises(UsageError, match="price"):
        Agent(Unpriced([]), handoffs=[Agent(ScriptedModel([]), name="other", max_cost=1)])


@pytest.mark.parametrize(
    ("other", "message"),
    [(Agent(ScriptedModel([])), "distinct names"), ("billing", "other Agents")],
)
def test_a_bad_team_is_refused_at_once(other, message):
    with pytest.raises(UsageError, match=message):
        Agent(ScriptedModel([]), handoffs=[other])
