"""A network with nothing but a loopback, on which the commands of one run reach each other."""

import os
import subprocess
import weakref
from pathlib import Path

from gofer.toolkits.shell.environment import BWRAP, NSENTER
from gofer.toolkits.shell.process import Launch


class Loopback:
    """Bubblewrap makes the namespaces, and open handles keep them after it has ended.

    Raises OSError where that is not allowed.
    """

    def __init__(self) -> None:
        if NSENTER is None:
            raise FileNotFoundError("nsenter is not on PATH")
        self._handles: dict[str, int] = {}
        words = [str(BWRAP), "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]
        maker = Launch([*words, "/bin/sh", "-c", "echo $$; read line"], Path("/"), {})
        with maker.start(stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            assert child.stdout
            if not (pid := child.stdout.readline().decode().strip()):
                raise OSError("bubblewrap cannot make a user namespace")
            for kind in "user", "net":
                self._handles[kind] = os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)
                weakref.finalize(self, os.close, self._handles[kind])
        trial = Launch(self.joined([*words, "/bin/sh", "-c", ":"]), Path("/"), {})
        with trial.start(stderr=subprocess.DEVNULL) as child:
            if child.wait():
                raise OSError("bubblewrap cannot start inside a user namespace")

    def joined(self, command: list[str]) -> list[str]:
        """Make a command run on this network, or else not at all.

        A fork of this process cannot be relied on to join it: that takes a single thread, and
        libraries such as OpenTelemetry start theirs again in every child.
        """
        spaces = [f"--{kind}=/proc/{os.getpid()}/fd/{n}" for kind, n in self._handles.items()]
        return [str(NSENTER), "--preserve-credentials", *spaces, *command]
