"""What a model may reach in a folder: nothing outside it, no secret and no store.

Every toolkit that opens files for a model asks this module first, and then opens the path that it
was given through `opening`.
"""

# Walking a large folder is several times quicker on strings than on paths.
# ruff: noqa: PTH113, PTH114, PTH116, PTH118, PTH119

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path

from gofer.core.errors import ToolException, UsageError
from gofer.reading import UnreadableFile
from gofer.store.sqlite import is_store_file, open_store_files
from gofer.toolkits.globs import Test, any_of
from gofer.toolkits.opening import read, read_resolved
from gofer.toolkits.walk import GENERATED, marked, walk

AGENTS_FILE, SKILL_FILE, SKILLS_FOLDER = "AGENTS.md", "SKILL.md", ".agents/skills"

skills_in_use: set[Path] = set()
"""The skills that this process has read, and the folders that hold them."""
approved_writes = Counter[Path]()
"""How often the file tools have written each file of instructions, which takes an approval."""

Found = tuple[str, Callable[[], bytes]]
"""A file's path from the root, and a way to read it that holds until the next file is found."""


def _any_of(globs: str) -> Test:
    return any_of(globs.split())


_SECRET_FILE = _any_of(
    """.env .env[._-]* *.env *.env.local .envrc .flaskenv .dev.vars
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    .netrc _netrc .pgpass pgpass.conf .my.cnf .npmrc .pypirc .git-credentials .htpasswd .s3cfg
    .boto .ossutilconfig .vault-token .dockercfg kubeconfig *.kubeconfig *.tfvars *.tfstate
    *.tfstate.backup .bash_history .zsh_history credentials .credentials .secrets
    *credentials.json credentials.toml credentials.y*ml credentials.ini credentials.csv
    secrets.json *secrets.toml secrets.y*ml secrets.ini client_secret*.json token.json
    service[_-]account*.json *accesskey*.csv"""
)
_PUBLIC_FILE = _any_of("*.pub *.example *.sample *.template *.dist *.example.* *.sample.*")
_SECRET_FOLDER = _any_of(".ssh .gnupg .aws .azure .aliyun .kube .secrets .password-store")
_SECRET_PATH = _any_of("*/.docker/config.json */.config/gh/hosts.yml */.config/gcloud/*")
_INSTRUCTIONS = any_of([AGENTS_FILE, SKILL_FILE])

# A private key can have any name, so small files with these suffixes, or with none, are
# recognised by their content.
_KEY_SUFFIXES = (".pem", ".crt", ".asc", ".priv", ".json", ".txt", ".bak", ".old")
_KEY_FILE_BYTES = 32_000
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+(?:[\w+/]{20}|[\w-]+: )")
_GIT_LOGIN = re.compile(rb"(?i)https?://(?:[^/\s@]+:[^/\s@]+|[\w-]{30,})@|authorization:")


