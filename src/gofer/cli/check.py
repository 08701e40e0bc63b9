"""`gofer check`."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import chain
from typing import Literal, NamedTuple

from gofer.cli.options import AgentOptions, add_json_option
from gofer.cli.output import say, show, show_json
from gofer.cli.status import Action, Status
from gofer.core import events as ev
from gofer.core.errors import ContextOverflow, ModelError, RateLimitError, TransientError
from gofer.core.messages import AIMessage, HumanMessage, Message, ToolMessage
from gofer.core.requests import Request, ToolSpec
from gofer.core.usage import NO_USAGE
from gofer.drivers.blocking import run_sync
from gofer.model import HostedModel, Model, as_model
from gofer.models.retry import Attempts
from gofer.toolkits.shell import sandboxes

STOCK_TOOL = ToolSpec(
    "get_stock",
    "Look up how many of an item are in stock.",
    {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]},
)
STOCK_QUESTION = "How many bolts are in stock? Use the tool."
STOCK = "739"

_TRY_TEXT = "Use a model that has tool calling, or set GOFER_TOOL_CALLING=text and check again."
_ADVICE: dict[type[ModelError], str] = {
    RateLimitError: "Check again in a minute, or have the provider raise your rate limit.",
    ContextOverflow: "Give the model a larger context window on its server.",
    TransientError: "Check that the server is up, that the provider's BASE_URL variable is right "
    "(most end in /v1), and any proxy in HTTPS_PROXY or ALL_PROXY. Then check again.",
    ModelError: "In the provider's console, check the key, the region that it is for, the balance "
    "and the model's name.",
}


class Finding(NamedTuple):
    name: str
    status: Literal["ok", "note", "failed"]
    detail: str
    advice: str = ""


def check(parser: ArgumentParser) -> Action:
    """Find out, in four short requests, whether a model works. Nothing is stored."""
    parser.add_argument(
        "--model", help="PROVIDER:NAME, local or local:SOURCE (default: GOFER_MODEL, else local)"
    )
    add_json_option(parser)
    parser.epilog = "Exit status: 0 if the model works, 1 if it does not, 2 misuse."
    return _check


def _check(args: Namespace) -> int:
    model = as_model(AgentOptions(model=args.model).chosen_model)
    say(f"Checking {model.name}")
    findings = []
    for finding in chain(_Probe(model).findings(), _sandbox()):
        findings.append(finding)
        if not args.json:
            show(f"{finding.status:<7}{finding.name:<11}{finding.detail}")
            if finding.advice:
                show(" " * 18 + finding.advice)
    works = all(finding.status != "failed" for finding in findings)
    if args.json:
        show_json({"model": model.name, "works": works, "checks": [f._asdict() for f in findings]})
    return Status.FINISHED if works else Status.FAILED


class _Probe:
    """Asks a model as a run would. Replies are never shown, since a server may echo a key."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.usage = NO_USAGE
        self.tokens = 0

    def findings(self) -> Iterator[Finding]:
        if isinstance(self.model, HostedModel):
            self.model.timeout = 120
            try:
                self.model.endpoint.key()
            except ModelError as error:
                advice = "Create a key in the provider's console, and set it in this terminal."
                yield Finding("key", "failed", str(error), advice)
                return
        self.model.max_retries = 0  # so that a model which never works is reported at once
        try:
            yield from self.plain()
        except ModelError as error:
            yield _failure("reply", error)
            return
        self.model.max_retries = 1  # a small rate limit may not allow four requests at once
        for name, probe in ("stream", self.streamed), ("tools", self.tools):
            try:
                yield from probe()
            except ModelError as error:
                yield _failure(name, error)
        yield from self.accounting()

    def ask(self, *messages: Message, stream: bool = False, tools: bool = False) -> AIMessage:
        def listen(event: ev.Event) -> None:
            self.tokens += isinstance(event, ev.Token)
            if isinstance(event, ev.Retried) and event.wait > 2:
                say(f"Waiting {event.wait:.0f} s. {event.error}")

        request = Request(messages, (STOCK_TOOL,) if tools else ())
        reply = run_sync(Attempts(self.model, request, listen, stream).flow())
        self.usage += reply.usage or NO_USAGE
        if not (reply.content.strip() or reply.all_calls):
            raise ModelError(f"{self.model.name}: The reply was empty.")
        return reply

    def plain(self) -> Iterator[Finding]:
        began = time.monotonic()
        self.ask(HumanMessage("Say hello, and nothing else."))
        if isinstance(self.model, HostedModel):
            endpoint = self.model.endpoint
            accepted = "accepted by" if endpoint.key() else "none is needed by"
            yield Finding("key", "ok", f"{accepted} {endpoint.base.netloc}")
        yield Finding("reply", "ok", f"came in {time.monotonic() - began:.1f} s")

    def streamed(self) -> Iterator[Finding]:
        self.ask(HumanMessage("Count from 1 to 10, and say nothing else."), stream=True)
        if self.tokens > 1:
            yield Finding("stream", "ok", f"came in {self.tokens} pieces")
        else:
            yield Finding("stream", "note", "came in one piece", "Answers will appear all at once.")

    def tools(self) -> Iterator[Finding]:
        question = HumanMessage(STOCK_QUESTION)
        reply = self.ask(question, tools=True)
        calls = reply.tool_calls
        if not any(call["name"] == STOCK_TOOL.name and "item" in call["args"] for call in calls):
            problem = "made a call that cannot be used" if reply.all_calls else "made no call"
            yield Finding("tools", "failed", f"the model {problem}", _TRY_TEXT)
            return
        yield Finding("tools", "ok", "the model made the call")
        results = [ToolMessage(STOCK, call["id"]) for call in reply.all_calls]
        try:
            answer = self.ask(question, reply, *results, tools=True)
        except ModelError as error:
            yield _failure("follow-up", error)
            return
        if STOCK in answer.content:
            yield Finding("follow-up", "ok", "the model answered from the tool's result")
        else:
            yield Finding("follow-up", "failed", "the model ignored the tool's result", _TRY_TEXT)

    def accounting(self) -> Iterator[Finding]:
        counts = f"{self.usage.input_tokens} tokens in, {self.usage.output_tokens} out"
        if self.usage.estimated:
            advice = "The server left out its counts, so limits on tokens and cost use estimates."
            yield Finding("usage", "note", f"about {counts}", advice)
        else:
            yield Finding("usage", "ok", counts)
        if self.usage.cost is None:
            advice = "To use max_cost, give HostedModel price=(input, output)."
            yield Finding("price", "note", "not in the price list", advice)
        else:
            yield Finding("price", "ok", f"this check cost ${self.usage.cost:.6f}")


def _failure(name: str, error: ModelError) -> Finding:
    advice = next(text for kind, text in _ADVICE.items() if isinstance(error, kind))
    if type(error) is ModelError and name != "reply":  # the key and the name have worked
        advice = "Leave streaming off for this server." if name == "stream" else _TRY_TEXT
    return Finding(name, "failed", str(error), advice)


def _sandbox() -> Iterator[Finding]:
    if (sandbox := sandboxes.choose("auto")) != "none":
        yield Finding("sandbox", "ok", sandbox)
    else:
        advice = "The shell tool will ask before each command. On Linux, install bubblewrap."
        yield Finding("sandbox", "note", "none works here", advice)
