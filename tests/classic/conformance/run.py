"""Run programs written for LangChain's classic agent API, as a black box.

    python run.py langchain|gofer [FOLDER]

`langchain` runs them as they are, and needs LangChain 0.3.27. `gofer` first has the `gofer` command
beside this Python migrate a copy. There a program also fails if anything but its import statements
changed, or if LangChain's own AgentExecutor is instantiated. FOLDER defaults to programs/.

Each program gets its own process, temporary folder and stand-in server, and may connect to nothing
else. The stand-in never looks at the wording of a built-in prompt. It follows NAME.toml:

    prints      texts that the program's standard output must hold
    format      how calls and answers are written when no request offers `tools` or `functions`:
                  react           Action: and Action Input: lines, then Final Answer:
                  conversational  the same lines, then AI:
                  chat            a fenced JSON action, then Final Answer:
                  structured      a fenced JSON action, then one whose action is "Final Answer"
    [search]    what the fake serpapi, wikipedia and ddgs packages, and Tavily, find for a query
    [[replies]] one for each request, in order. All must be used, and no more asked for

A reply has `sees` and `lacks`, texts that its request must and must not hold, and one of these:

    call, input         call this tool. A text input goes to the tool's first parameter
    answer              end the agent's turn
    text                send exactly this, as to a chain
    garbled             send exactly this. Skipped if the agent uses native calls
    expression, result  send llm-math the expression, in a ```text fence. Skipped if the request
                        already holds the result, so llm-math may also compute its input directly

Prints a line for each failure, and then "N/M". Needs Python 3.11 and only the standard library.
"""

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import tomllib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import SimpleNamespace

PROGRAMS = Path(__file__).with_name("programs")
SECONDS = 120
NOT_FOUND = "Nothing was found."


class Failure(Exception):
    """Why a program does not pass."""


# What the model says


def texts_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def fenced(action, action_input):
    blob = json.dumps({"action": action, "action_input": action_input}, ensure_ascii=False)
    return f"Action:\n```\n{blob}\n```"


def written_call(form, name, given):
    if form in ("chat", "structured"):
        return f"Thought: A tool can tell me.\n{fenced(name, given)}"
    return f"A tool can tell me.\nAction: {name}\nAction Input: {given}"


def written_answer(form, answer):
    if form == "structured":
        return fenced("Final Answer", answer)
    label = "AI" if form == "conversational" else "Final Answer"
    return f"That settles it.\n{label}: {answer}"


def native_call(offered, name, given):
    """The name as offered, which may be an alias whose schema has the real name as its title."""
    for tool in offered:
        schema = tool.get("parameters") or tool.get("input_schema") or {}
        if name in (tool["name"], schema.get("title")):
            if isinstance(given, str):
                given = dict.fromkeys(list(schema.get("properties", {}))[:1], given)
            return {"name": tool["name"], "arguments": given}
    raise Failure(f"offers {[tool['name'] for tool in offered]}, but not {name!r}")


class Script:
    """The replies of one sidecar, given out in order."""

    def __init__(self, case):
        self.form, self.left = case.get("format"), list(case["replies"])
        self.asked, self.native = 0, False

    def is_skipped(self, reply, text):
        if "expression" in reply:
            return reply["result"] in text
        return "garbled" in reply and self.native

    def reply(self, request):
        """The reply's text, and its native call or None."""
        self.asked += 1
        text = "\n".join(texts_in(request))
        tools = request.get("tools") or request.get("functions") or []
        self.native |= bool(tools)
        while self.left and self.is_skipped(self.left[0], text):
            del self.left[0]
        if not self.left:
            raise Failure("is one too many")
        reply = self.left.pop(0)
        if missing := [each for each in reply.get("sees", []) if each not in text]:
            raise Failure(f"lacks {missing}")
        if stray := [each for each in reply.get("lacks", []) if each in text]:
            raise Failure(f"should not hold {stray}")
        if "call" in reply:
            name, given = reply["call"], reply["input"]
            if tools:
                return "", native_call([tool.get("function", tool) for tool in tools], name, given)
            if not self.form or name not in text:
                raise Failure(f"does not offer the tool {name!r}")
            return written_call(self.form, name, given), None
        if "answer" in reply and self.form and not self.native:
            return written_answer(self.form, reply["answer"]), None
        if "expression" in reply:
            return f"```text\n{reply['expression']}\n```", None
        return reply.get("answer") or reply.get("text") or reply["garbled"], None


