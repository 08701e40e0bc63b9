"""A network with nothing but a loopback, on which the commands of one run reach each other."""

import ctypes
import os
import subprocess
import weakref
from pathlib import Path

from gofer.toolkits.shell.environment import BWRAP
from gofer.toolkits.shell.process import Launch


class Loopback:
    """Bubblewrap makes the namespaces, and open handles keep them after it has ended.

    Raises OSError where that is not allowed.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._handles: list[int] = []
        words = [str(BWRAP), "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]
        maker = Launch([*words, "/bin/sh", "-c", "echo $$; read line"], Path("/"), {})
        with maker.start(stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            assert child.stdout
            if not (pid := child.stdout.readline().decode().strip()):
                raise OSError("bubblewrap cannot make a user namespace")
            # Joining the user namespace first gives the right to join the network's.
            for kind in "user", "net":
                handle = os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)
                weakref.finalize(self, os.close, handle)
                self._handles.append(handle)
        trial = Launch([*words, "/bin/sh", "-c", ":"], Path("/"), {}, self.join)
        try:
            with trial.start(stderr=subprocess.DEVNULL) as child:
                if child.wait():
                    raise OSError("bubblewrap cannot start inside a user namespace")
        except subprocess.SubprocessError as error:
            raise OSError("its namespaces cannot be joined") from error

    def join(self) -> None:
        """Call this in a child. If it fails the child must not go on, for it has the network."""
        for handle in self._handles:
            if self._libc.setns(handle, 0):
                raise OSError(ctypes.get_errno(), "setns failed")
