"""Issues, pull requests, files, branches, search and releases of one GitHub repository."""

from dataclasses import dataclass
from typing import Self

from gofer.toolkits.github.wrapper import GitHubAPIWrapper
from gofer.tools.decorator import tool
from gofer.tools.tool import Tool

__all__ = ["GitHubAPIWrapper", "GitHubToolkit"]

_READS = {"idempotent": True}
_WRITES = {"parallel": False}
_SWITCHES = {"idempotent": True, "parallel": False}  # later calls depend on it

# Classic's tools, in its order. Each is named by its `mode`, since classic's names have spaces.
_TOOLS = {
    "get_issues": _READS,
    "get_issue": _READS,
    "comment_on_issue": _WRITES,
    "list_open_pull_requests": _READS,
    "get_pull_request": _READS,
    "list_pull_request_files": _READS,
    "create_pull_request": _WRITES,
    "create_file": _WRITES,
    "read_file": _READS,
    "update_file": _WRITES,
    "delete_file": _WRITES,
    "list_files_in_main_branch": _READS,
    "list_files_in_bot_branch": _READS,
    "list_branches_in_repo": _READS,
    "set_active_branch": _SWITCHES,
    "create_branch": _WRITES,
    "get_files_from_directory": _READS,
    "search_issues_and_prs": _READS,
    "search_code": _READS,
    "create_review_request": _WRITES,
}
_RELEASE_TOOLS = {"get_latest_release": _READS, "get_releases": _READS, "get_release": _READS}


@dataclass
class GitHubToolkit:
    tools: list[Tool]

    @classmethod
    def from_github_api_wrapper(
        cls, github_api_wrapper: GitHubAPIWrapper, include_release_tools: bool = False
    ) -> Self:
        """Make a tool of each operation. A read-only wrapper gives none that write."""
        wanted = _TOOLS | _RELEASE_TOOLS if include_release_tools else _TOOLS
        tools = []
        for mode, options in wanted.items():
            if not (github_api_wrapper.read_only and options is _WRITES):
                tools.append(tool(getattr(github_api_wrapper, mode), **options))
                vars(tools[-1])["mode"] = mode  # classic programs pick and rename tools by it
        return cls(tools)

    def get_tools(self) -> list[Tool]:
        return list(self.tools)