# The wire formats. Each returns a whole body, or the list of a stream's events


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def openai_body(kind, choice, finish=None):
    body = {"id": "reply", "object": kind, "created": 1, "model": "stand-in"}
    body["choices"] = [{"index": 0, "logprobs": None, "finish_reason": finish, **choice}]
    if finish:
        body["usage"] = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
    return body


def completions(request, text, call, call_id):
    if not request.get("stream"):
        return openai_body("text_completion", {"text": text}, "stop")
    events = [openai_body("text_completion", {"text": half}) for half in halves(text)]
    return [*events, openai_body("text_completion", {"text": ""}, "stop"), "[DONE]"]


def chat_completions(request, text, call, call_id):
    message, finish = {"role": "assistant", "content": text or None}, "stop"
    if call:
        function = {**call, "arguments": json.dumps(call["arguments"], ensure_ascii=False)}
        if request.get("tools"):
            finish = "tool_calls"
            message[finish] = [
                {"index": 0, "id": call_id, "type": "function", "function": function}
            ]
        else:
            finish = "function_call"
            message[finish] = function
    if not request.get("stream"):
        return openai_body("chat.completion", {"message": message}, finish)
    deltas = [message] if call else [{**message, "content": half} for half in halves(text)]
    events = [openai_body("chat.completion.chunk", {"delta": delta}) for delta in deltas]
    return [*events, openai_body("chat.completion.chunk", {"delta": {}}, finish), "[DONE]"]


def anthropic_messages(request, text, call, call_id):
    usage = {"input_tokens": 20, "output_tokens": 10}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "stand-in"}
    end = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    if call:
        empty = {"type": "tool_use", "id": call_id, "name": call["name"], "input": {}}
        block = {**empty, "input": call["arguments"]}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call["arguments"])}]
    else:
        empty, block = {"type": "text", "text": ""}, {"type": "text", "text": text}
        deltas = [{"type": "text_delta", "text": half} for half in halves(text)]
    if not request.get("stream"):
        return {**message, **end, "content": [block], "usage": usage}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def ollama(request, text, call, call_id):
    """One line of JSON is both a whole body and a stream."""
    message = {"role": "assistant", "content": text}
    if call:
        message["tool_calls"] = [{"function": call}]
    said = {"message": message} if "messages" in request else {"response": text}
    return {"model": "stand-in", "done": True, "done_reason": "stop", **said}


WIRES = {
    "/chat/completions": chat_completions,  # Azure's path ends so too
    "/v1/completions": completions,
    "/v1/messages": anthropic_messages,
    "/api/chat": ollama,
    "/api/generate": ollama,
}


