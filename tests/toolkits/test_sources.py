"""Holding an answer's links and quotations against what was read."""

import os
import subprocess
import sys
from pathlib import Path
from threading import Barrier

import pytest
from pydantic import BaseModel, HttpUrl
from support.chat_server import call as wire_call
from support.website import Page

from gofer import (
    Agent,
    CheckSources,
    File,
    MemoryToolkit,
    ModelError,
    ScriptedModel,
    ToolException,
    tool,
)
from gofer.core.messages import AIMessage

call = ScriptedModel.call
A, B, WIKI = "https://docs.test/guide", "https://b.test/", "https://zh.test/wiki/Docker_(软件)"
SAID = "Docker is ready for production, if you pin your images"
PAGES = {
    A: f"Source: {A}\n**Docker** is ready for\n[production](https://docs.test/prod),[1] if you pin "
    "your images. It's used by 1.5 million teams around the world.",
    B: {"text": 'Containers share\none kernel with "their" host.'},
    WIKI: "容器可以用于生产环境，但是需要做好监控和日志。详见https://zh.test/ops了解更多。",
    "https://zh.test/wiki/镜像": "镜像是只读的。",
    "short.test/x": "Source: https://long.test/landed",
}
READ = [call("read_url", url=url) for url in (*PAGES, "https://gone.test/")]
HOOK = CheckSources()  # one serves every run


@tool(idempotent=True)
def read_url(url: str) -> object:
    """Read a page."""
    if url not in PAGES:
        raise ToolException(f"{url} answered with HTTP 404.")
    return PAGES[url]


@tool(idempotent=True)
def search(query: str) -> str:
    """Search."""
    return "Nothing was found."


def agent_of(*replies, tools=(), **options):
    return Agent(ScriptedModel(replies), [read_url, search, *tools], hooks=[HOOK], **options)


@pytest.mark.parametrize(
    "answer",
    [
        f"See [the guide]({A}), [this]({B}),[that]({A} 'A title of five whole words').",
        f"See {A}. Or <{B}>, (or {A}/#images), **{A}**, or [1].\n\n[1]: {A}?utm_source=x",
        f"见{A}。另见（{B}）、{A}，以及{A}中的说明和https://zh.test/ops。",
        f"{B}中提到了https://zh.test/wiki/镜像。",
        f"[维基]({WIKI}) 或 https://zh.test/wiki/Docker_%28%E8%BD%AF%E4%BB%B6%29",
        "http://www.DOCS.test/prod, https://short.test/x and https://long.test/landed",
        f'It says "{SAID}." ({A})',
        "It says “docker is   ready … if you pin [all] your images...”",
        "It says ‘It’s used by 1.5 million teams’.",
        f"“Containers share one kernel with ‘their’ host” ({B})",
        f"文中说：“容器可以用于生产环境……做好监控和日志。”又说「容器可以用于生产环境, 但是」{WIKI}",
        f"> {SAID}.\n> — [The guide]({A})",
        '"Serverless" is a so-called "silver bullet", as is “云原生”.',
        'A 5" disk is not as big as a 7" one.',
        'Run `curl https://x.test "one two three four five"`.',
        'Run:\n```\nprint("a b c d e f") # http://y.test\n```',
        'You asked "is it safe to use at work", about https://mine.test/a.',
        'Your file says "the lease ends in May this year".',
        "Our page is https://shop.test/help.",
        "> A note of more than five words, which cites nothing.",
        '{"verdict": "This is my own long sentence, in JSON."}',
    ],
)
def test_what_was_read_passes(answer):
    agent = agent_of(READ, answer, instructions="Help is at https://shop.test/help.")
    files = [File(b"The lease ends in May this year.", "text/plain", "a.txt")]
    result = agent.run("Is it safe to use at work? See https://mine.test/a", files=files)
    assert result.output == answer


