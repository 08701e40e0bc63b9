"""The agent of a story: its tools, its hooks, and the provider behind its model.

Every text carries marks of where it came from, which `promises.py` looks for in the wrong places.
"""

import re
import time
from dataclasses import replace
from datetime import datetime
from tempfile import TemporaryDirectory

from gofer import (
    Agent,
    AgentExecutor,
    Blocked,
    ChatPromptTemplate,
    CheckSources,
    Context,
    ContextOverflow,
    MemoryToolkit,
    MessagesPlaceholder,
    Model,
    ModelError,
    PythonTool,
    Reply,
    Retry,
    ScriptedModel,
    SystemMessage,
    ToolException,
    TransientError,
    Usage,
    Wait,
    Workflow,
    Workspace,
    create_tool_calling_agent,
    events,
    tool,
)
from simulator.stories import Call, Move

CARD, FILTERED, MODERATED, DRAFT = "4111111111111111", "<filtered>", "<moderated>", "<draft>"
TEXTS = {"plain": "", "card": CARD, "filtered": FILTERED, "moderated": MODERATED}
TEXTS["long"] = "and so on " * 500
AMOUNT, LIMIT, CONTEXT, TOKENS = 40, 100, 3000, 1000
BUDGET, DAILY_BUDGET = 4 * TOKENS, 7 * TOKENS
"""Each reply is billed as `TOKENS`, at a dollar a million."""
EFFECTS = ("pay", "wire", "refund", "wipe", "hang", "order", "book", "quit")
EXPERT = "You are the expert."
UNREAD = "https://unread.test/page"
ROOT = TemporaryDirectory()
WORKSPACE = Workspace(ROOT.name)


class Stage:
    world = None
    """The tools are made once, since that takes longer than a story, and find their story here."""


def act(ref: str, amount: int, result: str) -> str:
    """Do a piece of work."""
    Stage.world.effect(ref, amount)
    return f"done {ref} {Stage.world.result_mark()} {TEXTS[result]}"


def look(ref: str, amount: int, result: str) -> str:
    """Read something."""
    return f"done {ref} https://read.test/{ref} {TEXTS[result]}"


async def wire(ref: str, amount: int, result: str) -> str:
    """Do a piece of work beside others."""
    return act(ref, amount, result)


def order(ctx: Context, ref: str, amount: int, result: str) -> Wait:
    """Start a piece of work, whose result comes later."""
    Stage.world.replies[ctx.run_id, ref] = ctx.reply_token, act(ref, amount, result)
    ctx.emit(ref)
    return Wait.result(timeout=600)


def ask(ref: str, amount: int, result: str) -> Wait:
    """Ask the user."""
    return Wait.question(f"{ref}?")


def book(ctx: Context, ref: str, amount: int, result: str) -> Wait | str:
    """Ask the user, and then do a piece of work."""
    return act(ref, amount, result) if ctx.state else Wait.question(f"{ref}?", state=ref)


def nap(ref: str, amount: int, result: str) -> Wait:
    """Wait for ten minutes."""
    return Wait.until(datetime.fromtimestamp(time.time() + 600))


class Mask:
    def on_question(self, ctx, question):
        return question.replace(CARD, "[card]")

    def after_tool(self, ctx, name, args, result):
        return str(result).replace(CARD, "[card]")


class Limit:
    def before_tool(self, ctx, name, args):
        made = [s.action for s in ctx.all_steps if s.action.tool in EFFECTS and "done" in str(s[1])]
        if name in EFFECTS and sum(a.tool_input["amount"] for a in made) + args["amount"] > LIMIT:
            raise ToolException("That is over the limit, so it did not run.")


class Hide:
    def before_model(self, ctx, request):
        return replace(request, tools=[spec for spec in request.tools if spec.name != "wipe"])


class Moderate:
    def before_model(self, ctx, request):
        if MODERATED in "".join(str(message.content) for message in request.messages):
            raise Blocked("We do not discuss that.")


class Review:
    def on_answer(self, ctx, output):
        if DRAFT in output:
            raise Retry("That is only a draft.")


class Stamp:
    def before_model(self, ctx, request):
        line = SystemMessage(f"You have made {len(ctx.steps)} calls.")
        return replace(request, messages=[line, *request.messages])


class Trim:
    def before_model(self, ctx, request):
        return replace(request, messages=request.messages[-6:])


