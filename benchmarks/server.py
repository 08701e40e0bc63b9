"""Load a real `gofer serve` process on SQLite, and time the page on a long run and thread.

    python benchmarks/server.py [streams] [routes] [memory] [page] [thread]

The model is a stand-in inside the server, so the figures are the server's own. `page` and
`thread` need Chromium on PATH. The exit status is 1 if a target is missed.
"""

import asyncio
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import psutil

from gofer import Agent, ScriptedModel, Usage, events
from gofer.models.model import Reply

CLIENTS, RUNS, TURNS, ROUNDS = 200, 10_000, 200, 9
SECONDS_TO_OPEN = {200: 1, 1_000: 1.5}
"""The targets for the page, by a run's steps."""
WORDS = [f"word{number} " for number in range(100)]


class StandIn(ScriptedModel):
    """Asked `TOOL N`, it calls the tool N times. After `meet` it writes 20 words a second."""

    async def generate(self, request):
        tool, calls = request.messages[0].content.split()
        made, usage = len(request.messages) // 2, Usage(20 * len(request.messages), 20)
        if made < int(calls):
            yield Reply(calls=[ScriptedModel.call(tool, number=made)], usage=usage)
            return
        words = WORDS if tool == "meet" else WORDS[:3]
        for word in words:
            await asyncio.sleep(0.05 if tool == "meet" else 0)
            yield events.Token(word)
        yield Reply("".join(words), usage=usage)


everyone = asyncio.Barrier(CLIENTS)


async def meet(number: int) -> str:
    """Wait for all the clients' runs, which proves that they are held at once."""
    await everyone.wait()
    return "met"


async def step(number: int) -> str:
    """Give a result of a usual size."""
    return f"Result {number}. " + "Some more of the result. " * 8


agent = Agent(StandIn([], price=(1, 2)), [meet, step], max_iterations=None)


@contextmanager
def server():
    with tempfile.TemporaryDirectory() as folder:
        words = ["serve", __file__, "--port", "0", "--store", Path(folder, "runs.db")]
        command = [sys.executable, "-m", "gofer", *words]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process.stderr.readline().split()[-1], psutil.Process(process.pid)
            finally:
                process.terminate()


async def ask(url, question, times, at_once):
    """Stream so many chat completions. Return their contents and their run's ids."""
    turns, answers = iter(range(times)), []
    body = {"messages": [{"role": "user", "content": question}], "stream": True}

    async def client(http):
        for _ in turns:
            async with http.post(f"{url}/v1/chat/completions", json=body) as response:
                lines = [line async for line in response.content if line.startswith(b"data: {")]
            chunks = [json.loads(line[6:]) for line in lines]
            content = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
            answers.append((content, chunks[-1]["gofer"]["run_id"]))

    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as http:
        await asyncio.gather(*(client(http) for _ in range(at_once)))
    return answers


def cpu(process):
    return sum(process.cpu_times()[:2])


def streams(url, process):
    asyncio.run(ask(url, "step 1", 1, 1))
    began, spent = time.monotonic(), cpu(process)
    answers = asyncio.run(ask(url, "meet 1", CLIENTS, CLIENTS))
    whole = sum(content == "".join(WORDS) for content, _ in answers)
    print(
        f"streams: {whole} of {CLIENTS} answers whole, in {time.monotonic() - began:.1f} s "
        f"(the model takes 5), with {cpu(process) - spent:.1f} s of the server's CPU"
    )
    return whole == CLIENTS


async def stream_by(route, http):
    """Ask in a new conversation, and give the text that is streamed."""
    id, question = uuid.uuid4().hex, "meet 1"
    message = {"id": id, "role": "user", "content": question}
    bodies = {
        "/v1/chat/completions": {"messages": [message], "stream": True},
        "/runs": {"input": question, "conversation": id, "run_id": id},
        "/api/chat": {
            "id": id,
            "messages": [message | {"parts": [{"type": "text", "text": question}]}],
        },
        "/ag-ui": {"threadId": id, "runId": id, "messages": [message]},
    }
    response = await http.post(route, json=bodies[route])
    if route == "/runs":
        await response.read()
        response = await http.get(f"/runs/{id}/events")
    return re.findall(r'"(?:content|text|delta)":"(word\d+ )"', await response.text())


