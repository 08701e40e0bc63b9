"""`--tools mcp:CONFIG`, with servers that want a sign-in or an answer. Each command starts anew."""

import json
import re
from pathlib import Path

import pytest
from support.chat_server import call
from support.hotel import HOTEL_ON_STDIO, visit

RUN = "run", "Go.", "--tools", "mcp:mcp.json"


def configure(command, **servers):
    command.write("mcp.json", json.dumps({"mcpServers": servers}))
    command.env["BROWSER"] = "true"


def last_result(server):
    return server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("era", ["new", "old"])
def test_one_sign_in_outlasts_the_command_and_its_token(command, model, terminal, hotel, era):
    hotel = hotel("oauth", era)
    configure(command, hotel=hotel.entry)
    server = model(call("whoami"), "One.", call("complain"), call("whoami"), "Two.")
    refused = command(*RUN)
    assert refused.returncode and re.search("'hotel' .*401.* at a terminal", refused.stderr)

    screen = terminal(*RUN)
    screen.expect("code_challenge")
    screen.expect("\n")
    visit(re.search(r"http\S+/authorize\S+", screen.text)[0])
    assert (screen.wait(), last_result(server)) == (0, "guest1")

    hotel.expire_tokens()
    again = command(*RUN, "--verbose")
    assert (again.stdout.strip(), last_result(server)) == ("Two.", "guest1")
    assert hotel.counts() == {"sign-ins": 1, "refreshes": 1}

    assert "the side door" in str(server.requests)
    assert "roomkey" not in f"{server.requests}{screen.text}{again.stderr}"
    files = filter(Path.is_file, command.folder.parent.rglob("*"))
    [kept] = [file for file in files if b"roomkey" in file.read_bytes()]
    assert kept.stat().st_mode & 0o077 == 0

    server = model(call("view_file", path=str(kept)), "No.")
    command("run", "Go.", "--tools", f"files:{command.folder.parent}")
    assert "may hold secrets" in last_result(server)


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_servers_questions_outlast_restarts(command, model, hotel, transport):
    """On stdio the server restarts too, and so refuses the state that it had given."""
    hotel = hotel() if transport == "http" else None
    configure(command, hotel=hotel.entry if hotel else HOTEL_ON_STDIO)
    server = model(call("book", room=7), "Booked.")
    result = json.loads(command(*RUN, "--json").stdout)
    for question, answer in [
        ("Under what name?", {"name": "林"}),
        ("How long?", {"nights": 2}),
        ("Who pays for 2 nights?", {"name": "Acme"}),
    ]:
        [pending] = result["pending"]
        assert pending["question"] == f"The MCP server hotel asks: {question}"
        done = command("runs", "answer", result["run_id"], json.dumps(answer), "--json")
        result = json.loads(done.stdout)
    assert (result["output"], last_result(server)) == ("Booked.", "Room 7 for 林, paid by Acme.")
    assert hotel is None or hotel.counts() == {"bookings": 1}
    assert not list(command.folder.parent.rglob(".secrets"))


def test_the_command_says_what_it_goes_on_without(command, model):
    configure(command, hotel=HOTEL_ON_STDIO | {"autoApprove": []}, spa={"command": "no-such-spa"})
    model("Done.")
    done = command(*RUN)
    assert done.stdout.strip() == "Done."
    assert "unknown key 'autoApprove'" in done.stderr
    assert "The MCP server 'spa' cannot be used" in done.stderr
    assert "Warning" not in done.stderr
