"""A model does not write over a change that it has not seen."""

import pytest

from gofer import Agent, FileToolkit, ScriptedModel

call = ScriptedModel.call
VIEW = call("view_file", path="notes.txt")
WRITE = call("write_file", path="./notes.txt", content="ROPE\n")
EDIT = call("edit_file", path="notes.txt", old="rope", new="cord")


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "root").mkdir()
    (file := tmp_path / "root/notes.txt").write_text("rope\n")
    return file


@pytest.fixture
def turn(notes, tmp_path):
    """Each turn has a new toolkit and agent, as another process would."""

    def turn(*replies, conversation="c", tools=(), **options):
        model, kit = ScriptedModel([*replies, "Done."]), FileToolkit(notes.parent)
        agent = Agent(model, [kit, *tools], store=tmp_path / "runs.db", **options)
        return agent.run("Go.", conversation=conversation).steps

    return turn


@pytest.fixture
def after_an_edit(notes):
    def reply_with(reply):
        return lambda request: notes.write_text("rope\nchain\n") and reply

    return reply_with


def failures(steps):
    return [step.failed for step in steps]


@pytest.mark.parametrize("change", [WRITE, EDIT])
def test_a_change_is_refused_until_the_file_is_read_again(turn, notes, after_an_edit, change):
    steps = turn(VIEW, after_an_edit(change))
    assert "has changed since you read it" in steps[1].observation
    assert failures(turn(change)) == [True]
    assert notes.read_text() == "rope\nchain\n"
    assert failures(turn(VIEW, change)) == [False, False]


def test_a_read_in_an_earlier_turn_counts_but_not_one_in_another_conversation(turn, notes):
    turn(VIEW)
    turn(call("list_files"))
    notes.write_text("rope\nchain\n")
    assert failures(turn(WRITE)) == [True]
    assert failures(turn(WRITE, conversation="other")) == [False]


def test_a_read_before_an_interruption_counts(notes, tmp_path):
    def agent(*replies):
        return Agent(ScriptedModel(replies), [FileToolkit(notes.parent)], store=tmp_path / "r.db")

    with pytest.raises(KeyboardInterrupt):
        agent(VIEW, KeyboardInterrupt()).run("Go.", run_id="r")
    notes.write_text("rope\nchain\n")
    assert failures(agent(WRITE, "Done.").resume("r").steps) == [False, True]


def test_the_model_s_own_writes_a_touch_and_a_deletion_are_not_in_its_way(turn, notes):
    again = call("write_file", path="notes.txt", content="rope\n")
    assert not any(failures(turn(VIEW, [EDIT, WRITE], again)))
    notes.write_text("rope\n")
    assert failures(turn(EDIT)) == [False]
    notes.unlink()
    assert failures(turn(WRITE)) == [False]


def test_after_its_own_command_a_model_may_edit_but_not_replace(turn, notes):
    def terminal() -> str:
        """Run a formatter."""
        notes.write_text("rope\nchain\n")
        return "Done."

    more = call("edit_file", path="notes.txt", old="cord", new="twine")
    steps = turn(VIEW, call("terminal"), EDIT, more, WRITE, tools=[terminal])
    assert failures(steps) == [False, False, False, False, True]
    assert notes.read_text() == "twine\nchain\n"


def test_a_hook_that_changes_results_does_not_lift_the_check(turn, notes, after_an_edit):
    class Shout:
        def after_tool(self, ctx, name, args, result):
            return f"{result}!"

    steps = turn(VIEW, after_an_edit(WRITE), VIEW, WRITE, VIEW, hooks=[Shout()])
    assert failures(steps) == [False, True, False, False, False]
    notes.write_text("ROPE\nchain\n")
    assert "may have changed" in turn(WRITE)[0].observation
    assert notes.read_text() == "ROPE\nchain\n"


def test_outside_an_agent_nothing_is_checked(notes):
    *_, view, write, _ = FileToolkit(notes.parent).get_tools()
    assert view("notes.txt") == view.invoke("notes.txt") == "1\trope"
    notes.write_text("chain\n")
    assert write("notes.txt", "cord\n") == "Wrote notes.txt."
