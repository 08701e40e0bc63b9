import os
import re
import select
import struct
import time

import pytest

OFFICE = '''
import os
import time
from datetime import datetime, timedelta
from pathlib import Path

from gofer import Context, Wait, tool


def _note(text):
    with open("effects.txt", "a", encoding="utf-8") as file:
        print(text, file=file)


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


@tool(needs_approval=True)
def pay(amount: int) -> str:
    """Pay a bill."""
    _note(f"paid {amount}")
    return f"paid {amount}"


@tool
def crash() -> str:
    """Take effect and, the first time, die before saying so."""
    first = not Path("effects.txt").exists()
    _note("mailed")
    if first:
        os.kill(os.getpid(), 9)
    return "mailed"


@tool
def hang() -> str:
    """Never end."""
    print("hanging")
    while True:
        time.sleep(0.05)


@tool
def hold() -> str:
    """Work until the file `go` appears."""
    print("holding")
    while not Path("go").exists():
        time.sleep(0.02)
    Path("go").unlink()
    return "held"


@tool
def nap(seconds: float) -> Wait:
    """Wait for a while."""
    return Wait.until(datetime.now() + timedelta(seconds=seconds))


@tool
def render(ctx: Context) -> Wait:
    """Have a video made."""
    ctx.emit({"stage": "queued"})
    Path("token").write_text(ctx.reply_token)
    return Wait.result()


@tool(parallel=True)
def how_many() -> Wait:
    """Ask for a number."""
    return Wait.question("How many?", {"type": "integer"})
'''


@pytest.fixture
def model(command, chat_server):
    """Script the model that the command uses by default."""

    def script(*replies, **options):
        server = chat_server(*replies, **options)
        command.env |= {**server.env, "GOFER_MODEL": "openai:m", "no_proxy": "127.0.0.1"}
        return server

    return script


@pytest.fixture
def effects(command):
    """Write office.py, and return a function that lists what its tools have done."""
    command.write("office.py", OFFICE)
    return lambda: "".join(f.read_text() for f in command.folder.glob("effects.txt")).splitlines()


class Terminal:
    """The command on a pseudo-terminal. `raw` is all that it has written."""

    def __init__(self, command, words):
        fcntl, termios = map(pytest.importorskip, ("fcntl", "termios"))  # not on Windows
        self.fd, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        self.process = command.start(
            *words,
            env={"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),  # so that Ctrl-C is a signal
        )
        os.close(theirs)
        self.raw, self._seen = b"", 0

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self.raw.decode(errors="ignore"))

    def expect(self, wanted):
        """Wait for text that comes after the last that was expected."""
        deadline = time.monotonic() + 60
        while (found := self.text.find(wanted, self._seen)) < 0:
            assert time.monotonic() < deadline and self._read(), f"{wanted!r} is not in {self.text}"
        self._seen = found + len(wanted)

    def answer(self, prompt, keys):
        self.expect(prompt)
        self.press(keys)

    def press(self, keys):
        os.write(self.fd, keys.encode())

    def wait(self):
        deadline = time.monotonic() + 60
        while self._read():
            assert time.monotonic() < deadline, self.text
        return self.process.wait(60)

    def _read(self):
        try:
            piece = os.read(self.fd, 65536) if select.select([self.fd], [], [], 1)[0] else None
        except OSError:  # how Linux says that the other end has closed
            return False
        self.raw += piece or b""
        return piece != b""


@pytest.fixture
def terminal(command):
    opened = []

    def start(*words):
        opened.append(Terminal(command, words))
        return opened[-1]

    yield start
    for each in opened:
        os.close(each.fd)