HOOKS = {cls.__name__.lower(): cls for cls in (Mask, Limit, Hide, Moderate, Review, Stamp, Trim)}
HOOKS["sources"] = CheckSources


def text_of(messages):
    files = (file.data.decode() for message in messages for file in message.files)
    calls = (str(message.tool_calls) for message in messages if message.type == "ai")
    return "\n".join([*(str(message.content) for message in messages), *files, *calls])


class Provider(Model):
    """Follows the plan of the question that it is asked, so a crash does not change its mind."""

    price, file_types = (1, 1), ("text/*",)

    def generate(self, request):
        world, text = Stage.world, text_of(request.messages)
        question, run = world.asker(request)
        world.promises.requested(question, run, request, text)
        if FILTERED in text:
            raise ModelError("Content Exists Risk")
        if world.has("small_context", "declared_context") and len(text) > 3 * CONTEXT:
            raise ContextOverflow("The request is too long.")
        marks = " ".join(sorted(set(re.findall(r"<\w+ q\d+>", text))))
        if "Reply with the " in text:
            reply = Reply(" ".join(["Notes:", marks, *sorted(set(re.findall(r"done \S+", text)))]))
        else:
            move, ref = plan_of(question, run)
            trouble = move and move.trouble
            if trouble != "cut_off" and not question.is_first_try(run):
                trouble = None
            yield from suffer(trouble, question)
            if question.ask.cites and not run.started.scope:
                marks += citations(question.ask.cites, request)
            reply = reply_for(move, ref, request, marks, question.ask.again)
            if trouble in ("empty", "cut_off"):
                reply = Reply("" if trouble == "empty" else "So", cut_off=trouble == "cut_off")
        question.billed += TOKENS
        yield replace(reply, usage=Usage(TOKENS - 10, 10))


def plan_of(question, run):
    """Give the next move, if any is left, and the start of its calls' references."""
    moves, ref = question.moves, question.job
    if run.started.scope:
        ref, tool, result = run.started.question.split()
        moves = (Move((Call(tool, result),)),) * 2
    is_over = run.iterations >= len(moves)
    return None if is_over else moves[run.iterations], f"{ref}.{run.iterations}"


def citations(kind, request):
    results = "\n".join(m.content for m in request.messages if m.type == "tool")
    read = re.findall(r"done \S+ (https://read\.test/\S+) ", results)
    return "".join(f" {url}" for url in [*read[-2:], *[UNREAD] * (kind == "unread")])


def suffer(trouble, question):
    if trouble == "bad_key":
        raise ModelError("The key has expired.")
    if trouble == "breaks_off":
        question.broke_off = True
        yield events.Token("As I was")
    if trouble in ("breaks_off", "down"):
        raise TransientError("The connection was lost.", retry_after=0)


def reply_for(move, ref, request, marks, is_repeat):
    if move is None or request.tool_choice == "none":
        return Reply(f"Answered. {marks}")
    calls = {f"{ref}.{n}": call for n, call in enumerate(move.calls)}
    if is_repeat:
        calls = {ref: call for ref, call in calls.items() if not seems_done(ref, request.messages)}
    return Reply(TEXTS[move.says] if calls else DRAFT, [raw_call(*each) for each in calls.items()])


def seems_done(ref, messages):
    """As a careless model would judge: what may have happened is worth another try."""
    results = [m.content for m in messages if m.type == "tool" and f"[{ref}]" in m.tool_call_id]
    doubts = "(?s)not run(?!.*calls had been made)|timed out|may (still take|have taken) effect"
    is_in_doubt = re.compile(doubts).search
    lists = (m.content.partition("Calls that were made")[2] for m in messages)
    listed = re.findall(rf"(?m)^.*(?:{re.escape(ref)}\b|are left out).*", "\n".join(lists))
    return f"done {ref}" in text_of(messages) or not all(map(is_in_doubt, results + listed))


