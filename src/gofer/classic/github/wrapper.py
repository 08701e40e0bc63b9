"""Classic's GitHub operations. Each docstring is what the model is told of that tool."""

import base64
import re
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

from pydantic import BeforeValidator

from gofer.classic.github import inputs, outputs
from gofer.classic.github.client import Client, Refused
from gofer.classic.github.settings import login, repository, setting
from gofer.core.errors import ToolException
from gofer.toolkits.bounds import note

Number = Annotated[int, BeforeValidator(lambda n: n.strip("# ") if isinstance(n, str) else n)]

_MAX_FILE_BYTES = 10_000_000
_SEARCH_RESULTS = 20
_MOST_COMMITS, _MOST_FILES = 250, 3_000
_KIND = re.compile(r"(?<!\S)(?:is|type):(?:issue|pr|pull-request)(?!\S)", re.I)


class GitHubAPIWrapper:
    """One GitHub repository. Each setting defaults to the variable of its name in capitals.

    Log in as an App, with `github_app_id` and `github_app_private_key` (the key or its path), or
    with `github_token`. Files are changed on `active_branch`, and never on `github_base_branch`
    or the repository's default branch.
    """

    def __init__(
        self,
        *,
        github_repository: str | None = None,
        github_app_id: str | int | None = None,
        github_app_private_key: str | None = None,
        github_token: str | None = None,
        github_base_branch: str | None = None,
        active_branch: str | None = None,
        github_api_url: str | None = None,
        read_only: bool = False,
    ) -> None:
        self._client = Client(
            repository(github_repository),
            login(github_token, github_app_id, github_app_private_key),
            setting(github_api_url, "GITHUB_API_URL") or "https://api.github.com",
            read_only,
        )
        default = self._client.default_branch
        self.github_repository = self._client.name
        self.github_base_branch = setting(github_base_branch, "GITHUB_BASE_BRANCH") or default
        self.active_branch = setting(active_branch, "ACTIVE_BRANCH") or default

    @property
    def read_only(self) -> bool:
        return self._client.read_only

    # Issues and pull requests

    def get_issues(self) -> str:
        """List the open issues."""
        issues = (issue for issue in self._client.each("issues") if "pull_request" not in issue)
        return outputs.listing(map(outputs.headline, issues)) or "There are no open issues."

    def get_issue(self, issue_number: Number) -> str:
        """Read an issue and its comments."""
        issue = self._client.get(f"issues/{issue_number}")
        return outputs.listing(chain([outputs.headline(issue)], self._discussion(issue)))

    def comment_on_issue(self, input: str) -> str:
        """Comment on an issue or a pull request. Give its number, a blank line, then the text."""
        number, body = inputs.read_comment(input)
        comment = self._client.send("POST", f"issues/{number}/comments", body=body)
        return f"Commented on #{number}: {comment['html_url']}"

    def list_open_pull_requests(self) -> str:
        """List the open pull requests."""
        pulls = self._client.each("pulls")
        return outputs.listing(map(outputs.headline, pulls)) or "There are no open pull requests."

    def get_pull_request(self, pr_number: Number) -> str:
        """Read a pull request, with its comments and commits."""
        pull = self._client.get(f"pulls/{pr_number}")
        merge = "Merged" if pull["merged"] else "To merge"
        heading = (
            f"{outputs.headline(pull)}\n{merge} {pull['head']['ref']} into {pull['base']['ref']}"
        )
        commits = (
            f"Commit {each['sha'][:7]}: " + each["commit"]["message"].partition("\n")[0]
            for each in self._client.each(f"pulls/{pr_number}/commits")
        )
        parts = chain([heading], self._discussion(pull), self._reviews(pr_number), [""], commits)
        text = outputs.listing(parts)
        if (count := pull.get("commits", 0)) > _MOST_COMMITS:
            text += "\n" + note(f"GitHub lists only {_MOST_COMMITS} of its {count:,} commits")
        return text

    def list_pull_request_files(self, pr_number: Number) -> str:
        """Show the files that a pull request changes, with their diffs."""
        diffs = list(map(outputs.diff, self._client.each(f"pulls/{pr_number}/files")))
        if len(diffs) >= _MOST_FILES:
            diffs.append(note(f"GitHub lists only {_MOST_FILES:,} files, and there may be more"))
        return "\n".join(diffs) or "It changes no files."

    def create_pull_request(self, formatted_pr: str) -> str:
        """Open a pull request from the active branch. Give a title, a blank line, then the text."""
        head, base = self._writable_branch(), self.github_base_branch
        title, body = inputs.heading_and_body(formatted_pr)
        pull = self._client.send("POST", "pulls", title=title, body=body, head=head, base=base)
        return f"Opened pull request #{pull['number']}: {pull['html_url']}"

    def create_review_request(self, username: str) -> str:
        """Ask a user to review the active branch's pull request."""
        owner = self.github_repository.partition("/")[0]
        pulls = self._client.get("pulls", head=f"{owner}:{self.active_branch}")
        if not pulls:
            raise ToolException(
                f"{self.active_branch} has no open pull request. Use 'Create Pull Request' first."
            )
        number, reviewer = pulls[0]["number"], inputs.bare(username).removeprefix("@")
        self._client.send("POST", f"pulls/{number}/requested_reviewers", reviewers=[reviewer])
        return f"Asked {reviewer} to review #{number}."

    def _discussion(self, issue: Any) -> Iterator[str]:
        yield f"\n{issue.get('body') or '(No description.)'}"
        for comment in self._client.each(f"issues/{issue['number']}/comments"):
            yield f"\nComment by {outputs.author(comment)}:\n{comment.get('body', '')}"

    def _reviews(self, number: int) -> Iterator[str]:
        for review in self._client.each(f"pulls/{number}/reviews"):
            if review["body"] or review["state"] != "COMMENTED":  # or it only holds those below
                yield f"\nReview by {outputs.author(review)} ({review['state']}):\n{review['body']}"
        yield from map(outputs.line_comment, self._client.each(f"pulls/{number}/comments"))

    # Branches

    def list_branches_in_repo(self) -> str:
        """List the branches."""
        heading = f"The base is {self.github_base_branch}, and {self.active_branch} is active."
        return outputs.listing(chain([heading], (b["name"] for b in self._client.each("branches"))))

    def set_active_branch(self, branch_name: str) -> str:
        """Switch to a branch that exists."""
        # Take the name from the reply, since a renamed branch still answers to its old one.
        self.active_branch = self._client.get(f"branches/{inputs.read_ref(branch_name)}")["name"]
        return f"The active branch is now {self.active_branch}."

    def create_branch(self, branch_name: str) -> str:
        """Create a branch from the base branch, and switch to it. Do this before changing files."""
        name = inputs.read_ref(branch_name)
        start = self._client.get(f"branches/{self.github_base_branch}")["commit"]["sha"]
        try:
            self._client.send("POST", "git/refs", ref=f"refs/heads/{name}", sha=start)
        except Refused as error:
            if "already exists" not in error.reason:
                raise
            raise ToolException(
                f"{name} already exists. Choose another name, or use 'Set active branch'."
            ) from None
        self.active_branch = name
        return f"Created {name}, which is now the active branch."

    def _writable_branch(self) -> str:
        branch = inputs.read_ref(self.active_branch)
        if branch in (inputs.read_ref(self.github_base_branch), self._client.default_branch):
            raise ToolException(
                f"The active branch is {branch}, which is protected. Use 'Create a new branch' "
                "first, or 'Set active branch' if you already made one."
            )
        return branch

    # Files

    def list_files_in_main_branch(self) -> str:
        """List the files on the base branch."""
        return "\n".join(self._paths(self.github_base_branch))

    def list_files_in_bot_branch(self) -> str:
        """List the files on the active branch."""
        return "\n".join(self._paths(self.active_branch))

    def get_files_from_directory(self, input: str) -> str:
        """List the files under a folder of the active branch. Give the folder's path."""
        listing = "\n".join(self._paths(self.active_branch, inputs.read_path(input)))
        return listing or "There is no such folder. Give / to see every path."

    def read_file(self, formatted_filepath: str) -> str:
        """Read a file on the active branch."""
        path = inputs.read_path(formatted_filepath)
        text = self._text(self._file(path)).removeprefix("\ufeff").replace("\r\n", "\n")
        return text or "(The file is empty.)"

    def create_file(self, formatted_file: str) -> str:
        """Create a file on the active branch. Give its path, a blank line, then the contents."""
        branch = self._writable_branch()
        heading, text = inputs.heading_and_body(formatted_file)
        path = inputs.read_path(heading)
        if not path:
            raise ToolException("Give the path, a blank line, and then the file's contents.")
        try:
            self._put(path, text, branch=branch, message=f"Create {path}")
        except Refused as error:
            if error.status != 422 or "sha" not in error.reason:
                raise
            raise ToolException(f"{path} already exists. Change it with 'Update File'.") from None
        return f"Created {path} on {branch}."

    def update_file(self, formatted_file_update: str) -> str:
        """Replace one passage of a file on the active branch. Write the change in this form:

        the path
        OLD <<<<
        the text to replace
        >>>> OLD
        NEW <<<<
        the new text
        >>>> NEW
        """
        branch = self._writable_branch()
        path, old, new = inputs.read_edit(formatted_file_update)
        file = self._file(path)
        text = inputs.replace_once(self._text(file), old, new)
        self._put(file["path"], text, branch=branch, message=f"Update {path}", sha=file["sha"])
        return f"Updated {path} on {branch}."

    def delete_file(self, formatted_filepath: str) -> str:
        """Delete a file on the active branch."""
        branch = self._writable_branch()
        path = inputs.read_path(formatted_filepath)
        sha = self._file(path)["sha"]
        message = f"Delete {path}"
        self._client.send("DELETE", f"contents/{path}", branch=branch, message=message, sha=sha)
        return f"Deleted {path} on {branch}."

    def _paths(self, branch: str, folder: str = "") -> Iterator[str]:
        tree = self._client.get(f"git/trees/{branch}", recursive=1)
        for entry in tree["tree"]:
            if entry["type"] == "blob" and entry["path"].startswith(folder and f"{folder}/"):
                yield entry["path"]
        if tree["truncated"]:
            yield note("GitHub lists only part of so large a repository", "Use 'Search code'.")

    def _file(self, path: str) -> Any:
        file = self._client.get(f"contents/{path}", ref=self.active_branch)
        if isinstance(file, list):
            raise ToolException(f"{path or '/'} is a folder. Use 'Get files from a directory'.")
        if file["type"] != "file":
            raise ToolException(f"{path} is a {file['type']}, not a file. Choose another path.")
        return file

    def _text(self, file: Any) -> str:
        path = file["path"]
        if file["size"] > _MAX_FILE_BYTES:
            raise ToolException(f"{path} is over {_MAX_FILE_BYTES:,} bytes, too large to open.")
        if file["encoding"] == "base64":
            content = base64.b64decode(file["content"])
        else:  # over 1 MB, the content does not come with the file's details
            content = self._client.get_bytes(f"contents/{path}", ref=self.active_branch)
        try:
            return content.decode()
        except UnicodeDecodeError:
            raise ToolException(f"{path} is not UTF-8 text, so it cannot be opened.") from None

    def _put(self, path: str, text: str, **commit: str) -> None:
        content = base64.b64encode(text.encode()).decode()
        self._client.send("PUT", f"contents/{path}", content=content, **commit)

    # Search

    def search_issues_and_prs(self, search_query: str) -> str:
        """Search the issues and pull requests, open and closed."""
        # GitHub refuses most tokens a search that does not say which of the two it is for.
        kinds = [""] if _KIND.search(search_query) else [" is:issue", " is:pull-request"]
        count = _SEARCH_RESULTS // len(kinds)
        searches = [self._client.search("issues", search_query + kind, count) for kind in kinds]
        found: dict[str, Any] = {
            "items": [item for each in searches for item in each["items"]],
            "total_count": sum(each["total_count"] for each in searches),
            "incomplete_results": any(each["incomplete_results"] for each in searches),
        }
        # A query can name other repositories, which the credentials may be able to read.
        ours = f"/repos/{self.github_repository}"
        issues = (issue for issue in found["items"] if issue["repository_url"].endswith(ours))
        return outputs.results(map(outputs.headline, issues), found)

    def search_code(self, search_query: str) -> str:
        """Search the code on the default branch."""
        found = self._client.search("code", search_query, _SEARCH_RESULTS)
        matches = (
            "\n  ".join([file["path"], *map(outputs.fragment, file.get("text_matches", []))])
            for file in found["items"]
            if file["repository"]["full_name"] == self.github_repository
        )
        return outputs.results(matches, found)

    # Releases

    def get_latest_release(self) -> str:
        """Read the notes of the latest release."""
        return outputs.notes(self._client.get("releases/latest"))

    def get_releases(self) -> str:
        """List the releases."""
        releases = map(outputs.release_line, self._client.each("releases"))
        return outputs.listing(releases) or "There are no releases."

    def get_release(self, tag_name: str) -> str:
        """Read the notes of the release with this tag."""
        release = self._client.get(f"releases/tags/{inputs.read_ref(tag_name)}")
        return outputs.notes(release)
