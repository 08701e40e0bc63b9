"""Matching names against many globs, quickly enough for every file of a large folder."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cache

Test = Callable[[str], bool]

_WILDCARD = re.compile(r"[*?[\\]")


def any_of(globs: Iterable[str]) -> Test:
    """Make a test of a name, in any letter case. Most globs need no regex, which is slow."""
    names, starts, ends, others = set(), [], [], []
    for glob in map(str.casefold, globs):
        if not _WILDCARD.search(glob):
            names.add(glob)
        elif glob[-1] == "*" and not _WILDCARD.search(glob[:-1]):
            starts.append(glob[:-1])
        elif glob[0] == "*" and not _WILDCARD.search(glob[1:]):
            ends.append(glob[1:])
        else:
            others.append(glob)
    prefixes, suffixes = tuple(starts), tuple(ends)
    rest = re.compile("|".join(map(translate, others)) or "(?!)").match

    def test(name: str) -> bool:
        name = name.casefold()
        return (
            name in names
            or name.startswith(prefixes)
            or name.endswith(suffixes)
            or bool(rest(name))
        )

    return test


class Gitignore:
    """A `.gitignore` file, under those of the folders above it.

    Paths count from the top folder and have forward slashes. A folder's ends with one.
    """

    def __init__(self, folder: str, text: str, outer: "Gitignore | None") -> None:
        from pathspec import GitIgnoreSpec

        lines = text.splitlines()
        self._folder, self._outer = folder, outer
        self._spec = GitIgnoreSpec.from_lines(lines)
        self._globs: dict[str, list[str]] = dict(outer._globs) if outer else {}
        """The last part of each pattern, by the folder that all of its matches are under."""
        for line in lines:
            if line.strip() and not line.startswith(("#", "!")):
                above, _, last = line.rstrip().rstrip("/").rpartition("/")
                fixed = _WILDCARD.split(f"{above}/".lstrip("/"))[0]
                under = folder + fixed[: fixed.rfind("/") + 1]
                is_plain = "\\" not in line and "[:" not in line and line == line.lstrip()
                glob = last.replace("[^", "[!") if is_plain else "*"
                self._globs[under] = [*self._globs.get(under, ()), glob]
        self._test = cache(lambda folders: any_of(g for each in folders for g in self._globs[each]))

    def suspects_in(self, folder: str) -> Test:
        """Make a quick test that each ignored name in a folder passes, and few others."""
        return self._test(tuple(filter(folder.startswith, self._globs)))

    def has(self, path: str) -> bool:
        verdict = self._spec.check_file(path.removeprefix(self._folder)).include
        return bool(self._outer and self._outer.has(path)) if verdict is None else verdict


def chosen_by(glob: str, start: str) -> Test:
    """Read a model's list of globs, which count from the top folder or from `start`."""
    from pathspec import GitIgnoreSpec

    listed = re.split(r",(?![^{]*})", glob.replace("\\", "/").lower())
    globs = [one for each in listed for one in _without_braces(each.strip().removeprefix("./"))]
    wanted = GitIgnoreSpec.from_lines([one for one in globs if one[:1] != "!"] or ["*"])
    unwanted = GitIgnoreSpec.from_lines(one[1:] for one in globs if one[:1] == "!")

    def test(path: str) -> bool:
        spellings = {path.lower(), path.removeprefix(start).lower()}
        if not any(map(wanted.match_file, spellings)):
            return False
        return not (unwanted and any(map(unwanted.match_file, spellings)))

    return test


def _without_braces(glob: str) -> list[str]:
    if not (found := re.fullmatch(r"(.*?){([^{}]*)}(.*)", glob)):
        return [glob]
    return [
        found[1] + one + end for one in found[2].split(",") for end in _without_braces(found[3])
    ]
