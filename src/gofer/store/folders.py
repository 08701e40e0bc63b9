"""The folders on disk that belong to a conversation, or to a run that has none, and go with it."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from gofer.core.errors import StoreError


def new_folder_name() -> str:
    return os.urandom(16).hex()


def remove_folder(root: str, name: str) -> None:
    folder = Path(root, name)
    if not re.fullmatch("[0-9a-f]{32}", name):  # a store may have come from anybody
        return
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # commands leave things read-only, as Git and Go do
        _unlock(folder)
        for above, folders, files in os.walk(folder):
            for each in folders + files:
                _unlock(Path(above, each))
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise StoreError(
                f"The runs are deleted, but not their folder {folder} ({error}). "
                "The next deletion or prune tries again."
            ) from None


def _unlock(path: Path) -> None:
    with suppress(OSError):
        if not path.is_symlink():
            path.chmod(0o700)