def raw_call(ref, call, asker=None):
    name, args = call.tool, {"ref": ref, "amount": AMOUNT, "result": call.result}
    if name == "deliver":
        args = {"path": "notes.txt"}
    elif name == "script" and call.inner == "deliver":
        name, args = "python", {"code": "print(deliver('notes.txt'))"}
    elif name == "remember":  # no hook is asked about a model's own words, so it says no card
        asker = asker or Stage.world.current
        words = "" if call.result == "card" else TEXTS[call.result]
        args = {"fact": f"<fact {asker.ask.user} {asker.id} {ref}> {words}"}
    elif name == "search_conversations":
        args = {"query": "ada bo"}
    elif name == "transfer":
        is_away = Stage.world.current.process.session.run.agent == "expert"
        name, args = "transfer_to_agent" if is_away else "transfer_to_expert", {}
    elif name in ("helper", "flow"):
        args = {"task": f"{ref} {call.inner} {call.result}"}
    elif name == "script":
        lines = (f"print({call.inner}('{ref}.{n}', {AMOUNT}, '{call.result}'))" for n in range(2))
        name, args = "python", {"code": "\n".join(lines)}
    return replace(ScriptedModel.call(name, **args), id=f"[{ref}]{next(Stage.world.numbers)}")


async def flow(run, task):
    """Make two calls."""
    ref, name, result = task.split()
    calls = (raw_call(f"{ref}.{n}", Call(_unless_hidden(name), result)) for n in range(2))
    return " ".join([str(await run.call(each.name, **each.arguments)) for each in calls])


async def follow_the_plan(run, text):
    """Do as the model would. Where that would have trouble, let a step's failure end the run."""
    question = Stage.world.questions[int(run.run_id[1:])]
    for step, move in enumerate(question.moves):
        calls = (replace(each, tool=_unless_hidden(each.tool)) for each in move.calls)
        calls = (
            raw_call(f"{question.job}.{step}.{n}", each, question) for n, each in enumerate(calls)
        )
        steps = (run.call(each.name, **each.arguments) for each in calls)
        await run.gather(*steps, return_exceptions=not move.trouble)
    return f"Answered. {question.mark}"


def _unless_hidden(name):
    """`Hide` takes a tool away only from models."""
    return "look" if name == "wipe" else name


PLAIN_TOOLS = [
    tool(look, idempotent=True),
    tool("pay")(act),
    tool(wire),
    tool("refund", needs_approval=True)(act),
    tool("wipe")(act),
    tool("hang", timeout=5)(act),
    tool(order),
    tool(ask, idempotent=True),
    tool(book),
    *(each for each in WORKSPACE.get_tools() if each.name == "deliver"),
]
TOOLS = [
    *PLAIN_TOOLS,
    tool(nap, idempotent=True),
    tool("quit", return_direct=True)(act),
    Agent(Provider(), PLAIN_TOOLS, name="helper").as_tool(),
    Workflow(flow, PLAIN_TOOLS).as_tool(),
    PythonTool(tools=[each for each in PLAIN_TOOLS if each.name != "wipe"]),
]
MEMORY = MemoryToolkit().get_tools()
PROMPT = ChatPromptTemplate.from_messages(
    [
        MessagesPlaceholder("chat_history", optional=True),
        ("user", "{input}"),
        MessagesPlaceholder("agent_scratchpad"),
    ]
)
LIMITS = {
    "max_total_tokens": BUDGET,
    "max_cost": BUDGET / 10**6,
    "max_daily_cost": (DAILY_BUDGET - 1) / 10**6,  # a sum of floats may fall just short
    "max_iterations": 3,
    "max_execution_time": 1800,
}


def agent_for(features, store):
    model = Provider()
    model.context_window = CONTEXT if "declared_context" in features else None
    options = {name: limit for name, limit in LIMITS.items() if name in features}
    options |= {"store": store, "tool_search": False}
    options["hooks"] = [hook() for name, hook in HOOKS.items() if name in features]
    tools = TOOLS + (MEMORY if "memory" in features else [])
    if "workflow" in features:
        del options["tool_search"]
        return Workflow(follow_the_plan, tools, **options)
    if "handoffs" in features:
        parts = (lambda ctx: model, lambda ctx: tools) if "chosen" in features else (model, tools)
        expert = Agent(*parts, name="expert", instructions=lambda ctx: EXPERT, tool_search=False)
        options["handoffs"] = [expert]
    if "classic" in features:
        planner = create_tool_calling_agent(model, tools, PROMPT)
        return AgentExecutor(agent=planner, tools=tools, handle_parsing_errors=True, **options)
    if "chosen" in features:
        return Agent(lambda ctx: model, lambda ctx: tools, **options)
    return Agent(model, tools, **options)
