"""`gofer worker`."""

import asyncio
import logging
import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable

from gofer.cli.options import AgentOptions, add_agent_options
from gofer.cli.output import say
from gofer.cli.saved_options import origin_of
from gofer.cli.status import Action
from gofer.cli.temporal import add_temporal_options, connect


def worker(parser: ArgumentParser) -> Action:
    """Work on runs that are handed to Temporal. Start as many workers as you like, on any
    machines. On SIGTERM or Ctrl-C a worker finishes the calls in progress, then stops."""
    add_agent_options(parser, positional=True)
    add_temporal_options(parser, required=True)
    add_concurrency_option(parser, 64)
    return _work


def _work(args: Namespace) -> None:
    agent = AgentOptions.of(args).build()
    workers = connect(args, agent)
    from gofer.runners.temporal.worker import work

    async def main() -> None:
        stop = asyncio.Event()
        on_signal(stop.set)
        say(f"Working on the task queue {workers.task_queue}, {args.concurrency} runs at once.")
        await work(agent, workers.temporal, origin_of(args), args.concurrency, stop)

    logging.basicConfig(format="%(asctime)s %(message)s")
    asyncio.run(main())


def add_concurrency_option(parser: ArgumentParser, default: int) -> None:
    def count(text: str) -> int:
        if not (text.isdecimal() and 1 <= int(text) <= 10_000):
            raise ArgumentTypeError("give a whole number from 1 to 10000")
        return int(text)

    about = f"runs at once (default: {default})"
    parser.add_argument("--concurrency", type=count, default=default, metavar="N", help=about)


def on_signal(stop: Callable[[], object]) -> None:
    """Call `stop` on the running loop at the first SIGINT or SIGTERM. A second ends the process."""
    loop, numbers = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)

    def first(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)
            loop.call_soon_threadsafe(
                say, "Finishing the calls in progress. To quit now, signal again."
            )

    for number in numbers:
        signal.signal(number, first)
