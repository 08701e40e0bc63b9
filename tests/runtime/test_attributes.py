"""An attribute that can be assigned takes effect."""

import pytest

from gofer import Agent, RunPaused, ScriptedModel, UsageError, calculator, tool

call = ScriptedModel.call


def test_model_tools_instructions_and_store_can_be_changed(tmp_path):
    def stock(item: str) -> int:
        """Count."""
        return 55

    agent = Agent(ScriptedModel(["Old."]), [calculator])
    agent.model = model = ScriptedModel([call("stock", item="bolt"), "New."])
    agent.tools.append(stock)
    agent.instructions, agent.store = "Be brief.", tmp_path / "runs.db"
    result = agent.run("Go")
    assert (result.output, result.steps[0].observation) == ("New.", 55)
    assert model.requests[0].messages[0].content == "Be brief."
    assert [spec.name for spec in model.requests[0].tools] == ["calculator", "stock"]
    assert (tmp_path / "runs.db").exists()


def test_a_change_to_a_sub_agent_reaches_its_parent():
    clerk = Agent(ScriptedModel(["Old."]), name="clerk")
    boss = Agent(ScriptedModel([call("clerk", task="Go"), "Done."]), [clerk])
    clerk.model = ScriptedModel(["New."])
    assert boss.run("Go").steps[0].observation == "New."


def test_a_bad_value_is_refused_and_changes_nothing():
    agent = Agent(ScriptedModel(["Hi."]))
    with pytest.raises(UsageError, match="max_iterations"):
        agent.max_iterations = -1
    assert (agent.max_iterations, agent.run("Go").output) == (200, "Hi.")


def test_a_native_run_shows_nothing_of_classic(capsys):
    result = Agent(ScriptedModel(["not a number", "3"]), output_type=int, verbose=True).run("Go")
    assert (result.output, result.steps) == (3, [])
    printed = capsys.readouterr().out
    assert "Unreadable reply" in printed
    assert "chain" not in printed and "_Exception" not in printed


def test_only_a_finished_run_has_an_answer():
    pay = tool("pay", needs_approval=True, description="Pay.")(lambda: "paid")
    agent = Agent(ScriptedModel([call("pay"), "Done."]), [pay])
    with pytest.raises(RunPaused) as paused:
        _ = agent.run("Go").answer
    assert agent.resume(paused.value.run_id, paused.value.pending[0].approve()).answer == "Done."


def test_a_misspelt_limit_is_refused_but_a_programs_own_attribute_is_not():
    agent = Agent(ScriptedModel([]))
    agent.owner = agent.max_width = 3
    for name in "max_costs", "max_iteration", "max_tokens", "hook":
        with pytest.raises(UsageError, match="Did you mean"):
            setattr(agent, name, 1)
