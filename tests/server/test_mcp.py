import asyncio
import re
import sys
from base64 import b64decode

import pytest
from mcp import Client, MCPError, StdioServerParameters
from support.chat_server import call, error
from support.served import SHOP, STUDIO


@pytest.fixture
def talk(command, provider):
    """Runs a coroutine function with the official client, connected to `gofer mcp WORDS`."""

    def talk(conversation, *words):
        server = StdioServerParameters(
            command=sys.executable,
            args=["-m", "gofer", "mcp", *words],
            env={**command.env, **provider.env, "no_proxy": "127.0.0.1"},
            cwd=command.folder,
        )

        async def connected():
            async with Client(server) as client:
                await conversation(client)

        asyncio.run(connected())

    return talk


async def use(client, tool, **args):
    result = await client.call_tool(tool, args)
    return result.is_error, result.content[0].text


def test_an_agent_is_one_tool(talk, script):
    requests = script(
        call("echo", text="a"),
        "你好，Ada。",
        "Ada.",
        call("pay", amount=5),
        error(400, "No credit."),
    )

    async def conversation(client):
        (offered,) = (await client.list_tools()).tools
        assert (offered.name, offered.input_schema["required"]) == ("shop", ["question"])
        progress = []

        async def note(done, total, message):
            progress.append(message)

        args = {"question": "I am Ada.", "conversation": "ada"}
        first = await client.call_tool("shop", args, progress_callback=note)
        assert (first.content[0].text, progress) == ("你好，Ada。", ["Calling echo"])
        assert await use(client, "shop", question="Who?", conversation="ada") == (False, "Ada.")
        assert requests[2]["messages"][1]["content"] == "I am Ada."
        for question, told in [
            ("Pay.", "gofer runs approve"),
            ("Go.", "No credit."),
            (" ", "empty"),
        ]:
            failed, text = await use(client, "shop", question=question)
            assert failed and told in text

    talk(conversation, f"{SHOP}:shop")


