"""The MCP server of toolkits/mcp_hotel.py, on HTTP or as an entry that starts it."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

SCRIPT = str(Path(__file__).parents[1] / "toolkits/mcp_hotel.py")
HOTEL_ON_STDIO = {"command": sys.executable, "args": [SCRIPT, "stdio"]}


def visit(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return response.read()


class Hotel:
    def __init__(self, *options):
        command = [sys.executable, SCRIPT, "http", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().strip()
        self.entry = {"url": f"{self.url}/mcp"}

    def counts(self):
        return json.loads(visit(f"{self.url}/counts"))

    def expire_tokens(self):
        visit(f"{self.url}/expire")

    def forget_sessions(self):
        visit(f"{self.url}/forget")


@pytest.fixture
def hotel():
    opened = []

    def start(*options):
        opened.append(Hotel(*options))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.communicate()
