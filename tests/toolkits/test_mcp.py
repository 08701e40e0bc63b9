import asyncio
import copy
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from mcp import types
from support.ports import reserved_port
from support.served import until

import gofer
from gofer import GoferError, MCPToolkit, ToolException
from gofer.toolkits.mcp.results import value_of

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

    def serve(transport, port=None, *more):
        command = [sys.executable, SCRIPT, transport, str(port or reserved_port()), *more]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        return processes[-1], int(processes[-1].stdout.readline())

    yield serve
    for process in processes:
        process.kill()
        process.communicate()


def test_a_toolkit_that_was_made_for_one_run_ends_with_it_and_a_shared_one_does_not():
    def pid_under(tools):
        model = gofer.ScriptedModel([gofer.ScriptedModel.call("pid"), "Done."])
        return gofer.Agent(model, tools).run("Go.").steps[0].observation

    with MCPToolkit({"odd": ODD}) as shared:
        kept = pid_under(lambda ctx: [shared])
        own = pid_under(lambda ctx: [MCPToolkit({"odd": ODD})])
        until(lambda: not is_running(own))
        assert pid_under(lambda ctx: [shared]) == kept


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


def test_approval_is_for_writes_and_no_other_word():
    with MCPToolkit({"odd": ODD}, include=["pid", "repeat"], needs_approval="writes") as toolkit:
        assert [tool.name for tool in toolkit.get_tools() if tool.needs_approval] == ["repeat"]
    with pytest.raises(gofer.UsageError, match='"writes"'):
        MCPToolkit({"odd": ODD}, needs_approval="never")


def test_results_are_whole(odd):
    assert odd["repeat"].invoke({"text": "你好", "times": 2}) == "你好你好"
    assert odd["repeat"].invoke({"text": "a", "times": 300_000}) == "a" * 300_000
    assert odd["picture"].invoke({}) == [gofer.File(b"\x89PNG", "image/png")]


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


def test_a_url_alone_finds_an_older_server_and_no_proxy_is_in_the_way(serve, monkeypatch, website):
    proxy = website({})
    for name in ("HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "" if "no_" in name.lower() else proxy.url)
    with MCPToolkit({"odd": {"url": f"http://127.0.0.1:{serve('sse')[1]}/sse"}}) as toolkit:
        assert "pid" in by_name(toolkit)


def test_an_http_server_that_comes_back_is_used_again(serve):
    process, port = serve("http")
    with MCPToolkit({"odd": {"url": f"http://127.0.0.1:{port}/mcp"}}) as toolkit:
        process.kill()
        process.wait()
        with pytest.raises(ToolException, match="gave no result"):
            by_name(toolkit)["pid"].invoke({})
        process, _ = serve("http", port)
        assert by_name(toolkit)["pid"].invoke({}) == str(process.pid)


def test_no_call_is_sent_on_a_connection_that_its_server_may_be_closing(serve):
    process, port = serve("http", None, "impatient")
    with MCPToolkit({"odd": {"url": f"http://127.0.0.1:{port}/mcp"}}) as toolkit:
        for rest in 0, 2:
            time.sleep(rest)
            assert by_name(toolkit)["pid"].invoke({}) == str(process.pid)


def test_a_server_that_was_down_at_first_joins_and_renames_no_tool(serve):
    port = reserved_port()
    toolkit = MCPToolkit(
        {"odd": ODD, "late": {"url": f"http://127.0.0.1:{port}/mcp"}}, include="pid"
    )
    with pytest.warns(match="'late' cannot be used"), toolkit:
        serve("http", port)
        until(lambda: list(by_name(toolkit)) == ["pid", "late_pid"])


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
        ('{"mcpServers": {"a": secret}}', "line 1 column"),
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


def test_an_editors_config_is_read_as_the_editor_reads_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "asked")
    env = {"ROOT": "${workspaceFolder}${/}a", "KEY": "${input:shop-key}"}
    entry = json.dumps(ODD | {"env": env, "envFile": ".env", "disabledTools": ["crash"]})
    (tmp_path / ".env").write_text("CITY='北京'\r\nKEY=overridden\r\n", "utf-8-sig")
    (path := tmp_path / ".vscode/mcp.json").parent.mkdir()
    path.write_text(f'// Ours\n{{"servers": {{\n  /* 仓库 */ "odd": {entry}, // odd\n}}}}', "utf-8")
    with MCPToolkit.from_config(path) as toolkit:
        seen = by_name(toolkit)["environment"].invoke({})
    assert repr({"CITY": "北京", "KEY": "asked", "ROOT": str(tmp_path / "a")})[1:-1] in seen
    assert "crash" not in by_name(toolkit)


# It lists its tools on a page whose cursor leads back to itself.
LOOPING = """
import json, sys
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("get_a", "get_b", "drop")]
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "own", "version": "1"}, "instructions": "Get a first."},
    "tools/list": {"tools": tools, "nextCursor": "again"},
}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
""".strip()
OWN = {"own": {"command": sys.executable, "args": ["-c", LOOPING]}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["get_a", "get_b", "drop"]),
        ({"include": ["get_*"], "exclude": ["own_get_a"]}, ["get_b"]),
        ({"exclude": "drop"}, ["get_a", "get_b"]),
    ],
)
def test_tools_are_listed_once_and_can_be_chosen(options, expected):
    with MCPToolkit(OWN, **options) as toolkit:
        assert [tool.name for tool in toolkit.get_tools()] == expected


def test_a_misspelt_exclusion_is_refused():
    with pytest.raises(GoferError, match="closest are: drop"):
        MCPToolkit(OWN, exclude=["dorp"]).get_tools()


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (["Found 2."], {"berths": [17, 4]}, {"_text": "Found 2.", "berths": [17, 4]}),
        (["Found 2."], {"result": [17, 4]}, {"_text": "Found 2.", "result": [17, 4]}),
        (['{\n  "berths": [17]\n}'], {"berths": [17]}, {"berths": [17]}),
        (['{"id": 1}', '{"id": 2}'], {"result": [{"id": 1}, {"id": 2}]}, [{"id": 1}, {"id": 2}]),
        ([], {"result": []}, []),
        (["a\nfile"], {"content": "a\nfile"}, "a\nfile"),
        (["55"], {"result": 55}, 55),
        (["a", "b"], None, "a\nb"),
    ],
)
def test_structured_content_arrives_once(texts, data, expected):
    content = [types.TextContent(text=text) for text in texts]
    assert value_of(types.CallToolResult(content=content, structured_content=data)) == expected


def test_a_servers_instructions_reach_the_model_once():
    model = gofer.ScriptedModel(["Done."])
    with MCPToolkit(OWN, pinned="drop") as toolkit:
        gofer.Agent(model, [toolkit], instructions="Be brief.", tool_search=True).run("Hello.")
    [request] = model.requests
    assert request.messages[0].content == "Be brief.\n\nFrom the MCP server own:\nGet a first."
    assert [spec.name for spec in request.tools] == ["search_tools", "drop"]


def test_the_model_reads_a_table_and_a_script_gets_the_records(odd):
    rows = copy.copy(odd["rows"])
    rows.needs_approval = False
    python = gofer.PythonTool(tools=[rows])
    assert rows.invoke({}).startswith('{"$columns":["id"],"$rows":[[0],')
    assert "def rows() -> list[dict]" in python.description
    assert python.invoke("[row['id'] for row in rows()]") == str([*range(6)])
