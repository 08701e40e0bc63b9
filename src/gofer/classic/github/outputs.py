"""GitHub's objects as text for a model."""

import sys
from collections.abc import Iterable
from typing import Any

from gofer.core.text import shorten
from gofer.toolkits.bounds import cut_lines, note

MAX_ITEMS = 1_000
"""Each hundred items of a list cost one request to GitHub."""


def listing(items: Iterable[str]) -> str:
    return cut_lines(items, "Search for the others.", sys.maxsize, MAX_ITEMS)


def author(item: Any) -> str:
    return str((item["user"] or {}).get("login", "a deleted user"))


def headline(issue: Any) -> str:
    facts = [issue["state"], f"by {author(issue)}"]
    if "pull_request" in issue:
        facts.insert(0, "pull request")
    labels = (label if isinstance(label, str) else label.get("name") for label in issue["labels"])
    facts += filter(None, labels)
    return f"#{issue['number']} {issue['title']} ({', '.join(facts)})"


def diff(file: Any) -> str:
    status = file["status"]
    if old := file.get("previous_filename"):
        status += f" from {old}"
    patch = file.get("patch", "[No diff: it is binary, too large or only renamed.]")
    return f"{file['filename']} ({status}, +{file['additions']} -{file['deletions']})\n{patch}\n"


def line_comment(comment: Any) -> str:
    place = comment["path"]
    if line := comment.get("line"):
        place += f", line {line}"
    elif line := comment.get("original_line"):
        place += f", line {line} of an earlier commit"
    return f"\nComment by {author(comment)} on {place}:\n{comment['body']}"


def fragment(match: Any) -> str:
    return shorten(" ".join(match.get("fragment", "").split()), 200)


def results(lines: Iterable[str], found: Any) -> str:
    advice = "Search with more words."
    text = cut_lines(lines, advice)
    if found["incomplete_results"]:
        unfinished = note("GitHub's search ran out of time, so it is incomplete", "Search again.")
        return f"{text}\n{unfinished}".lstrip()
    if not text:
        return "Nothing was found. Search again with fewer or different words."
    if (total := found["total_count"]) > len(found["items"]):
        return f"{text}\n{note(f'there are {total:,} results', advice)}"
    return text


def release_line(release: Any) -> str:
    date = (release["published_at"] or "draft")[:10]
    return f"{release['tag_name']} ({date}) {release['name'] or ''}".strip()


def notes(release: Any) -> str:
    return f"{release_line(release)}\n\n{release.get('body') or '(No notes.)'}"
