"""A batch's results file. It is a view of the store, so it can always be written again."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import file_digest, sha256
from io import BufferedRandom
from itertools import count
from pathlib import Path
from typing import Any

from gofer.batch.questions import JSON_SUFFIXES
from gofer.core.errors import UsageError
from gofer.reading.tables import csv_line
from gofer.store.sqlite import is_store_file

DELIMITERS = {".csv": ",", ".tsv": "\t"}
# A signed number, a phone number or a handle. No formula made of these can call anything.
_HARMLESS = re.compile(r"[-+@]([\w.,%$€£¥+-]*|[\d .,%-]*)")


class ResultsFile:
    """Writes rows from the top. What the file already has right is left untouched.

    A small file beside it holds the batch's id and a digest of what gofer last wrote. If the
    results differ from that, a person has edited them, and they are copied before any is replaced.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (*DELIMITERS, *JSON_SUFFIXES) or is_store_file(path):
            raise UsageError(f"Results cannot go to {path}. Name a .csv or .jsonl file.")
        if not path.parent.is_dir():
            raise UsageError(f"There is no folder {path.parent} for the results. Make it.")
        self.path, self._record = path, path.with_name(f"{path.name}.batch")
        self.copy: Path | None = None
        """Where the file was copied, if it had to be."""
        self._delimiter = DELIMITERS.get(path.suffix.lower())
        self._written = sha256()
        self._is_own = self._is_changed = False

    def earlier_id(self) -> str | None:
        """The id of the batch that wrote the file, if there is one."""
        words = self._recorded()
        if not self.path.exists() or not (words or self.path.stat().st_size):
            return None
        if not words:
            raise UsageError(
                f"{self.path} exists, and {self._record} does not. "
                "Delete it, or give another --output."
            )
        return words[0]

    def numbers(self, batch_id: str) -> Iterator[int]:
        """The rows for which it names a run."""
        with self.path.open("rb") as file:
            named = (re.findall(rb"%b-(\d+)" % batch_id.encode(), line) for line in file)
            yield from (int(found[-1]) for found in named if found)

    @contextmanager
    def opened(
        self, batch_id: str, columns: Iterable[str], fields: Sequence[str], keep_earlier: bool
    ) -> Iterator[None]:
        """`columns` are the questions' own, and `fields` follow them.

        With `keep_earlier`, another batch's results are copied even if nobody has edited them.
        """
        self._fields = fields
        self._columns = [*map(self._renamed, columns), *fields]
        earlier_id, digest, *_ = [*self._recorded(), "", ""]
        with self._open() as self._file:
            self._is_own = file_digest(self._file, "sha256").hexdigest() == digest
            self._file.seek(0)
            if batch_id != earlier_id:
                self._is_own &= not keep_earlier
                self._cut()
                self._record.write_text(f"{batch_id}\n")
            try:
                if self._delimiter:  # without the byte order mark, Excel garbles UTF-8
                    self._put("\ufeff" + self._line(self._columns))
                yield
            finally:
                if self._is_changed:
                    self._record.write_text(f"{batch_id}\n{self._written.hexdigest()}\n")

    def add(self, cells: dict[str, Any], outcome: dict[str, Any]) -> None:
        result = {self._renamed(name): cell for name, cell in cells.items()}
        result |= dict.fromkeys(self._fields) | outcome
        if self._delimiter:
            self._put(self._line(map(result.get, self._columns)))
        else:
            self._put(json.dumps(result, ensure_ascii=False, default=str) + "\n")

    def end(self) -> None:
        self._cut()

    def _line(self, values: Iterable[object]) -> str:
        """The user's own cells stay as they were, unless a spreadsheet could run them."""
        cells = (
            f'"{value}"'
            if name not in self._fields and isinstance(value, str) and _HARMLESS.fullmatch(value)
            else csv_line([value]).removesuffix("\r\n")
            for name, value in zip(self._columns, values, strict=True)
        )
        return str(self._delimiter).join(cells) + "\r\n"

    def _open(self) -> BufferedRandom:
        try:
            if not self.path.exists():
                self.path.touch()
            return self.path.open("r+b")
        except OSError as error:
            raise UsageError(
                f"Cannot write {self.path}: {error.strerror}. Close it, if Excel has it open."
            ) from None

    def _recorded(self) -> list[str]:
        return self._record.read_text().split() if self._record.exists() else []

    def _renamed(self, name: str) -> str:
        return f"input_{name}" if name.removeprefix("input_") in self._fields else name

    def _put(self, text: str) -> None:
        data, place = text.encode(errors="backslashreplace"), self._file.tell()
        if (found := self._file.read(len(data))) != data:
            self._file.seek(place)
            if not data.startswith(found):  # as it does after a write that was cut short
                self._cut()
            self._file.write(data)
            self._file.flush()
            self._is_changed = True
        self._written.update(data)

    def _cut(self) -> None:
        """Drop the rest of the file."""
        place = self._file.tell()
        if self._file.read(1) and not self._is_own:
            names = (self.path.with_stem(f"{self.path.stem}.earlier-{n}") for n in count(1))
            self.copy = next(name for name in names if not name.exists())
            shutil.copy2(self.path, self.copy)
        self._file.seek(place)
        self._file.truncate()
        self._is_changed = True
