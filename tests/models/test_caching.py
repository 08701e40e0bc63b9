"""What Claude can read back from its cache, which holds a request's start only up to a mark."""

import json

import pytest
from support.chat_server import call
from support.strict_servers import MessagesServer, unmarked

from gofer import Agent, AgentExecutor, HumanMessage, PromptTemplate, Tool, create_react_agent

page = Tool("page", lambda number: "word " * (5000 if number == "long" else 50), "Read a page.")


def cached(server):
    """For each request, how many of its blocks are read from the cache, and how many it has."""
    entries, counts = set(), []
    for request in server.requests:
        blocks = [*request.get("tools", ()), *request.get("system", ())]
        blocks += [block for turn in request["messages"] for block in turn["content"]]
        marks = [n for n, block in enumerate(blocks, 1) if "cache_control" in block]
        marks += [len(blocks)] * bool(request["cache_control"])
        assert len(marks) <= 4
        starts = [json.dumps(unmarked(blocks[:n])) for n in range(len(blocks) + 1)]
        looked_at = (n for mark in marks for n in range(max(mark - 20, 0), mark + 1))
        counts.append((max((n for n in looked_at if starts[n] in entries), default=0), len(blocks)))
        entries.update(starts[mark] for mark in marks)
    return counts


def test_questions_share_the_tools_and_any_instructions_that_are_the_same(chat_server):
    server = chat_server("Hello.", repeat=True, kind=MessagesServer)
    agent = Agent(server.model(), [page], instructions=lambda ctx: f"Help {ctx.user}.")
    for question, user in ("One?", "ann"), ("Two?", "ann"), ("Three?", "bo"):
        agent.run(question, user=user)
    assert cached(server) == [(0, 4), (3, 4), (2, 4)]


def test_each_request_reads_all_of_the_one_before(chat_server):
    many = [call("page", number=str(n)) for n in range(30)]
    script = [call("page", number="a"), call("page", number="long"), many, "Done."]
    server = chat_server(*script, kind=MessagesServer)
    Agent(server.model(), [page], instructions="Be brief.").run("Read.")
    read, sent = zip(*cached(server), strict=True)
    assert read[1:] == sent[:-1]


def test_the_marks_follow_those_that_a_program_gives(chat_server):
    server, hour = chat_server("Hi.", repeat=True, kind=MessagesServer), {"ttl": "1h"}
    model = server.model(cache_control={"type": "ephemeral", **hour})
    model.invoke([("system", "Be brief."), "Hi"])
    assert server.requests[0]["system"][0]["cache_control"]["ttl"] == "1h"
    part = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    server.model().invoke([("system", "Be brief."), HumanMessage([part] * 3)])
    assert server.bodies[1].count(b"cache_control") == 4


@pytest.mark.parametrize(("name", "marks"), [("anthropic/claude-sonnet-4.6", 2), ("z-ai/glm", 0)])
def test_openrouter_is_asked_to_cache_for_claude(chat_server, name, marks):
    server = chat_server("Hello.")
    Agent(server.model(f"openrouter:{name}"), instructions="Be brief.").run("Hi")
    assert server.bodies[0].count(b"cache_control") == marks and b"Be brief." in server.bodies[0]


def test_a_prompt_that_could_never_be_read_back_is_not_written(chat_server):
    server = chat_server("Final Answer: Hello.", kind=MessagesServer)
    prompt = PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = create_react_agent(server.model(), [page], prompt)
    AgentExecutor(agent=agent, tools=[page]).invoke({"input": "Hi"})
    assert b"cache_control" not in server.bodies[0]
