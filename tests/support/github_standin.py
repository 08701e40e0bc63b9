"""A stand-in for GitHub's REST API, held to its published schemas.

githubkit's models are generated from GitHub's OpenAPI description. Every request body and every
successful reply here must pass one, and may have no field that the description lacks.
"""

import base64
import hashlib
import re
import time
from functools import cache
from urllib.parse import urlencode

import pytest

from support.website import Page

TOKEN = "ghp_0123456789abcdef"
APP_TOKEN = "ghs_42_0123456789abcdef"
REPO = "/repos/acme/shop"


def model(name):
    from githubkit_schemas.v2026_03_10 import models

    return getattr(models, name)


@cache
def _schema(name):
    return model(name).model_json_schema()


def conforming(name, /, **facts):
    """The facts, with a dull value for every other field that the schema requires."""
    whole = _filled(_schema(name), facts, _schema(name).get("$defs"))
    model(name).model_validate(whole)
    return whole


_UNSTATED = object()


def _filled(schema, facts, definitions):
    if "$ref" in schema:
        return _filled(definitions[schema["$ref"].rpartition("/")[2]], facts, definitions)
    if "anyOf" in schema:
        kind = {dict: "$ref", list: "items"}.get(type(facts))
        options = [each for each in schema["anyOf"] if kind is None or kind in each]
        return _filled(options[0], facts, definitions)
    if "properties" in schema and facts is not None:
        facts = {} if facts is _UNSTATED else facts
        return {
            name: _filled(schema["properties"][name], facts.get(name, _UNSTATED), definitions)
            for name in {*schema.get("required", []), *facts}
        }
    if isinstance(facts, list):
        return [_filled(schema["items"], each, definitions) for each in facts]
    if facts is not _UNSTATED:
        return facts
    if "enum" in schema or "const" in schema:
        return schema.get("const") or schema["enum"][0]
    if schema.get("format") == "date-time":
        return "2030-01-02T03:04:05Z"
    if schema.get("type") == "string":
        return "x" * schema.get("minLength", 1)
    dull = {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}
    return dull.get(schema.get("type"))


def _body(visit, name):
    assert visit.json.keys() <= _schema(name)["properties"].keys()
    model(name).model_validate(visit.json)
    return visit.json


def _sha(value):
    return hashlib.sha1(repr(value).encode()).hexdigest()


def _error(status, message, **more):
    return Page({"message": message, **more}, status)