@pytest.mark.parametrize(
    ("answer", "named"),
    [
        (f"See [this]({A}/security).", f"{A}/security"),
        ("见https://docs.test/gui。", "https://docs.test/gui"),
        ("See www.new.test, now.", "www.new.test"),
        (f"See {A}?page=2.", f"{A}?page=2"),
        ("见 https://zh.test/wiki/容器", "https://zh.test/wiki/容器"),
        ("See https://gone.test/!", "https://gone.test/"),
        ("See https://sought.test/.", "https://sought.test/"),
        ('It says "Docker is not ready for production".', "“Docker is not ready for production”"),
        ("“It's used by 15 million teams”", "“It's used by 15 million teams”"),
        ("“pin your images … Docker is ready”", "“pin your images … Docker is ready”"),
        ("文中说「容器不可以用于生产环境」。", "“容器不可以用于生产环境”"),
        (f'"{SAID}" ({B})', f"“{SAID}”"),
        (f"> Docker never fails in any way.\n> — {A}", "“Docker never fails in any way.”"),
    ],
)
def test_what_was_not_read_is_sent_back(answer, named):
    agent = agent_of([*READ, call("search", query="https://sought.test/")], answer, "Mended.")
    assert agent.run("Go.").output == "Mended."
    assert agent.model.requests[-1].messages[-1].content.splitlines()[1:-1] == [f"- {named}"]


def test_after_two_tries_the_answer_is_marked_though_a_process_failed_between(tmp_path):
    store, answer = tmp_path / "runs.db", f"See {A} and https://new.test."
    with pytest.raises(ModelError):
        agent_of(READ, answer, store=store).run("Go.", run_id="r")
    agent = Agent(
        ScriptedModel([answer] * 2), [read_url, search], hooks=[CheckSources()], store=store
    )
    note = "Unverified, as no source that was read has them:\n- https://new.test"
    assert agent.resume("r").output == f"{answer}\n\n{note}"
    assert len(agent.model.requests) == 2
    assert agent.replay("r").output.endswith(note)


def test_at_a_limit_the_answer_is_marked_and_not_lost():
    result = agent_of(READ, "见 https://new.test", max_iterations=2).run("Go.")
    assert "未经核实" in result.answer


def test_a_typed_answer_is_checked_and_marked():
    class Report(BaseModel):
        summary: str
        links: list[HttpUrl]

    answer = f'{{"summary": "It works.", "links": ["{A}", "https://new.test/a"]}}'
    report = agent_of(READ, *[answer] * 3, output_type=Report).run("Go.").answer
    assert report.summary.endswith("them:\n- https://new.test/a")
    links = agent_of(*['["https://new.test/a"]'] * 3, output_type=list[HttpUrl]).run("Go.")
    assert links.reason == "blocked" and "https://new.test/a" in links.text


def test_a_sub_agents_calls_count_and_its_words_do_not():
    found = f'"{SAID}" {A} https://new.test https://task.test'
    helper = Agent(ScriptedModel([READ, found]), [read_url], name="helper")
    agent = agent_of(call("helper", task="Try https://task.test"), found, "Mended.", tools=[helper])
    agent.run("Go.")
    listed = agent.model.requests[-1].messages[-1].content.splitlines()[1:-1]
    assert listed == ["- https://new.test", "- https://task.test"]


@pytest.mark.parametrize("pruned", [False, True])
def test_earlier_turns_count_but_not_what_they_marked(pruned, tmp_path):
    bad, good = "See https://new.test", f'"{SAID}" {A}'
    agent = agent_of(READ, bad, bad, bad, bad, good, good, "Mended.", store=tmp_path / "runs.db")
    agent.run("Go.", conversation="c")
    if pruned:
        agent.store.prune(0)
    assert agent.run("Quote it.", conversation="c").output == good
    assert agent.run("Quote it.", conversation="d").output == "Mended."


def test_the_command_checks_what_is_quoted_from_documents(command, chat_server):
    command.write("docs/a.md", f"{SAID}.")
    bad, good = '"Docker never fails in any way"', f'"{SAID}"'
    server = chat_server(wire_call("search_documents", query="Docker"), bad, good, bad)
    words = "run", "Go.", "--model", "openai:m", "--tools"
    assert command(*words, "docs:docs", env=server.env).stdout == f"{good}\n"
    assert command(*words, "calculator", env=server.env).stdout == f"{bad}\n"


