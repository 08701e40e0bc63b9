"""Optional dependencies, and the command that installs a missing one."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gofer.core.errors import MissingExtra


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into an error that says how to install gofer's `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs gofer's '{extra}' extra ({error.name} is missing). "
            f"Install it with:\n  {install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """Name the place that gofer was installed from, for it is on no package index."""
    from importlib import metadata, util

    try:
        origin = json.loads(metadata.distribution("gofer").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url = origin.get("url", "file:///path/to/gofer")
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if util.find_spec("pip"):
        words = [sys.executable, "-m", "pip", "install"]
    else:
        words = ["uv", "pip", "install", "--python", sys.executable]
    if origin.get("dir_info", {}).get("editable"):
        return shlex.join([*words, "-e", f"{url}#egg=gofer[{extra}]"])
    return shlex.join([*words, f"gofer[{extra}] @ {url}"])
