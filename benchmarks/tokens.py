"""Count the tokens and requests that the same jobs take on gofer and on three other runtimes.

    pip install "tokenizers>=1" && pip install --no-deps bfcl-eval==2026.3.23
    python benchmarks/tokens.py [JOB ...]

The replies are scripted, so this measures what a runtime sends, not how well a model chooses.
The first job's tools and questions are from the Berkeley Function Calling Leaderboard (Apache-2.0).
Three more jobs are gofer's alone: `search` on all those questions, `forms` for tables and schemas,
and `local` with a real model.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files
from pathlib import Path

from overhead.environments import PROJECT, install
from token_jobs import JOBS, bfcl, get_order, list_orders

TOKENIZER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LOCAL_QUESTIONS = 6
SHORTEST_CACHED, CACHED_PRICE = 1_024, 0.1
FEATURES = {"one_call": "search", "total": "code"}
# The environment of each runtime at its defaults, and with each feature that it can switch on.
# gofer's search is a default. Those of openai-agents run on OpenAI's servers, out of sight.
LINEUP = {
    "gofer": {None: None, "code": None},
    "pydantic_ai": {None: "pydantic-ai", "search": "pydantic-ai", "code": "pydantic-ai-harness"},
    "langchain": {None: "langchain", "search": "langchain", "code": "langchain-quickjs"},
    "openai_agents": {None: "openai-agents"},
}


class Model(BaseHTTPRequestHandler):
    """A Chat Completions server that replies as its job says, and keeps the text of it all."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request["messages"]
        tools = [tool["function"] for tool in request.get("tools", [])]
        start = max(n for n, message in enumerate(messages) if message["role"] == "user")
        calls = [call for message in messages[start:] for call in message.get("tool_calls", [])]
        names = {call["id"]: call["function"]["name"] for call in calls}
        made = {names[m["tool_call_id"]]: text(m) for m in messages[start:] if m["role"] == "tool"}
        offered = {tool["name"]: tool["parameters"].get("properties", {}) for tool in tools}
        reply = self.server.job.reply(text(messages[start]), offered, made)
        message = assistant(reply, len(calls))
        self.server.texts.append(
            [*(json.dumps(tool, ensure_ascii=False) for tool in tools), *map(text, messages)]
        )
        self.server.texts[-1].append(text(message))
        finish = "stop" if message["content"] else "tool_calls"
        body = {
            "id": f"reply{len(self.server.texts)}",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


def assistant(reply, first):
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    calls = [
        {
            "id": f"c{n}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args)},
        }
        for n, (name, args) in enumerate(reply, first)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def text(message):
    """A message's text and calls. A server parses a call's JSON, so its spacing does not count."""
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else [part["text"] for part in content]
    for call in message.get("tool_calls", []):
        parts += call["function"]["name"], json.dumps(json.loads(call["function"]["arguments"]))
    return "\n".join(parts)


def measure(python, runtime, name, feature, tokenizer):
    """Give the tokens, sent and received, the requests and the bill with a cache, of one task."""
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        server.job, server.texts = JOBS[name](), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [python, Path(__file__).with_name("token_runtimes.py"), runtime, name]
        command += filter(None, [f"http://127.0.0.1:{server.server_port}/v1", feature])
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        server.shutdown()
    sizes = {piece: len(tokenizer.encode(piece).ids) for piece in set().union(*server.texts)}
    tokens = sum(sizes[piece] for request in server.texts for piece in request)
    tasks = 1 if server.job.is_chat else len(server.job.questions)
    bill = tokens - (1 - CACHED_PRICE) * cached_tokens(server.texts, sizes)
    return round(tokens / tasks), round(len(server.texts) / tasks, 2), round(bill / tasks)


def cached_tokens(requests, sizes):
    """Count the whole tools and messages with which each request begins as an earlier one did."""
    seen, total = {}, 0
    for *pieces, _reply in requests:
        node, start = seen, 0
        for piece in pieces:
            start += sizes[piece] if piece in node else 0
            node = node.setdefault(piece, {})
        total += start if start >= SHORTEST_CACHED else 0
    return total


def compare(job, runtimes, folder, tokenizer):
    for runtime in runtimes:
        for feature, environment in LINEUP[runtime].items():
            if feature in (None, FEATURES.get(job)):
                python = install(folder.resolve(), environment) if environment else sys.executable
                *counts, bill = measure(python, runtime, job, feature, tokenizer)
                if runtime == "gofer":  # which offers one more tool to a provider that caches
                    *_, bill = measure(python, "gofer_with_a_cache", job, feature, tokenizer)
                row = "{:12}{:15}{:9}{:>9,} tokens {:>6g} requests {:>9,} billed with a cache"
                print(row.format(job, runtime, feature or "default", *counts, bill), flush=True)


def measure_search():
    from gofer import Agent, ScriptedModel, Tool
    from gofer.tools.search import ToolSearch

    def size(specs):
        return len(json.dumps([(s.name, s.description, s.parameters) for s in specs]).encode())

    functions, cases = bfcl()
    model = ScriptedModel(lambda request: "Done.")
    began = time.process_time()
    tools = [
        Tool(name, lambda **args: "", function["description"], args_schema=function["parameters"])
        for name, function in functions.items()
    ]
    agent = Agent(model, tools)
    agent.run("Hello.")  # which builds the index
    print(f"{len(tools)} tools: {time.process_time() - began:.2f} s of CPU to build and run once")
    for question, _, _ in cases:
        agent.run(question)
    offers = [request.tools for request in model.requests[1:]]
    found = sum(any(s.name == case[1] for s in o) for case, o in zip(cases, offers, strict=True))
    shares = [size(offer) / size(tool.spec for tool in tools) for offer in offers]
    print(f"The first request has the right tool for {found / len(cases):.1%} of {len(cases)}")
    print(f"It has {sum(shares) / len(shares):.1%} of the bytes, and at most {max(shares):.1%}")
    search, times = ToolSearch([tool.spec for tool in tools]), []
    for question, _, _ in [cases[0], *cases]:
        began = time.process_time()
        search.find(question)
        times.append(1000 * (time.process_time() - began))
    times = sorted(times[1:])
    print(f"A search: median {times[len(times) // 2]:.1f} ms of CPU, at most {times[-1]:.1f} ms")


def measure_forms(tokenizer, config):
    """What a table saves on the 200 orders, and lean schemas on the servers of an MCP config."""
    from gofer.core.tables import result_text

    def count(text):
        return len(tokenizer.encode(text).ids)

    orders = [get_order(id) for id in list_orders()]
    print(
        f"Orders: {count(json.dumps(orders)):,} as JSON, {count(result_text(orders)):,} as a table"
    )
    if config:
        from gofer import MCPToolkit

        with MCPToolkit.from_config(config) as servers:
            tools = servers.get_tools()
        listed = sum(count(json.dumps([t.name, t.description, t.args_schema])) for t in tools)
        sent = sum(count(json.dumps([t.name, t.description, t.spec.parameters])) for t in tools)
        print(f"{len(tools)} MCP tools: {listed:,} as listed, {sent:,} as sent")


def try_local(model):
    """Ask a real model some of BFCL's questions among 100 tools, and judge its first call."""
    from gofer import Agent, GoferError, Tool

    functions, cases = bfcl()
    cases = random.Random(0).sample(cases, LOCAL_QUESTIONS)
    others = random.Random(0).sample(sorted(functions), len(functions))
    names = list(dict.fromkeys([*(name for _, name, _ in cases), *others]))[:100]
    tools = [
        Tool(name, print, function["description"], args_schema=function["parameters"])
        for name, function in sorted(functions.items())
        if name in names
    ]
    for tool in tools:
        tool.needs_approval = True  # which ends the run at its first call
    for tool_search in (None, False):
        for question, name, _ in cases:
            agent = Agent(model, tools, tool_search=tool_search, max_iterations=2)
            try:
                result = agent.run(question)
                outcome = [call.tool for call in result.pending], result.usage.input_tokens
            except GoferError as error:
                outcome = error
            print(f"search={tool_search is None} wanted={name}", outcome, flush=True)


def main():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("jobs", nargs="*", default=[*JOBS, "search", "forms"])
    parser.add_argument("--runtimes", nargs="+", default=LINEUP, choices=LINEUP)
    parser.add_argument("--folder", type=Path, default=PROJECT / ".venv-overhead")
    parser.add_argument("--bfcl", help="the folder of BFCL's data, if not bfcl-eval's")
    parser.add_argument("--model", default="local", help="for the job `local`")
    parser.add_argument("--mcp", metavar="CONFIG", help="for the job `forms`")
    options = parser.parse_args()
    os.environ["BFCL_DATA"] = options.bfcl or str(files("bfcl_eval") / "data")
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile()
    others = {
        "search": measure_search,
        "forms": lambda: measure_forms(tokenizer, options.mcp),
        "local": lambda: try_local(options.model),
    }
    for job in options.jobs:
        if job in others:
            others[job]()
        else:
            compare(job, options.runtimes, options.folder, tokenizer)


if __name__ == "__main__":
    main()