class GitHubStandIn:
    def __init__(self, start_website):
        self.branches = {
            "main": {
                "README.md": b"# Shop\n",
                "src/price.py": b"def total(price, count):\n    return price + count\n",
            }
        }
        self.issues, self.pulls, self.comments, self.reviewers = {}, {}, {}, {}
        self.releases = {"v1.1": "Faster totals.", "v1.0": "The first one."}
        self.renamed = {}
        self.public_key = None
        self.interruptions = []
        """Replies to give before any real one."""
        self.add_issue("Totals are wrong", "total() adds where it should multiply.")
        self.site = start_website({"*": self.answer})

    def add_issue(self, title, body=None):
        number = len(self.issues) + 1
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "state": "open",
            "user": {"login": "reporter"},
            "labels": [{"name": "bug"}],
        }
        return number

    @property
    def writes(self):
        return [v for v in self.site.visits if v.method != "GET" and v.path.startswith("/repos")]

    def answer(self, visit):
        if self.interruptions:
            return self.interruptions.pop(0)
        credential = visit.headers.get("Authorization", "").partition(" ")[2]
        if not self.accepts(credential, as_app="installation" in visit.path):
            return _error(401, "Bad credentials")
        for route, handler in ROUTES.items():
            if found := re.fullmatch(route, f"{visit.method} {visit.path}"):
                try:
                    reply = handler(self, visit, *found.groups())
                except _Missing:
                    break
                return reply if isinstance(reply, Page) else Page(reply)
        return _error(404, "Not Found")

    def accepts(self, credential, as_app):
        import jwt

        if not as_app:
            return credential in (TOKEN, APP_TOKEN)
        try:
            claims = jwt.decode(credential, self.public_key, ["RS256"], issuer="42")
        except jwt.PyJWTError:
            return False
        return claims["exp"] <= time.time() + 600

    def paged(self, visit, name, items):
        size, page = min(int(visit.query.get("per_page", 30)), 100), int(visit.query.get("page", 1))
        items, headers = list(items), {}
        if len(items) > page * size:
            query = urlencode({**visit.query, "page": page + 1})
            headers["Link"] = f'<{self.site.url}{visit.path}?{query}>; rel="next"'
        shown = items[(page - 1) * size : page * size]
        return Page([conforming(name, **item) for item in shown], headers=headers)

    def files(self, ref):
        """As on GitHub, a branch has several spellings, and none at all means the default."""
        return _find(self.branches, re.sub("^(refs/)?heads/", "", ref or "main"))

    def repository(self, visit):
        return conforming("FullRepository", full_name="acme/shop", default_branch="main")

    def installation(self, visit):
        return conforming("Installation", id=7)

    def access_token(self, visit):
        _body(visit, "AppInstallationsInstallationIdAccessTokensPostBody")
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        return Page(conforming("InstallationToken", token=APP_TOKEN, expires_at=expiry), 201)

    def issue_facts(self, number):
        return _find(self.issues, number) | ({"pull_request": {}} if number in self.pulls else {})

    def list_issues(self, visit):
        return self.paged(visit, "Issue", map(self.issue_facts, self.issues))

    def issue(self, visit, number):
        return conforming("Issue", **self.issue_facts(int(number)))

    def list_comments(self, visit, number):
        comments = self.comments.get(int(number), [])
        return self.paged(visit, "IssueComment", ({"body": c, "user": None} for c in comments))

    def comment(self, visit, number):
        _find(self.issues, int(number))
        body = _body(visit, "ReposOwnerRepoIssuesIssueNumberCommentsPostBody")["body"]
        self.comments.setdefault(int(number), []).append(body)
        return Page(conforming("IssueComment", html_url=f"{self.site.url}/issues/{number}"), 201)

    def pull_facts(self, number):
        head, base = _find(self.pulls, number)
        where = {"head": {"ref": head}, "base": {"ref": base}}
        return self.issues[number] | where | {"html_url": f"{self.site.url}/pull/{number}"}

    def list_pulls(self, visit):
        head = visit.query.get("head")
        numbers = [n for n, pull in self.pulls.items() if head in (None, f"acme:{pull[0]}")]
        return self.paged(visit, "PullRequestSimple", map(self.pull_facts, numbers))

    def pull(self, visit, number):
        return conforming("PullRequest", **self.pull_facts(int(number)), merged=False)

    def open_pull(self, visit):
        asked = _body(visit, "ReposOwnerRepoPullsPostBody")
        if self.files(asked["head"]) == self.files(asked["base"]):
            detail = {"message": f"No commits between {asked['base']} and {asked['head']}"}
            return _error(422, "Validation Failed", errors=[detail])
        number = self.add_issue(asked["title"], asked["body"])
        self.pulls[number] = asked["head"], asked["base"]
        return Page(self.pull(visit, number), 201)

    def pull_files(self, visit, number):
        head, base = map(self.files, _find(self.pulls, int(number)))
        changed = (
            {"filename": path, "status": "modified", "patch": f"+{content.decode()}"}
            for path, content in head.items()
            if base.get(path) != content
        )
        return self.paged(visit, "DiffEntry", changed)

    def pull_commits(self, visit, number):
        return self.paged(
            visit, "Commit", [{"sha": "abc1234def", "commit": {"message": "Fix\n\nWhy"}}]
        )

    def pull_reviews(self, visit, number):
        review = {"user": None, "state": "CHANGES_REQUESTED", "body": "Not yet."}
        return self.paged(visit, "PullRequestReview", [review])

    def pull_comments(self, visit, number):
        comment = {"path": "src/price.py", "line": 2, "body": "Round it."}
        return self.paged(visit, "PullRequestReviewComment", [comment])

    def request_review(self, visit, number):
        asked = _body(visit, "ReposOwnerRepoPullsPullNumberRequestedReviewersPostBodyAnyof0")
        self.reviewers[int(number)] = asked["reviewers"]
        return Page(conforming("PullRequestSimple", **self.pull_facts(int(number))), 201)

    def list_branches(self, visit):
        return self.paged(visit, "ShortBranch", ({"name": name} for name in self.branches))

    def branch(self, visit, name):
        if name in self.renamed:
            moved = f"{self.site.url}{REPO}/branches/{self.renamed[name]}"
            return Page(status=301, headers={"Location": moved})
        commit = {"sha": _sha(_find(self.branches, name))}
        return conforming("BranchWithProtection", name=name, commit=commit)

    def create_ref(self, visit):
        asked = _body(visit, "ReposOwnerRepoGitRefsPostBody")
        name = asked["ref"].removeprefix("refs/heads/")
        if name in self.branches:
            return _error(422, "Reference already exists")
        commits = {_sha(files): files for files in self.branches.values()}
        self.branches[name] = dict(_find(commits, asked["sha"]))
        return Page(conforming("GitRef", ref=asked["ref"]), 201)

    def tree(self, visit, ref):
        entries = [{"path": path, "type": "blob"} for path in self.files(ref)]
        return conforming(
            "GitTree", truncated=False, tree=[{"path": "src", "type": "tree"}, *entries]
        )

    def contents(self, visit, path):
        files = self.files(visit.query.get("ref"))
        if inside := [each for each in files if each.startswith(f"{path}/")]:
            return [conforming("ContentDirectoryItems", path=each) for each in inside]
        content = _find(files, path)
        if "raw" in visit.headers["Accept"]:
            return Page(content)
        inline = {"encoding": "base64", "content": base64.encodebytes(content).decode()}
        if len(content) > 1_000_000:
            inline = {"encoding": "none", "content": ""}
        return conforming("ContentFile", path=path, size=len(content), sha=_sha(content), **inline)

    def put_contents(self, visit, path):
        asked = _body(visit, "ReposOwnerRepoContentsPathPutBody")
        files = self.files(asked.get("branch"))
        if path in files and "sha" not in asked:
            return _error(422, 'Invalid request.\n\n"sha" wasn\'t supplied.')
        if path in files and asked["sha"] != _sha(files[path]):
            return _error(409, f"{path} does not match {asked['sha']}")
        files[path] = base64.b64decode(asked["content"])
        return conforming("FileCommit")

    def delete_contents(self, visit, path):
        asked = _body(visit, "ReposOwnerRepoContentsPathDeleteBody")
        files = self.files(asked.get("branch"))
        assert asked["sha"] == _sha(files.pop(path))
        return conforming("FileCommit", content=None)

    def search_issues(self, visit):
        [kind] = {"is:issue", "is:pr", "is:pull-request"} & set(visit.query["q"].split())
        word, repositories = _terms(visit)
        items = [
            self.issue_facts(number) | {"repository_url": f"{self.site.url}/repos/{repository}"}
            for repository in repositories
            for number, issue in self.issues.items()
            if word in issue["title"].lower()
            and ("pull_request" in self.issue_facts(number)) == (kind != "is:issue")
        ]
        shown = items[: int(visit.query["per_page"])]
        return conforming("SearchIssuesGetResponse200", total_count=len(items), items=shown)

    def search_code(self, visit):
        word, repositories = _terms(visit)
        items = [
            {
                "path": path,
                "repository": {"full_name": repository},
                "text_matches": [{"fragment": content.decode()}],
            }
            for repository in repositories
            for path, content in self.branches["main"].items()
            if word.encode() in content
        ]
        return conforming("SearchCodeGetResponse200", total_count=len(items), items=items)

    def release(self, visit, tag=None):
        tag = tag or next(iter(self.releases))
        return conforming("Release", tag_name=tag, name=None, body=_find(self.releases, tag))

    def list_releases(self, visit):
        return self.paged(visit, "Release", ({"tag_name": t, "name": None} for t in self.releases))