def event_text(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            self.send(200, self.answer(self.path.partition("?")[0], request))
        except Failure as failure:
            self.server.problems.append(f"request {self.server.script.asked} {failure}")
            self.send(400, {"error": {"message": "The stand-in did not expect this request."}})

    def answer(self, path, request):
        if path == "/tavily/search":
            found = self.server.search.get(request["query"], NOT_FOUND)
            return {"results": [{"title": "A page", "url": "page", "content": found, "score": 1}]}
        text, call = self.server.script.reply(request)
        for ending, wire in WIRES.items():
            if path.endswith(ending):
                return wire(request, text, call, f"call_{self.server.script.asked}")
        raise Failure(f"went to {path}, which the stand-in does not serve")

    def send(self, status, body):
        streamed = isinstance(body, list)
        data = ("".join(map(event_text, body)) if streamed else json.dumps(body) + "\n").encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextmanager
def stand_in(case):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.search, server.problems = Script(case), case.get("search", {}), []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


# Inside a program's process, where a sitecustomize.py calls `prepare`


def pull(name):
    """In place of the hub in `langchain` mode: the same variables in other words."""
    from langchain_core.prompts import ChatPromptTemplate, PromptTemplate

    history = ("placeholder", "{chat_history}")
    react = (
        "At hand:\n{tools}\nWrite `Action:` with one of {tool_names} and `Action Input:`, "
        "or else `Final Answer:`.\nTask: {input}\n{agent_scratchpad}"
    )
    functions = [("system", "Be of use."), history, ("human", "{input}")]
    blobs = "At hand:\n{tools}\nReply in fenced JSON. The action is Final Answer or {tool_names}."
    return {
        "hwchase17/react": PromptTemplate.from_template(react),
        "hwchase17/openai-functions-agent": ChatPromptTemplate(
            [*functions, ("placeholder", "{agent_scratchpad}")]
        ),
        "hwchase17/structured-chat-agent": ChatPromptTemplate(
            [("system", blobs), history, ("human", "{input}\n{agent_scratchpad}")]
        ),
    }[name]


def fake_search_packages(search):
    def find(query):
        return search.get(query, NOT_FOUND)

    class GoogleSearch:
        def __init__(self, params):
            self.query = params["q"]

        def get_dict(self):
            return {"organic_results": [{"snippet": find(self.query)}]}

    class DDGS:
        def __enter__(self):
            return self

        def __exit__(self, *error):
            pass

        def text(self, query, **options):
            return [{"title": query, "href": "page", "body": find(query)}]

    wikipedia = {
        "set_lang": lambda language: None,
        "set_user_agent": lambda agent: None,
        "search": lambda query, **options: [query],
        "page": lambda title, **options: SimpleNamespace(title=title, summary=find(title)),
    }
    fakes = {
        "serpapi": {"GoogleSearch": GoogleSearch},
        "ddgs": {"DDGS": DDGS},
        "wikipedia": wikipedia,
    }
    for name, members in fakes.items():
        sys.modules[name] = module_from_spec(ModuleSpec(name, None))
        vars(sys.modules[name]).update(members)


class AfterImport:
    """Patches a module when it is imported, so that none is loaded for the check's sake."""

    def __init__(self, patches):
        self.patches = patches

    def find_spec(self, name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name in self.patches else None
        if spec:
            load = spec.loader.exec_module

            def load_and_patch(module):
                load(module)
                self.patches[name](module)

            spec.loader.exec_module = load_and_patch
        return spec


def prepare(mode, port, search, log):
    def refuse(problem):
        with Path(log).open("a", encoding="utf-8") as file:  # in case the exception is caught
            print(problem, file=file)
        raise PermissionError(problem)

    def guard(event, args):
        if event in ("socket.connect", "socket.sendto") and args[1] != ("127.0.0.1", port):
            refuse(f"tried to reach {args[1]}")
        lookups = ("socket.getaddrinfo", "socket.gethostbyname")
        if event in lookups and args[0] not in ("127.0.0.1", b"127.0.0.1"):
            refuse(f"tried to look up {args[0]}")

    def forbid_executor(module):
        problem = "LangChain's own AgentExecutor was instantiated"
        module.AgentExecutor.__init__ = lambda *args, **options: refuse(problem)

    def redirect_tavily(module):
        module.TAVILY_API_URL = f"http://127.0.0.1:{port}/tavily"

    patches = {"langchain_community.utilities.tavily_search": redirect_tavily}
    if mode == "langchain":
        patches["langchain.hub"] = lambda module: setattr(module, "pull", pull)
    else:
        patches["langchain.agents.agent"] = forbid_executor
        patches["langchain_classic.agents.agent"] = forbid_executor
    sys.addaudithook(guard)
    sys.meta_path.insert(0, AfterImport(patches))
    fake_search_packages(search)


# Running and judging


def environment(home, site, port):
    url = f"http://127.0.0.1:{port}"
    kept = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    providers = ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "SERPAPI", "TAVILY")
    return {
        **kept,
        **{f"{provider}_API_KEY": "stand-in" for provider in providers},
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site), kept.get("PYTHONPATH")])),
        "PYTHONUTF8": "1",
        "OPENAI_BASE_URL": f"{url}/v1",
        "AZURE_OPENAI_ENDPOINT": url,
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_URL": url,
        "OLLAMA_HOST": url,
    }