class Folder:
    """A folder that a model works in.

    Secrets and stores are hidden, `.git` is read-only, and skills and `AGENTS.md` are guarded.
    `allow` lifts that for the names or paths that match its glob patterns, except for a store.
    """

    def __init__(self, root: str | Path = ".", allow: str | Iterable[str] = ()) -> None:
        self.root = Path(root).expanduser().resolve()
        if not self.root.is_dir():
            raise UsageError(f"{root} is not a folder. Name one that exists.")
        self.allow = [allow] if isinstance(allow, str) else list(allow)

    @property
    def holds_home(self) -> bool:
        """Whether this is the user's home or above it, where no list can name every secret."""
        return Path.home().resolve().is_relative_to(self.root)

    def resolve(self, path: str | Path, *, write: bool = False) -> Path:
        """Return the real place of a model's path, or raise `ToolException` if it is off limits."""
        given = self.root / str(path).strip()
        try:
            real = given.resolve()
            # At a loop of links `resolve` gives up, and leaves those after it unresolved.
            inside = real.is_relative_to(self.root) and not any(
                part.is_symlink() for part in (real, *real.parents)
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise ToolException(f"Cannot use {path}: {error}.") from None
        if not inside:
            raise ToolException(f"{path} is outside the working folder. Use a path inside it.")
        if is_store_file(real):
            raise ToolException(f"{path} belongs to a store of runs, which no tool may open.")
        if self._is_secret(given) or self._is_secret(real) or self._is_alias(real):
            raise ToolException(
                f"{path} may hold secrets, so it is hidden. Only the user can allow it."
            )
        if write and self._is_git(real):
            raise ToolException(f"{path} is Git's own, so it is read-only.")
        # Approval goes by the path as it is written, for a link can change between the two.
        written = self._as_written(path)
        if write and real != written and self._instructs(real) and not self._is_named(written):
            name = real.relative_to(self.root).as_posix()
            raise ToolException(f"{path} leads to {name}, which is guarded. Use that path.")
        return real

    def instructs(self, path: str | Path) -> bool:
        """Whether a model's path is part of a skill, or is an `AGENTS.md`. A model obeys those, so
        it must not change one unasked."""
        written = self._as_written(path)
        return written.is_relative_to(self.root) and self._instructs(written)

    def _as_written(self, path: str | Path) -> Path:
        return Path(os.path.normpath(self.root / str(path).strip()))

    def _instructs(self, path: Path) -> bool:
        return not self._is_allowed(path) and (
            self._is_named(path)
            or any(map(self._holds_skills, path.parents))
            or any(
                os.path.realpath(folder / AGENTS_FILE) == str(path)  # it is often a link
                for folder in path.parents
            )
        )

    def _is_named(self, path: Path) -> bool:
        """Whether its name alone makes a change to it wait for approval."""
        is_guarded = path.is_relative_to(self.root) and not self._is_allowed(path)
        return is_guarded and _INSTRUCTIONS(path.name.strip().rstrip(". "))

    def scan(
        self, start: Path | None = None, *, gitignore: bool = False, chosen: Test | None = None
    ) -> Iterator[Found]:
        """Yield the files that may be read, in a steady order, under the root or a resolved path.

        Links and folders such as `.git` and `node_modules` are passed over.
        """
        start = start or self.root
        if not start.is_dir():
            if start.is_file():
                yield start.relative_to(self.root).as_posix(), partial(read_resolved, start)
            return
        protected = cache(self.protected)
        for opened, folder, entries, has_store in walk(self.root, start, gitignore):
            all_suspect = has_store or self._may_be_secret(folder)
            for entry in entries:
                name = entry.name
                if not entry.is_file(follow_symlinks=False) or (
                    chosen and not chosen(folder + name)
                ):
                    continue
                # The full test takes far longer than reading a file, so few are put to it.
                if (all_suspect or _SECRET_FILE(name)) and self._is_hidden(opened.path / name):
                    continue
                contents = partial(opened.read, name)
                with suppress(OSError, UnreadableFile):  # whoever reads it will say so
                    status = opened.stat(name)
                    if status.st_nlink > 1 and protected().get(opened.path / name) is False:
                        continue
                    if _may_hold_a_key(name, status.st_size):
                        contents = partial(bytes, data := contents())
                        if _PRIVATE_KEY.search(data) and self._is_hidden(opened.path / name):
                            continue
                yield folder + name, contents

    def files(self) -> list[Path]:
        """List the paths that `scan` finds."""
        return [self.root / name for name, _ in self.scan()]

    def folders(self) -> list[Path]:
        """List the folders that `files` looks in, and those next to them that it passes over."""
        return [self.root] + [
            opened.path / entry.name
            for opened, _, entries, _ in walk(self.root, self.root)
            for entry in entries
            if entry.is_dir(follow_symlinks=False)
        ]

    def top(self) -> list[str]:
        """Name what is at the top and is not hidden, generated or ignored. A folder has a slash."""
        for _, _, entries, has_store in walk(self.root, self.root, gitignore=True):
            return [
                marked(entry)
                for entry in entries
                if not (entry.name.startswith(".") or entry.name in GENERATED)
                and not (
                    (has_store or _is_suspect(entry, str(self.root / entry.name)))
                    and self._is_hidden(self.root / entry.name)
                )
            ]
        return []

    def protected(self) -> dict[Path, bool]:
        """Find all that a sandbox must guard here: each real path, and whether it may be read."""
        found: dict[Path, bool] = {}
        by_inode: dict[int, list[str]] = {}
        for opened, folder, entries, has_store in walk(self.root, self.root):
            all_suspect = has_store or self._may_be_secret(folder)
            above = os.path.join(opened.path, "")
            for entry in entries:
                whole = above + entry.name
                if entry.is_file(follow_symlinks=False) and entry.inode():  # some drives have none
                    by_inode.setdefault(entry.inode(), []).append(whole)
                if all_suspect or _is_suspect(entry, whole):
                    found |= self.protected_at(Path(whole))
        for skills in tuple(skills_in_use):
            if skills.is_relative_to(self.root) and skills.is_dir():
                found = self._as_skills(skills) | found
        for path in [*found, *open_store_files()]:
            with suppress(OSError):
                links = filter(path.samefile, by_inode.get(path.stat().st_ino, []))
                found |= dict.fromkeys(map(Path, links), found.get(path, False))
        return found

    def protected_at(self, path: Path) -> dict[Path, bool]:
        """The same for one name in a folder."""
        with suppress(OSError, RuntimeError):  # a link that leads nowhere
            if self._is_hidden(path):
                return {path.resolve(strict=True): False}
            if path.name.lower() == ".git" and self._is_git(path):
                return {path.resolve(strict=True): True} | self.protected_at(path / "config")
            if _INSTRUCTIONS(path.name) and not self._is_allowed(path):
                real = path.resolve(strict=True)
                return {real: not self._is_hidden(real)} | self._as_skills(path.parent)
        return {}

    def _as_skills(self, folder: Path) -> dict[Path, bool]:
        is_guarded = self._holds_skills(folder) and not self._is_allowed(folder)
        return {folder: not self._is_hidden(folder)} if is_guarded else {}

    def _holds_skills(self, folder: Path) -> bool:
        """The working folder as a whole counts only if it is a skill that is in use."""
        is_skill, is_in_use = os.path.isfile(folder / SKILL_FILE), folder in skills_in_use
        return (is_skill or is_in_use) if self.root in folder.parents else (is_skill and is_in_use)

    def _may_be_secret(self, folder: str) -> bool:
        """Whether a folder's files may be secrets whatever their names."""
        if (
            "/.docker/" in (whole := f"{self.root.as_posix()}/{folder}".casefold())
            or "/.config/" in whole
        ):
            return True
        return "." in folder and any(map(_SECRET_FOLDER, folder.split("/")))

    def _is_hidden(self, path: Path) -> bool:
        return is_store_file(path) or self._is_secret(path)

    def _is_secret(self, path: Path) -> bool:
        if _PUBLIC_FILE(path.name):
            return False
        secret = (
            any(map(_SECRET_FOLDER, path.parts[len(self.root.parts) :]))
            or _SECRET_PATH(path.as_posix())
            or (_SECRET_FILE(path.name) and not path.is_dir())  # .env may be a virtualenv
            or _holds_a_key(str(path))
        )
        return bool(secret) and not self._is_allowed(path)

    def _is_git(self, path: Path) -> bool:
        return ".git" in map(str.lower, path.parts) and not self._is_allowed(path)

    def _is_allowed(self, path: Path) -> bool:
        return any(
            fnmatch(part.name, pattern) or fnmatch(str(part), str(self.root / pattern))
            for part in (path, *path.parents)
            if part not in (self.root, *self.root.parents)
            for pattern in self.allow
        )

    def _is_alias(self, path: Path) -> bool:
        """Whether it is a hard link to a hidden file."""
        return link_count(path) > 1 and self.protected().get(path) is False


def link_count(path: Path) -> int:
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_nlink
    return 0


def _is_suspect(entry: os.DirEntry[str], path: str) -> bool:
    """A quick test that all guarded files pass, and few others. The full one takes far longer."""
    name = entry.name
    return (
        entry.is_symlink()
        or name.startswith(".")
        or _SECRET_FILE(name)
        or _INSTRUCTIONS(name)
        or _holds_a_key(path)
    )


def _may_hold_a_key(name: str, size: int) -> bool:
    name = name.lower().lstrip(".")
    return 0 < size < _KEY_FILE_BYTES and (name.endswith(_KEY_SUFFIXES) or "." not in name)


def _holds_a_key(path: str) -> bool:
    name = os.path.basename(path)
    if not _may_hold_a_key(name, 1):
        return False
    with suppress(OSError, UnreadableFile):
        status = os.stat(path)
        # A hard link to a store must not be opened, and `protected` finds one by its inode.
        if status.st_nlink > 1 and is_store_file(Path(path)):
            return False
        if stat.S_ISREG(status.st_mode) and _may_hold_a_key(name, status.st_size):
            sign = _GIT_LOGIN if path.endswith(f".git{os.sep}config") else _PRIVATE_KEY
            return bool(sign.search(read(os.path.realpath(path) if os.path.islink(path) else path)))
    return False
