"""Issues, pull requests, files, branches, search and releases of one GitHub repository."""

import re
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, Self

from gofer.classic.github.inputs import read_ref
from gofer.classic.github.wrapper import GitHubAPIWrapper
from gofer.core.calls import Step
from gofer.core.context import Context
from gofer.parsing.coerce import find_tool
from gofer.tools.arguments import read_arguments
from gofer.tools.decorator import tool
from gofer.tools.tool import Approval, Tool, ToolOptions

__all__ = ["GitHubAPIWrapper", "GitHubToolkit"]

_SWITCHED = re.compile(
    r"The active branch is now (\S+)\.|Created (\S+), which is now the active .*"
)

_READS: ToolOptions = {"idempotent": True}
_WRITES: ToolOptions = {"parallel": False}
_SWITCHES: ToolOptions = {"idempotent": True, "parallel": False}  # later calls depend on it

# Classic's names, modes and order, by which programs pick tools. Providers get a legal alias.
_TOOLS = {
    "Get Issues": ("get_issues", _READS),
    "Get Issue": ("get_issue", _READS),
    "Comment on Issue": ("comment_on_issue", _WRITES),
    "List open pull requests (PRs)": ("list_open_pull_requests", _READS),
    "Get Pull Request": ("get_pull_request", _READS),
    "Overview of files included in PR": ("list_pull_request_files", _READS),
    "Create Pull Request": ("create_pull_request", _WRITES),
    "List Pull Requests' Files": ("list_pull_request_files", _READS),
    "Create File": ("create_file", _WRITES),
    "Read File": ("read_file", _READS),
    "Update File": ("update_file", _WRITES),
    "Delete File": ("delete_file", _WRITES),
    "Overview of existing files in Main branch": ("list_files_in_main_branch", _READS),
    "Overview of files in current working branch": ("list_files_in_bot_branch", _READS),
    "List branches in this repository": ("list_branches_in_repo", _READS),
    "Set active branch": ("set_active_branch", _SWITCHES),
    "Create a new branch": ("create_branch", _WRITES),
    "Get files from a directory": ("get_files_from_directory", _READS),
    "Search issues and pull requests": ("search_issues_and_prs", _READS),
    "Search code": ("search_code", _READS),
    "Create review request": ("create_review_request", _WRITES),
}
_RELEASE_TOOLS = {
    "Get latest release": ("get_latest_release", _READS),
    "Get releases": ("get_releases", _READS),
    "Get release": ("get_release", _READS),
}


@dataclass
class GitHubToolkit:
    tools: list[Tool]

    @classmethod
    def from_github_api_wrapper(
        cls,
        github_api_wrapper: GitHubAPIWrapper,
        include_release_tools: bool = False,
        *,
        needs_approval: Approval = False,
    ) -> Self:
        """Make a tool of each operation. A read-only wrapper gives none that write."""
        wanted = _TOOLS | _RELEASE_TOOLS if include_release_tools else _TOOLS
        tools: list[Tool] = []
        switches: list[Tool] = []
        for name, (mode, options) in wanted.items():
            if not (github_api_wrapper.read_only and options is _WRITES):
                make = tool(name, **options | {"needs_approval": needs_approval})
                tools.append(make(_in_a_run(github_api_wrapper, mode, switches)))
                vars(tools[-1])["mode"] = mode
                if mode in ("create_branch", "set_active_branch"):
                    switches.append(tools[-1])
        return cls(tools)

    def get_tools(self) -> list[Tool]:
        return list(self.tools)


def _in_a_run(wrapper: GitHubAPIWrapper, mode: str, switches: list[Tool]) -> Callable[..., Any]:
    """In a run, do an operation on a copy of the wrapper, set to the branch that the run chose."""
    method = getattr(wrapper, mode)

    @wraps(method)
    def operate(*args: Any, context: Context[Any] | None = None, **kwargs: Any) -> Any:
        if context is None:
            return method(*args, **kwargs)
        own = copy(wrapper)
        own.active_branch = _chosen_branch(context.all_steps, switches) or wrapper.active_branch
        return getattr(own, mode)(*args, **kwargs)

    extra = Parameter("context", Parameter.KEYWORD_ONLY, default=None, annotation=Context)
    vars(operate)["__signature__"] = Signature([*signature(method).parameters.values(), extra])
    return operate


def _chosen_branch(steps: list[Step], switches: list[Tool]) -> str | None:
    by_name = {each.name: each for each in switches}  # programs rename tools
    for step in reversed(steps):
        if not step.failed and (name := find_tool(step.action.tool, by_name)):
            if said := _SWITCHED.fullmatch(str(step.observation)):
                return said[1] or said[2]
            # A person or a hook gave the result.
            return read_ref(read_arguments(by_name[name], step.action.tool_input)[1]["branch_name"])
    return None