def without_imports(path):
    class Strip(ast.NodeTransformer):
        def visit_Import(self, node):
            return None

        visit_ImportFrom = visit_Import

    try:
        return ast.dump(Strip().visit(ast.parse(path.read_bytes())))
    except SyntaxError as error:
        raise Failure(f"is not valid Python: {error}") from None


def execute(what, command, home, env):
    """The command's standard output, if it succeeds."""
    options = {
        "stdin": subprocess.DEVNULL,
        "capture_output": True,
        "encoding": "utf-8",
        "timeout": SECONDS,
    }
    try:
        done = subprocess.run(command, cwd=home, env=env, errors="replace", **options)
    except subprocess.TimeoutExpired:
        raise Failure(f"{what} took over {SECONDS} s") from None
    except OSError as error:
        raise Failure(f"{what} did not start: {error}") from None
    if done.returncode:
        # Keep what follows the last frame of a traceback.
        last = done.stderr.rpartition('\n  File "')[2].splitlines()
        said = next((n for n, line in enumerate(last) if n and line[:1].strip()), 0)
        raise Failure(f"{what} exited with {done.returncode}: {' '.join(last[said:])}")
    return done.stdout


def check(mode, source):
    case = tomllib.loads(source.with_suffix(".toml").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder, stand_in(case) as server:
        home, site, log = (Path(folder, name) for name in ("home", "site", "refused.txt"))
        home.mkdir()
        site.mkdir()
        log.touch()
        settings = (mode, server.server_port, server.search, str(log))
        runner = str(Path(__file__).resolve())
        start = f"import runpy\nrunpy.run_path({runner!a})['prepare'](*{settings!a})\n"
        (site / "sitecustomize.py").write_text(start)
        program = Path(shutil.copyfile(source, home / source.name))
        env = environment(home, site, server.server_port)
        problems = []
        try:
            if mode == "gofer":
                gofer = Path(sys.executable).with_name("gofer")
                execute("gofer migrate", [gofer, "migrate", program.name, "--write"], home, env)
                if without_imports(program) != without_imports(source):
                    raise Failure("gofer migrate changed more than import statements")
            output = execute("the program", [sys.executable, program.name], home, env)
        except Failure as failure:
            problems.append(str(failure))
        # Causes come before their effects.
        if problems := log.read_text(encoding="utf-8").splitlines() + server.problems + problems:
            raise Failure(problems[0])
        if server.script.left:
            raise Failure(f"ended after {server.script.asked} requests, with replies left over")
        if missing := [text for text in case["prints"] if text not in output]:
            raise Failure(f"did not print {missing}. Its output ends: {output[-150:]!r}")


def main(mode="", folder=PROGRAMS, *extra):
    if mode not in ("langchain", "gofer") or extra:
        sys.exit("Usage: python run.py langchain|gofer [FOLDER]")
    programs = sorted(Path(folder).glob("*.py"))
    if not programs:
        sys.exit(f"There are no programs in {folder}.")
    passed = 0
    for program in programs:
        try:
            check(mode, program)
            passed += 1
        except Failure as failure:
            print(f"{program.stem}: {' '.join(str(failure).split())[:400]}", flush=True)
    print(f"{passed}/{len(programs)}")
    return passed != len(programs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