def routes(url, process):
    async def cost(route):
        options = {"connector": aiohttp.TCPConnector(limit=0), "raise_for_status": True}
        async with aiohttp.ClientSession(url, **options) as http:
            spent = cpu(process)
            answers = await asyncio.gather(*(stream_by(route, http) for _ in range(CLIENTS)))
            assert answers == [WORDS] * CLIENTS
            return cpu(process) - spent

    costs = {route: [] for route in ("/v1/chat/completions", "/runs", "/api/chat", "/ag-ui")}
    for _ in range(1 + ROUNDS):  # in turn, so that all meet the same load. The first warms up
        for route, seconds in costs.items():
            seconds.append(asyncio.run(cost(route)))
    medians = {route: statistics.median(seconds[1:]) for route, seconds in costs.items()}
    figures = ", ".join(f"{route} {seconds:.2f}" for route, seconds in medians.items())
    print(
        f"routes: seconds of the server's CPU for {CLIENTS} streams, median of {ROUNDS}: {figures}"
    )
    # Of the two others, only /runs keeps a conversation too.
    return max(medians["/api/chat"], medians["/ag-ui"]) <= medians["/runs"]


def memory(url, process):
    sizes, spent = [], cpu(process)
    for _ in range(10):
        answers = asyncio.run(ask(url, "step 1", RUNS // 10, 20))
        assert {content for content, _ in answers} == {"".join(WORDS[:3])}
        sizes.append(process.memory_info().rss / 2**20)
    print(
        f"memory: MiB after each {RUNS // 10:,} runs: {' '.join(f'{s:.0f}' for s in sizes)}; "
        f"{(cpu(process) - spent) / RUNS * 1000:.1f} ms of CPU a run"
    )
    return sizes[-1] < sizes[1] * 1.05


def page(url, process):
    from playwright.sync_api import sync_playwright

    runs = {steps: asyncio.run(ask(url, f"step {steps}", 1, 1))[0][1] for steps in SECONDS_TO_OPEN}
    drawn = """() => [".answer", ".columns", ".figures"].every((s) => document.querySelector(s))
        && new Promise((done) => requestAnimationFrame(
            () => setTimeout(() => done(performance.now() / 1000))))"""

    def is_quick(browser, steps):
        times = []
        for _ in range(5):
            tab = browser.new_page(bypass_csp=True)  # for the waiting function
            tab.goto(f"{url}/#run={runs[steps]}")
            times.append(tab.wait_for_function(drawn).json_value())
            assert tab.locator(".call").count() == steps
            tab.close()
        median, most = statistics.median(times), max(times)
        print(f"page: {steps:,} steps open in {median:.2f} s (median of 5, at most {most:.2f})")
        return median < SECONDS_TO_OPEN[steps]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        met = [is_quick(browser, steps) for steps in runs]
    return all(met)


def thread(url, process):
    from playwright.sync_api import sync_playwright

    # The turns in view have their answers.
    drawn = """() => document.querySelector(".answer")
        && [...document.querySelectorAll(".loading")].at(-1).getBoundingClientRect().bottom < 0
        && performance.now() / 1000"""
    times = []
    with sync_playwright() as playwright:
        http = playwright.request.new_context(base_url=url)
        for number in range(TURNS):
            http.post("/runs", data={"input": "step 0", "conversation": "c", "run_id": f"{number}"})
            http.get(f"/runs/{number}/events")  # which lasts as long as the run
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            tab = browser.new_page(bypass_csp=True)
            tab.goto(f"{url}/#run={TURNS - 1}")
            times.append(tab.wait_for_function(drawn).json_value())
            assert tab.locator(".run").count() == TURNS
            tab.close()
    median = statistics.median(times)
    print(f"thread: {TURNS} turns open in {median:.2f} s (median of 5, at most {max(times):.2f})")
    return median < 1


def main():
    parts = {part.__name__: part for part in (streams, routes, memory, page, thread)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"There is no part {min(unknown)!r}. There are: {', '.join(parts)}.")
    met = []
    for name in sys.argv[1:] or parts:
        with server() as (url, process):
            met.append(parts[name](url, process))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
