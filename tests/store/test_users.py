"""A run's user, context and files are in its log, and so hold wherever it goes on."""

import sqlite3
from dataclasses import dataclass
from datetime import date

import pytest
from pydantic import SecretStr

from gofer import (
    Agent,
    Blocked,
    Context,
    File,
    ScriptedModel,
    UsageError,
    WrongUser,
    tool,
)
from gofer.drivers.blocking import run_sync
from gofer.runtime.client import Runs
from gofer.runtime.inputs import new_run

call = ScriptedModel.call
PHOTO = File(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40, "image/png", "broken.png")


@dataclass
class Shop:
    region: str
    since: date = date(2026, 1, 2)


def test_a_tool_in_a_sub_agent_serves_the_customer_after_another_agent_resumes(anywhere):
    seen = []

    @tool(needs_approval=True)
    def refund(ctx: Context[Shop], order: int) -> None:
        """Refund."""
        seen.append((ctx.user, ctx.data, ctx.conversation, ctx.call_id, order))

    def agent(own, clerks, instructions):
        clerk = Agent(ScriptedModel(clerks), [refund], name="clerk")
        return Agent(ScriptedModel(own), [clerk], instructions=instructions, store=anywhere)

    forged, honest = call("refund", order=7, ctx={"user": "other"}), call("refund", order=7)
    first = agent(
        [call("clerk", task="Refund.")], [forged, honest], lambda ctx: f"In {ctx.data.region}."
    )
    paused = first.run("Broken.", user="u1", context=Shop("eu"), conversation="c", run_id="r")
    second = agent(["Done."], ["Done."], lambda ctx: "Changed since.")
    second.resume("r", paused.pending[0].approve())
    assert seen == [("u1", Shop("eu"), "c", "r:0.1", 7)]
    assert second.model.requests[0].messages[0].content == "In eu."
    assert list(refund.spec.parameters["properties"]) == ["order"]


@pytest.mark.parametrize(
    ("context_type", "context", "why"),
    [
        (dict, {"db": sqlite3.Row}, "closures"),
        (None, object(), "closures"),
        (dict[str, SecretStr], {"key": "secret"}, "closures"),
        (None, Shop("eu"), "context_type=Shop"),
        (Shop, {"place": "eu"}, "region: Field required"),
        (Shop, None, "Pass context="),
    ],
)
def test_a_context_that_cannot_come_back_is_refused(context_type, context, why):
    agent = Agent(ScriptedModel(["Hi."]), context_type=context_type)
    with pytest.raises(UsageError, match=why):
        agent.run("Hi", context=context)
    assert agent.store.runs() == []


def test_a_conversation_and_a_run_belong_to_their_user(anywhere):
    agent = Agent(ScriptedModel(lambda request: "Noted."), store=anywhere)
    agent.run("Secret.", user="u1", conversation="c1", run_id="r1")
    agent.run("Alone.", user="u1")
    agent.run("Other.", user="u2", conversation="c2", run_id="r2")
    for user in "u2", None:
        with pytest.raises(WrongUser):
            agent.run("Tell me.", user=user, conversation="c1")
        with pytest.raises(UsageError, match="user"):
            agent.run("Secret.", user=user, conversation="c1", run_id="r1")
    with pytest.raises(WrongUser):
        anywhere.messages("c1", user="u2")
    assert [run.question for run in anywhere.runs(user="u1")] == ["Alone.", "Secret."]
    assert [(c.id, c.user) for c in anywhere.conversations(user="u1")] == [("c1", "u1")]
    anywhere.delete_user("u1")
    assert ([r.id for r in anywhere.runs()], anywhere.messages("c1")) == (["r2"], [])


def test_a_file_is_stored_once_and_deleted_with_its_last_run_or_conversation(store, tmp_path):
    def camera() -> list:
        """Take a photo."""
        return ["Here.", PHOTO]

    def stored():
        return store.database.read("SELECT count(*) FROM gofer_files")[0][0]

    (path := tmp_path / "broken.png").write_bytes(PHOTO.data)
    model = ScriptedModel(["Oh.", call("camera"), "The same.", "Still.", "Seen."])
    agent = Agent(model, [camera], store=store)
    agent.run("Look.", files=[path], conversation="c", run_id="first")
    agent.run("Compare.", conversation="c", run_id="second")
    question, *_, result = model.requests[-1].messages
    assert (question.files, result.files, stored()) == ((PHOTO,), (PHOTO,), 1)
    assert store.database.read("SELECT max(length(event)) FROM gofer_events")[0][0] < 2000
    store.delete("first")
    agent.export("second", tmp_path / "run.json")
    store.delete("second")
    agent.run("And now?", conversation="c")
    assert model.requests[-1].messages[0].files == (PHOTO,)
    agent.run("Alone.", files=[PHOTO], run_id="alone")
    store.delete_conversation("c")
    assert stored() == 1
    store.delete("alone")
    assert stored() == 0
    assert agent.replay(tmp_path / "run.json").output == "The same."


def test_a_file_that_cannot_be_attached_is_named(tmp_path):
    agent = Agent(ScriptedModel([]), store=tmp_path / "runs.db")
    with (tmp_path / "film.mp4").open("wb") as file:
        file.truncate(60_000_000)
    for name, why in {"no.png": "no.png", "film.mp4": "50 MB", "runs.db": "store"}.items():
        with pytest.raises(UsageError, match=why):
            agent.run("Look.", files=[tmp_path / name])


def test_a_queued_question_that_a_hook_blocks_loses_its_files(store):
    class Refuse:
        def on_question(self, ctx, question):
            raise Blocked("No.")

    run_sync(Runs(store).enqueue(new_run("Look. " * 500, run_id="r", files=[PHOTO])))
    assert Agent(ScriptedModel([]), hooks=[Refuse()], store=store).resume("r").reason == "blocked"
    assert store.database.read("SELECT count(*) FROM gofer_files") == [(0,)]


def test_a_run_id_does_not_give_the_answer_of_another_context():
    agent = Agent(ScriptedModel(["In euros."]))
    asked = {"question": "Prices?", "run_id": "r"}
    for context in {"regions": ["eu"]}, {"regions": ["eu"]}, None:
        assert agent.run(**asked, context=context).output == "In euros."
    with pytest.raises(UsageError, match="or context"):
        agent.run(**asked, context={"regions": ["us"]})
