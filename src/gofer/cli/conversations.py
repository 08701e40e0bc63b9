"""`gofer conversations`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from gofer.cli.options import add_json_option, add_store_option, store_from
from gofer.cli.output import local_time, one_line, say, show, show_json, show_table
from gofer.cli.status import Action
from gofer.core.errors import StoreError
from gofer.core.messages import AIMessage, Message, ToolMessage, text_of
from gofer.store.store import Store

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
_PAGE = 20


def conversations(parser: ArgumentParser) -> Action:
    """Read and delete stored conversations. With no command, list them."""
    parser.set_defaults(limit=_PAGE, user=None)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, action: Action, summary: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        return sub

    listing = command("list", _list, "list conversations, the most recently used first")
    listing.add_argument("--limit", type=int, default=_PAGE, help=f"(default: {_PAGE})")
    listing.add_argument("--user", metavar="NAME", help="only this user's")
    showing = command("show", _show, "read a whole conversation")
    deleting = command("delete", _delete, "delete a conversation and its runs")
    for each in (showing, deleting):
        each.add_argument("id", metavar="ID")
    for each in (parser, listing, showing):
        add_json_option(each)
    for each in (parser, listing, showing, deleting):
        add_store_option(each)
    return _list


def _list(args: Namespace) -> None:
    store = store_from(args)
    found = store.conversations(args.limit, user=args.user)
    if args.json:
        show_json([asdict(info) for info in found])
    elif found:
        rows = ((info.id, local_time(info.updated_at), str(info.turns)) for info in found)
        show_table(("ID", "LAST USED", "TURNS"), rows)
    else:
        say(f"There are no conversations in {store.name}.")


def _show(args: Namespace) -> None:
    store = store_from(args)
    if not (messages := store.messages(args.id)):
        raise _not_found(store, args.id)
    if args.json:
        show_json([_as_json(message) for message in messages])
        return
    for message in messages:
        if isinstance(message, ToolMessage):
            show(f"< {message.name}: {one_line(message.content)}")
        elif text := text_of(message):
            show(f"{_ROLES[message.type]}: {text}")
        for call in message.all_calls if isinstance(message, AIMessage) else ():
            show(f"> {call['name']} {one_line(call['args'])}")


def _as_json(message: Message) -> dict[str, Any]:
    data: dict[str, Any] = {"role": _ROLES[message.type], "content": message.content}
    if isinstance(message, AIMessage) and message.all_calls:
        data["tool_calls"] = message.all_calls
    if isinstance(message, ToolMessage):
        data["tool_call_id"] = message.tool_call_id
    return data


def _delete(args: Namespace) -> None:
    store = store_from(args)
    # A conversation whose runs all failed or paused has no messages, but those runs quote it.
    if not (store.messages(args.id) or store.runs(conversation=args.id, limit=1)):
        raise _not_found(store, args.id)
    store.delete_conversation(args.id)
    show(f"Deleted conversation {args.id} and its runs.")


def _not_found(store: Store, conversation: str) -> StoreError:
    return StoreError(
        f"There is no conversation {conversation!r} in the store {store.name}. "
        "`gofer conversations` lists them."
    )
