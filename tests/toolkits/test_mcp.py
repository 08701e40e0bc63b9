import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gofer
from gofer import GoferError, MCPToolkit, ToolException

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))
ODD = {"command": sys.executable, "args": [SCRIPT]}
TIME = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}  # the reference server
NOON = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Shanghai"}


def by_name(toolkit):
    return {tool.name: tool for tool in toolkit.get_tools()}


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture(scope="module")
def clock():
    with MCPToolkit({"time": TIME}) as toolkit:
        yield toolkit


@pytest.fixture(scope="module")
def odd():
    with MCPToolkit({"odd": ODD}, needs_approval=True) as toolkit:
        yield by_name(toolkit)


@pytest.fixture
def serve():
    """Start the server on HTTP. Returns its process and its port."""
    processes = []

    def serve(transport, port=0):
        command = [sys.executable, SCRIPT, transport, str(port)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        return processes[-1], int(processes[-1].stdout.readline())

    yield serve
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("face", ["sync", "async"])
def test_an_agent_uses_the_reference_server(clock, face):
    call = gofer.ScriptedModel.call
    calls = [call("convert_time", **NOON), call("get_current_time", timezone="Mars/Olympus")]
    agent = gofer.Agent(gofer.ScriptedModel([calls, "20:00"]), [clock])

    result = agent.run("When?") if face == "sync" else asyncio.run(agent.arun("When?"))

    seen = {action.tool: observation for action, observation in result.steps}
    assert "T20:00:00+08:00" in seen["convert_time"]
    assert "Invalid timezone" in seen["get_current_time"]
    assert result.status == "finished"


def test_a_react_agent_gives_a_string_or_json(clock):
    replies = [
        "Action: get_current_time\nAction Input: Asia/Shanghai",
        f"Action: convert_time\nAction Input: {json.dumps(NOON)}",
        "Final Answer: 20:00",
    ]
    tools = clock.get_tools()
    prompt = gofer.PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = gofer.create_react_agent(gofer.ScriptedModel(replies), tools, prompt)
    executor = gofer.AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True)

    steps = executor.invoke({"input": "When?"})["intermediate_steps"]

    assert "+08:00" in steps[0][1]
    assert "T20:00:00" in steps[1][1]


def test_one_process_serves_many_threads_and_event_loops(odd):
    with ThreadPoolExecutor(4) as threads:
        pids = set(threads.map(lambda _: odd["pid"].invoke({}), range(8)))
    pids |= {asyncio.run(odd["pid"].ainvoke({})) for _ in range(2)}
    assert len(pids) == 1


def test_only_a_tool_marked_read_only_is_trusted(odd):
    def flags(tool):
        return tool.idempotent, tool.parallel, tool.needs_approval

    assert flags(odd["pid"]) == (True, True, False)
    assert flags(odd["repeat"]) == (False, False, True)


def test_results_are_bounded_text(odd):
    assert odd["repeat"].invoke({"text": "你好", "times": 2}) == "你好你好"
    assert "[Cut: 100,000 more" in odd["repeat"].invoke({"text": "a", "times": 300_000})
    assert odd["picture"].invoke({}) == "[Left out: image/png content, which is not text.]"


def test_a_server_that_dies_is_started_again(odd):
    before = odd["pid"].invoke({})
    with pytest.raises(ToolException, match="may have taken effect"):
        odd["crash"].invoke({})
    assert odd["pid"].invoke({}) != before


def test_a_call_that_is_given_up_leaves_the_connection_usable(odd):
    before = odd["pid"].invoke({})
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(odd["hang"].ainvoke({}), 0.2))
    assert odd["pid"].invoke({}) == before


def test_a_server_gets_only_the_keys_that_its_config_names(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-it")
    monkeypatch.setenv("SHOP_KEY", "for-it")
    env = {"KEY": "${SHOP_KEY}", "PORT": 80, "MODE": "${UNSET_MODE:-fast}"}
    servers = {"odd": ODD | {"env": env}, "off": {"command": "nothing", "disabled": True}}
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}), "utf-8-sig")

    async def use():
        async with MCPToolkit.from_config(path) as toolkit:
            tools = by_name(toolkit)
            return await tools["environment"].ainvoke({}), await tools["pid"].ainvoke({})

    seen, pid = asyncio.run(use())

    assert "not-for-it" not in seen
    assert "'KEY': 'for-it', 'PORT': '80', 'MODE': 'fast'" in seen
    assert not is_running(pid)


def test_even_a_stubborn_server_ends_with_the_program():
    servers = {"odd": ODD | {"args": [SCRIPT, "stubborn"]}}
    program = f"import gofer; print(gofer.MCPToolkit({servers}).get_tools()[0].invoke({{}}))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    assert not is_running(done.stdout)


def test_http_servers_get_their_headers_and_share_names(serve):
    servers = {
        name: {"type": name, "url": f"http://127.0.0.1:{serve(name)[1]}/{path}"}
        | {"headers": {"X-Key": f"for {name}"}}
        for name, path in [("http", "mcp"), ("sse", "sse")]
    }
    with MCPToolkit(servers) as toolkit:
        for name in servers:
            assert by_name(toolkit)[f"{name}_header"].invoke("x-key") == f"for {name}"


def test_an_http_server_that_comes_back_is_used_again(serve):
    process, port = serve("http")
    with MCPToolkit({"odd": {"url": f"http://127.0.0.1:{port}/mcp"}}) as toolkit:
        process.kill()
        process.wait()
        with pytest.raises(ToolException, match="gave no result"):
            by_name(toolkit)["pid"].invoke({})
        process, _ = serve("http", port)
        assert by_name(toolkit)["pid"].invoke({}) == str(process.pid)


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ({"command": "no-such-program"}, "no-such-program"),
        ({"command": sys.executable, "args": ["-c", "pass"]}, "Connection closed"),
        ({"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}, "no answer"),
    ],
)
def test_a_server_that_does_not_start_is_named(server, expected):
    timeout = 0.5 if expected == "no answer" else 60
    with pytest.raises(GoferError, match=f"'broken' cannot be used .*{expected}"):
        MCPToolkit({"broken": server}, timeout=timeout).get_tools()


def test_waiting_for_a_server_inside_an_async_tool_is_refused_and_does_not_hang():
    @gofer.tool
    async def delegate():
        """Start a server."""
        MCPToolkit({"odd": ODD}).get_tools()

    with pytest.raises(GoferError, match="async with"):
        delegate.invoke({})


def test_a_failure_does_not_show_a_key_in_the_url(website):
    url = f"{website({}).url}/sse?key=secret-key"
    with pytest.raises(GoferError, match="404") as raised:
        MCPToolkit({"gone": {"type": "sse", "url": url}}).get_tools()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"mcpServers": {},}', "line 1 column"),
        ("[]", 'no "mcpServers"'),
        ('{"mcpServers": []}', "given by name"),
        ('{"mcpServers": {"a": {}}}', 'either a "command" or a "url"'),
        ('{"servers": {"a": {"url": "secret"}}}', "must start with http"),
        ('{"mcpServers": {"a": {"command": "c", "args": "secret"}}}', "'a', args: .* list"),
        ('{"mcpServers": {"a": {"command": "${env:UNSET_NAME}"}}}', "UNSET_NAME is not set"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_bad_config_names_its_fault_and_no_value(tmp_path, text, expected, encoding):
    (path := tmp_path / "mcp.json").write_text(text, encoding)
    with pytest.raises(GoferError, match=expected) as raised:
        MCPToolkit.from_config(path)
    assert "secret" not in str(raised.value)