def test_the_research_example(website):
    together, facts = (
        Barrier(2, timeout=30),
        {"uptime": SAID, "security": "Never run it as the root user"},
    )

    def article(visit):
        together.wait()  # so the researchers must work side by side
        return Page(f"<html><body><main><p>{facts[visit.path[1:]]}.</p></main></body></html>")

    def results(visit):
        hit = {"title": "Docker", "url": f"{site.url}/{visit.query['q']}", "content": "Read on."}
        return Page({"results": [hit]})

    def reply(visit):
        _, question, *rest = visit.json["messages"]
        topic, step = question["content"], sum(m["role"] == "assistant" for m in rest)
        cited = {name: f'"{fact}" ({site.url}/{name})' for name, fact in facts.items()}
        report = "\n\n".join(["Yes.", *cited.values()])
        plan = [[wire_call("researcher", task=name) for name in facts], f"{report} {A}", report]
        if topic in facts:
            read = wire_call("read_url", url=f"{site.url}/{topic}")
            plan = [[wire_call("search", query=topic)], [read], cited[topic]]
        key = "content" if isinstance(plan[step], str) else "tool_calls"
        return Page({"choices": [{"message": {key: plan[step]}, "finish_reason": "stop"}]})

    site = website({"*": article})
    services = website({"/search": results, "/v1/chat/completions": reply})
    env = {"OPENAI_BASE_URL": f"{services.url}/v1", "OPENAI_API_KEY": "k", "no_proxy": "127.0.0.1"}
    env |= {"SEARXNG_URL": services.url, "GOFER_WEB_ALLOW": "127.0.0.1"}
    example = Path(__file__).parents[2] / "examples/research.py"
    done = subprocess.run(
        [sys.executable, example, "openai:m"], env=os.environ | env, capture_output=True, text=True
    )
    assert done.stdout.startswith(f'Yes.\n\n"{SAID}" ({site.url}/uptime)'), done.stderr
    assert A not in done.stdout and "Unverified" not in done.stdout
    assert {visit.path for visit in site.visits} == {"/uptime", "/security"}


def test_a_link_from_the_providers_own_search_passes_at_once():
    reply = AIMessage(f"See {B}.", citations=[{"url": B, "title": "B"}])
    assert agent_of(reply).run("?").answer == f"See {B}."


@pytest.mark.parametrize(
    "form",
    ["It says '{}'.", "„{}“", f"[It]({A}) says:\n\n> {{}}", f"> {{}}\n\nSource: {A}"],
)
def test_each_way_of_quoting_is_checked(form):
    for words, is_made_up in (SAID, False), ("Docker is never fit for any use", True):
        answer = agent_of(READ, *[form.format(words)] * 3).run("?").answer
        assert ("Unverified" in answer) == is_made_up


def test_a_quotation_may_not_drop_a_minus_sign():
    for figure, is_wrong in ("-5", False), ("5", True):
        agent = agent_of(*[f'"Profit was {figure} million in 2020-21"'] * 3)
        answer = agent.run("Profit was −5 million in 2020–21. Quote that.").answer
        assert ("Unverified" in answer) == is_wrong


def test_memory_is_a_source_for_what_the_user_said_and_not_for_what_the_model_did():
    looks = call("search_conversations", query="site"), call("remember", fact=f"It is {B}")
    replies = [*[f"The site is {B}"] * 3, *looks, *[f"Yours is {A} and mine {B}"] * 3]
    agent = agent_of(*replies, tools=[MemoryToolkit()])
    agent.run(f"My site is {A}", user="ada", conversation="monday")
    unverified = agent.run("Which?", user="ada", conversation="friday").output.split("Unverified")[
        1
    ]
    assert (A in unverified, B in unverified) == (False, True)


def test_a_page_that_a_deleted_run_read_is_known_beside_runs_that_are_kept():
    agent = agent_of(READ[0], "Read.", "Hello.", "Hello.", *[f"See {A}"] * 3)
    first, second, _ = (agent.run(each, conversation="c") for each in ("Read.", "Hi.", "Hello."))
    agent.store.delete(first.run_id)
    assert agent.run("Where?", conversation="c", replaces=second.run_id).output == f"See {A}"