def test_an_agents_tools_are_offered_with_their_rules(talk, gate):
    async def conversation(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["echo", "pay", "wait", "send", "clerk"]
        assert tools["pay"].input_schema["properties"] == {"amount": {"type": "integer"}}
        assert await use(client, "echo", text="螺栓") == (False, "螺栓")
        for tool, args, told in [
            ("echo", {}, "text: Field required"),
            ("echo", {"text": "exit"}, "sys.exit(3)"),
            ("pay", {"amount": 5}, "needs a person's approval"),
            ("wait", {"file": gate.file}, "timed out after 2 seconds"),
        ]:
            failed, text = await use(client, tool, **args)
            assert failed and told in text
        with pytest.raises(MCPError, match="There is no tool 'steal'"):
            await use(client, "steal")

    talk(conversation, f"{SHOP}:shop", "--tools-only", "--tool-timeout", "2")


def test_a_client_answers_the_agents_questions_and_hears_of_progress(talk, script, gate):
    requests = script(
        call("ask_user", question="Which colour?"),
        call("choose"),
        call("caption", file=gate.file),
        "A caption.",
        "Done.",
        call("remind", at=4e9),
    )
    gate.open()

    async def conversation(client):
        failed, text = await use(client, "studio", question="Paint.")
        assert not failed and "Which colour?" in text
        [run] = re.findall(r'`answers` set to "(.*?)"', text)
        for given, is_error, told in [
            ("My password", False, "No passwords."),
            ("Blue.", False, '"required"'),
            ("Wide.", True, "as JSON"),
            ("{}", True, "does not fit"),
        ]:
            failed, text = await use(client, "studio", question=given, answers=run)
            assert failed == is_error and told in text
        progress = []

        async def note(done, total, message):
            progress.append(message)

        args = {"question": '{"width": 3}', "answers": run}
        last = await client.call_tool("studio", args, progress_callback=note)
        assert last.content[0].text == "Done."
        assert progress == ["Calling caption", "starting", '{"stage": "waiting"}']
        assert [r["messages"][-1]["content"] for r in requests[1:3]] == ["Blue.", '{"width": 3}']
        failed, text = await use(client, "studio", question="Red.", answers=run)
        assert failed and "waits for no answer" in text
        failed, text = await use(client, "studio", question="Remind me.")
        assert failed and "waits for its time" in text

    talk(conversation, STUDIO)


def test_a_tool_that_waits_cannot_be_used_without_its_agent(talk):
    async def conversation(client):
        failed, text = await use(client, "choose")
        assert failed and "has begun a wait" in text

    talk(conversation, STUDIO, "--tools-only")


def test_neither_transfers_nor_a_workflows_steps_are_offered_alone(talk, command):
    code = """
from gofer import Agent, Workflow, calculator
desk = Agent("openai:m", [calculator], handoffs=[Agent("openai:m", name="billing")])
async def add(run, question): ...
workflow = Workflow(add, [calculator])
"""
    path = command.write("several.py", code)

    async def conversation(client):
        assert [each.name for each in (await client.list_tools()).tools] == ["calculator"]
        assert await use(client, "calculator", expression="17 * 23") == (False, "391")

    talk(conversation, f"{path}:desk", "--tools-only")
    done = command("mcp", f"{path}:workflow", "--tools-only", env={"OPENAI_API_KEY": "unused"})
    assert (done.returncode, "Leave out --tools-only" in done.stderr) == (2, True)


def test_built_in_tools_need_no_model(talk):
    async def conversation(client):
        assert await use(client, "calculator", expression="17 * 23") == (False, "391")

    talk(conversation, "--tools", "calculator", "--tools-only")


CHARTS = '''
from gofer import File, tool

@tool(idempotent=True)
def 画图() -> list:
    """Draw."""
    return [File(b"PNG", "image/png"), File(b"a,b", "text/csv", "销量.csv")]

@tool(idempotent=True, parallel=False)
def switch() -> str:
    """Switch."""

@tool
def erase() -> str:
    """Erase."""
'''


def test_tools_have_legal_names_and_hints_and_give_their_files(talk, command):
    async def conversation(client):
        tools = (await client.list_tools()).tools
        assert [tool.annotations.read_only_hint for tool in tools] == [True, False, False]
        assert re.fullmatch("[a-z0-9_]+", tools[0].name) and tools[0].title == "画图"
        _, picture, table = (await client.call_tool(tools[0].name, {})).content
        assert (picture.mime_type, b64decode(picture.data)) == ("image/png", b"PNG")
        assert b64decode(table.resource.blob) == b"a,b"

    talk(conversation, "--tools", str(command.write("charts.py", CHARTS)), "--tools-only")


def test_a_delivered_file_comes_with_the_agents_answer(talk, script):
    async def conversation(client):
        (agent,) = (await client.list_tools()).tools
        (question,) = agent.input_schema["required"]
        answer, file = (await client.call_tool(agent.name, {question: "Go."})).content
        assert (answer.text, b64decode(file.resource.blob)) == ("Here.", b"mine")

    script(call("write_file", path="a.txt", content="mine"), call("deliver", path="a.txt"), "Here.")
    talk(conversation, "--model", "openai:m", "--tools", "workspace")


def test_no_tools_is_a_clear_error(command):
    done = command("mcp", "--tools-only")
    assert (done.returncode, done.stdout, "needs tools" in done.stderr) == (2, "", True)


def test_tools_that_a_function_gives_are_neither_listed_nor_offered(talk, command):
    code = (
        "from gofer import Agent, calculator\nagent = Agent('openai:m', lambda ctx: [calculator])"
    )
    agent = f"{command.write('chosen.py', code)}:agent"

    async def conversation(client):
        (offered,) = (await client.list_tools()).tools
        assert "Its tools are" not in offered.description

    talk(conversation, agent)
    done = command("mcp", agent, "--tools-only", env={"OPENAI_API_KEY": "unused"})
    assert (done.returncode, "are not functions" in done.stderr) == (2, True)