class _Missing(Exception):
    pass


def _find(mapping, key):
    if key not in mapping:
        raise _Missing
    return mapping[key]


def _terms(visit):
    """The query's first word, and its repositories, each of which holds the same things."""
    return visit.query["q"].split()[0].lower(), re.findall(r"repo:(\S+)", visit.query["q"])


ROUTES = {
    f"GET {REPO}": GitHubStandIn.repository,
    f"GET {REPO}/installation": GitHubStandIn.installation,
    "POST /app/installations/7/access_tokens": GitHubStandIn.access_token,
    f"GET {REPO}/issues": GitHubStandIn.list_issues,
    rf"GET {REPO}/issues/(\d+)": GitHubStandIn.issue,
    rf"GET {REPO}/issues/(\d+)/comments": GitHubStandIn.list_comments,
    rf"POST {REPO}/issues/(\d+)/comments": GitHubStandIn.comment,
    f"GET {REPO}/pulls": GitHubStandIn.list_pulls,
    f"POST {REPO}/pulls": GitHubStandIn.open_pull,
    rf"GET {REPO}/pulls/(\d+)": GitHubStandIn.pull,
    rf"GET {REPO}/pulls/(\d+)/files": GitHubStandIn.pull_files,
    rf"GET {REPO}/pulls/(\d+)/commits": GitHubStandIn.pull_commits,
    rf"GET {REPO}/pulls/(\d+)/reviews": GitHubStandIn.pull_reviews,
    rf"GET {REPO}/pulls/(\d+)/comments": GitHubStandIn.pull_comments,
    rf"POST {REPO}/pulls/(\d+)/requested_reviewers": GitHubStandIn.request_review,
    f"GET {REPO}/branches": GitHubStandIn.list_branches,
    f"GET {REPO}/branches/(.+)": GitHubStandIn.branch,
    f"POST {REPO}/git/refs": GitHubStandIn.create_ref,
    f"GET {REPO}/git/trees/(.+)": GitHubStandIn.tree,
    f"GET {REPO}/contents/(.+)": GitHubStandIn.contents,
    f"PUT {REPO}/contents/(.+)": GitHubStandIn.put_contents,
    f"DELETE {REPO}/contents/(.+)": GitHubStandIn.delete_contents,
    "GET /search/issues": GitHubStandIn.search_issues,
    "GET /search/code": GitHubStandIn.search_code,
    f"GET {REPO}/releases": GitHubStandIn.list_releases,
    f"GET {REPO}/releases/latest": GitHubStandIn.release,
    f"GET {REPO}/releases/tags/(.+)": GitHubStandIn.release,
}


@pytest.fixture
def github(website, monkeypatch):
    """The stand-in, with the environment set to log in to it by token."""
    standin = GitHubStandIn(website)
    monkeypatch.setenv("GITHUB_API_URL", standin.site.url)
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/shop")
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.delenv("ACTIVE_BRANCH", raising=False)
    return standin
