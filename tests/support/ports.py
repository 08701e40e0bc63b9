"""A port for a server that must be told one, or that will be started again on it."""

import atexit
import socket
import sys


def reserved_port():
    """Linux gives nobody else a port that stays bound, yet lets a server with SO_REUSEADDR have it.

    Until one does, a connection to it is refused.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    atexit.register(holder.close)
    if sys.platform != "linux":
        holder.close()
    return port
