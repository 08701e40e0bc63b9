import re
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from githubkit import AppAuthStrategy, GitHub
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support.chat_server import call
from support.github_standin import APP_TOKEN, ROUTES, TOKEN, conforming
from support.website import Page

import gofer
from gofer import GitHubAPIWrapper, GitHubToolkit, GoferError, ToolException
from gofer.classic.github.inputs import read_edit

FIX = (
    "src/price.py\nOLD <<<<\n    return price + count\n>>>> OLD\n"
    "NEW <<<<\n    return price * count\n>>>> NEW"
)
FIXED = b"def total(price, count):\n    return price * count\n"


def tools_of(wrapper):
    toolkit = GitHubToolkit.from_github_api_wrapper(wrapper, include_release_tools=True)
    return {tool.mode: tool for tool in toolkit.get_tools()}


def edit(path, old, new):
    return f"{path}\nOLD <<<<\n{old}\n>>>> OLD\nNEW <<<<\n{new}\n>>>> NEW"


@pytest.fixture
def repo(github):
    return GitHubAPIWrapper()


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr("githubkit.core.time", type("Clock", (), {"sleep": asked.append}))
    return asked


def new_key():
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    return pem.decode(), key.public_key()


def test_an_agent_goes_from_an_issue_to_a_pull_request(github, repo):
    use = gofer.ScriptedModel.call
    model = gofer.ScriptedModel(
        [
            use("Get Issue", issue_number=1),
            use("Update File", formatted_file_update=FIX),
            use("Create a new branch", branch_name="fix/totals"),
            use("Update File", formatted_file_update=FIX),
            use("Create Pull Request", formatted_pr="Multiply\n\nCloses #1."),
            "Opened #2.",
        ]
    )
    result = gofer.Agent(model, [GitHubToolkit.from_github_api_wrapper(repo)]).run("Fix issue 1.")

    seen = [observation for _, observation in result.steps]
    assert "adds where it should multiply" in seen[0]
    assert "'Create a new branch' first" in seen[1]
    assert github.branches["fix/totals"]["src/price.py"] == FIXED
    assert github.branches["main"]["src/price.py"] != FIXED
    assert github.pulls == {2: ("fix/totals", "main")}
    assert github.issues[2]["body"] == "Closes #1."


def test_a_react_agent_drives_the_tools_with_plain_strings(github, repo):
    steps = [
        ("get_issues", "no input needed"),
        ("Get Issue", "#1"),
        ("Create a new branch", '"fix"'),
        ("update_file", FIX),
        ("create_file", 'data.json\n\n{"a": 1}'),
        ("create_pull_request", "Multiply\n\nCloses #1."),
        ("comment_on_issue", "1\n\n已修复"),
    ]
    replies = [f"Action: {name}\nAction Input: {text}" for name, text in steps]
    tools = GitHubToolkit.from_github_api_wrapper(repo).get_tools()
    prompt = gofer.PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = gofer.create_react_agent(
        gofer.ScriptedModel([*replies, "Final Answer: done"]), tools, prompt
    )
    executor = gofer.AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True)

    seen = [seen for _, seen in executor.invoke({"input": "Fix it."})["intermediate_steps"]]

    assert seen[0] == "#1 Totals are wrong (open, by reporter, bug)"
    assert "should multiply" in seen[1]
    assert github.branches["fix"]["src/price.py"] == FIXED
    assert github.branches["fix"]["data.json"] == b'{"a": 1}'
    assert github.pulls == {2: ("fix", "main")}
    assert github.comments == {1: ["已修复"]}


def test_a_classic_program_picks_a_tool_by_its_name_and_renames_it(repo, chat_server):
    tools = GitHubToolkit.from_github_api_wrapper(repo).get_tools()
    assert len(tools) == 21
    [tool] = [tool for tool in tools if tool.name == "Get Issue"]
    tool.name = "issue"
    server = chat_server(call("issue", issue_number=1), "Totals.")
    [(_, seen)] = gofer.Agent(server.model(), [tool]).run("What is issue 1?").steps
    assert "Totals are wrong" in seen


def test_every_name_works_through_a_provider_and_in_react_text(repo, chat_server):
    tools = GitHubToolkit.from_github_api_wrapper(repo, include_release_tools=True).get_tools()
    for tool in tools:
        tool.func = lambda *args, name=tool.name, **keywords: name
    names = [tool.name for tool in tools]

    def call_each(request):
        offered = [each["function"] for each in request["tools"]]
        return [
            call(each["name"], **dict.fromkeys(each["parameters"].get("required", []), "1"))
            for each in offered
        ]

    steps = gofer.Agent(chat_server(call_each, "Done.").model(), tools).run("Go.").steps
    assert [seen for _, seen in steps] == names

    replies = [f"Action: {t.name}\nAction Input: {1 if t.args else None}" for t in tools]
    replies.append("Final Answer: Done.")
    prompt = gofer.PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = gofer.create_react_agent(gofer.ScriptedModel(replies), tools, prompt)
    executor = gofer.AgentExecutor(agent, tools, return_intermediate_steps=True, max_iterations=30)
    assert [seen for _, seen in executor.invoke("Go.")["intermediate_steps"]] == names


def test_every_tool_with_classics_argument(github, repo):
    tools = tools_of(repo)
    for name, args, expected in [
        ("create_branch", {"branch_name": "fix"}, "Created fix"),
        ("create_file", {"formatted_file": "/文档/a b#1?.md\n\n你好\n"}, "Created 文档/a b#1?.md"),
        ("read_file", {"formatted_filepath": "./文档/a b#1?.md"}, "你好\n"),
        ("update_file", {"formatted_file_update": FIX}, "Updated src/price.py on fix"),
        ("delete_file", {"formatted_filepath": "README.md"}, "Deleted README.md"),
        ("list_files_in_bot_branch", {"no_input": ""}, "src/price.py\n文档/a b#1?.md"),
        ("list_files_in_main_branch", {"no_input": ""}, "README.md\nsrc/price.py"),
        ("get_files_from_directory", {"input": "src/"}, "src/price.py"),
        ("create_pull_request", {"formatted_pr": "Multiply\n\nWhy."}, "Opened pull request #2"),
        ("create_review_request", {"username": "@reporter"}, "Asked reporter to review #2"),
        ("comment_on_issue", {"input": "2\n\nReady."}, "Commented on #2"),
        ("list_open_pull_requests", {"no_input": ""}, "#2 Multiply"),
        ("get_pull_request", {"pr_number": 2}, "(CHANGES_REQUESTED):\nNot yet."),
        ("list_pull_request_files", {"pr_number": 2}, "price * count"),
        ("get_issues", {"no_input": ""}, "#1 Totals are wrong"),
        ("get_issue", {"issue_number": 1}, "should multiply"),
        ("search_issues_and_prs", {"search_query": "multiply"}, "#2 Multiply (pull request"),
        ("search_code", {"search_query": "total"}, "src/price.py\n  def total(price, count):"),
        ("list_branches_in_repo", {"no_input": ""}, "fix is active.\nmain\nfix"),
        ("set_active_branch", {"branch_name": "main"}, "now main"),
        ("get_latest_release", {"no_input": ""}, "Faster totals."),
        ("get_releases", {"no_input": ""}, "v1.1 (2030-01-02)\nv1.0"),
        ("get_release", {"tag_name": "v1.0"}, "The first one."),
    ]:
        assert expected in tools.pop(name).invoke(args)
    assert not tools
    assert "Multiply" not in repo.get_issues()
    assert github.reviewers == {2: ["reporter"]}


def test_the_stand_in_serves_every_route_as_the_generated_client_expects(github):
    pem, github.public_key = new_key()
    auth = AppAuthStrategy(42, pem).as_installation(7)
    client = GitHub(auth, base_url=github.site.url, http_cache=False)
    rest, at = client.rest, ("acme", "shop")
    sha = rest.repos.get_branch(*at, "main").parsed_data.commit.sha
    readme = rest.repos.get_content(*at, "README.md").parsed_data
    commit = {"message": "m", "branch": "b"}
    for response in [
        rest.apps.get_repo_installation(*at),
        rest.repos.get(*at),
        rest.git.create_ref(*at, ref="refs/heads/b", sha=sha),
        rest.repos.create_or_update_file_contents(*at, "a", content="YQ==", **commit),
        rest.repos.delete_file(*at, "README.md", sha=readme.sha, **commit),
        rest.pulls.create(*at, title="t", body="b", head="b", base="main"),
        rest.pulls.request_reviewers(*at, 2, reviewers=["reporter"]),
        rest.pulls.list(*at),
        rest.pulls.get(*at, 2),
        rest.pulls.list_files(*at, 2),
        rest.pulls.list_commits(*at, 2),
        rest.pulls.list_reviews(*at, 2),
        rest.pulls.list_review_comments(*at, 2),
        rest.issues.create_comment(*at, 1, body="b"),
        rest.issues.list_comments(*at, 1),
        rest.issues.list_for_repo(*at),
        rest.issues.get(*at, 1),
        rest.repos.list_branches(*at),
        rest.git.get_tree(*at, "main", recursive="1"),
        rest.search.issues_and_pull_requests(q="totals is:issue repo:acme/shop", per_page=5),
        rest.search.code(q="total repo:acme/shop"),
        rest.repos.list_releases(*at),
        rest.repos.get_latest_release(*at),
        rest.repos.get_release_by_tag(*at, "v1.0"),
    ]:
        assert response.parsed_data
    asked = [f"{visit.method} {visit.path}" for visit in github.site.visits]
    assert all(any(re.fullmatch(route, each) for each in asked) for route in ROUTES)
    with pytest.raises(KeyError):
        conforming("Issue", headline="no such field")
    with pytest.raises(ValidationError):
        conforming("Issue", number="one")


@pytest.mark.parametrize("form", ["text", "one line", "path"])
def test_an_app_logs_in_with_a_token_for_this_repository_alone(github, monkeypatch, tmp_path, form):
    pem, github.public_key = new_key()
    (tmp_path / "key.pem").write_text(pem, "utf-8-sig", newline="\r\n")
    forms = {"text": pem, "one line": pem.replace("\n", "\\n"), "path": str(tmp_path / "key.pem")}
    monkeypatch.setenv("GITHUB_APP_ID", "42")
    monkeypatch.setenv("GITHUB_APP_PRIVATE_KEY", forms[form])

    assert "Totals" in GitHubAPIWrapper().get_issues()

    [grant] = [visit for visit in github.site.visits if visit.method == "POST"]
    assert grant.json == {"repositories": ["shop"]}
    assert github.site.visits[-1].headers["Authorization"].endswith(APP_TOKEN)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"github_token": "ghp_secret"}, "401 Bad credentials"),
        ({"github_token": "ghp_secret\nX: y"}, "cannot be opened"),
        ({"github_repository": "acme/nope"}, "404"),
        ({"github_repository": "shop"}, "OWNER/NAME"),
        ({"github_app_id": 42}, "both GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY"),
        ({"github_app_id": 42, "github_app_private_key": "secret"}, "neither a key"),
        ({"github_app_id": 42, "github_app_private_key": "-----BEGIN secret"}, "InvalidKey"),
    ],
)
def test_bad_settings_are_named_and_keys_are_not(github, settings, expected):
    with pytest.raises(GoferError, match=expected) as raised:
        GitHubAPIWrapper(**settings)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "active", [None, "main", "refs/heads/main", "heads/main", "HEAD", "develop", " develop "]
)
def test_no_spelling_of_the_base_or_default_branch_can_be_written(github, active):
    github.branches["develop"] = dict(github.branches["main"])
    repo = GitHubAPIWrapper(github_base_branch="develop", active_branch=active)
    for write, text in [
        (repo.create_file, "a.txt\n\na"),
        (repo.update_file, FIX),
        (repo.delete_file, "README.md"),
        (repo.create_pull_request, "Title\n\nBody"),
    ]:
        with pytest.raises(ToolException):
            write(text)
    assert not github.writes


def test_a_former_name_or_a_long_name_does_not_lead_to_the_base_branch(github, repo):
    github.renamed["master"] = "main"
    repo.set_active_branch("master")
    with pytest.raises(ToolException, match="already exists"):
        repo.create_branch("refs/heads/main")
    with pytest.raises(ToolException, match="protected"):
        repo.delete_file("README.md")
    assert list(github.branches) == ["main"]
    assert "README.md" in github.branches["main"]


def test_a_path_or_a_name_cannot_reach_another_endpoint(github, repo):
    repo.create_branch("fix")
    github.site.visits.clear()
    for use in (repo.read_file, repo.delete_file, repo.set_active_branch, repo.get_release):
        with pytest.raises(ToolException):
            use("../git/refs/heads/main")
    assert not github.site.visits
    with pytest.raises(ToolException, match="404"):
        repo.read_file("%2e%2e/issues")
    assert github.site.visits[0].path == "/repos/acme/shop/contents/%2e%2e/issues"


def test_a_search_shows_nothing_from_another_repository(repo):
    assert repo.search_code("total repo:acme/private") == repo.search_code("total")
    search = repo.search_issues_and_prs
    assert "#1" in search("totals is:issue") and "#1" not in search("totals is:pr")
    assert search("totals repo:acme/private") == search("totals")


def test_read_only_has_no_tool_that_writes_and_sends_no_write(github):
    github.branches["fix"] = {}
    repo = GitHubAPIWrapper(read_only=True, active_branch="fix")
    assert all(tool.idempotent for tool in tools_of(repo).values())
    assert "create_file" not in tools_of(repo)
    with pytest.raises(ToolException, match="reading only"):
        repo.create_file("a.txt\n\na")
    assert not github.writes


def test_approval_can_be_for_writes_alone(repo):
    tools = GitHubToolkit.from_github_api_wrapper(repo, needs_approval="writes").get_tools()
    asks = {tool.mode: tool.needs_approval for tool in tools}
    assert (asks["delete_file"], asks["read_file"], asks["set_active_branch"]) == (
        True,
        False,
        False,
    )


def test_tools_that_write_run_one_at_a_time_and_are_never_repeated(repo):
    tools = tools_of(repo).values()
    writers = [t for t in tools if t.mode.startswith(("create", "update", "delete", "comment"))]
    assert len(writers) == 7
    assert not any(tool.parallel or tool.idempotent for tool in writers)


def test_a_long_list_follows_githubs_pages_up_to_a_limit(github, repo, monkeypatch):
    monkeypatch.setattr("gofer.classic.github.outputs.MAX_ITEMS", 151)
    for count in range(320):
        github.add_issue(f"Problem {count}")
    listed = repo.get_issues()
    assert re.findall(r"Problem (\d+)", listed) == [str(count) for count in range(150)]
    assert "only the first 151 are shown" in listed
    assert not any(visit.query.get("page") == "3" for visit in github.site.visits)
    assert "there are 320 results" in repo.search_issues_and_prs("problem")


def test_the_token_does_not_follow_a_link_to_another_host(github, repo, website):
    other = website({})
    github.interruptions = [Page([], headers={"Link": f'<{other.url}/more>; rel="next"'})]
    with pytest.raises(ToolException, match="another host"):
        repo.get_issues()
    assert not other.visits
    assert github.site.visits[-1].headers["Authorization"].endswith(TOKEN)


@pytest.mark.parametrize(
    ("status", "headers", "seconds"), [(403, {"Retry-After": "7"}, 7), (429, {}, 60)]
)
def test_a_short_rate_limit_is_waited_out(github, repo, waits, status, headers, seconds):
    github.interruptions = [Page({"message": "secondary rate limit"}, status, headers)]
    repo.comment_on_issue("1\n\nHello")
    assert waits == [seconds]
    assert github.comments == {1: ["Hello"]}


def test_a_long_rate_limit_is_reported(github, repo, waits):
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 1790}
    github.interruptions = [Page({"message": "API rate limit exceeded"}, 403, headers)]
    with pytest.raises(ToolException, match="lifts in about 30 min"):
        repo.get_issues()
    assert not waits


def test_a_fault_repeats_a_read_but_never_a_write(github, repo, waits):
    github.interruptions = [Page("<html>", 502)]
    assert "Totals" in repo.get_issues()
    github.interruptions = [Page("<html>", 502)]
    with pytest.raises(ToolException, match="may have taken effect"):
        repo.comment_on_issue("1\n\nHello")
    assert len(github.writes) == 1


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("create_file", "README.md\n\nx", "Update File"),
        ("create_file", "a.txt\\n\\nx", "a real blank line"),
        ("update_file", "README.md: say Store", "OLD <<<<"),
        ("update_file", edit("README.md", "Store", "x"), "copy it exactly"),
        ("update_file", edit("src/price.py", "price", "x"), "2 times"),
        ("read_file", "src", "Get files from a directory"),
        ("read_file", "nope", "against a listing"),
        ("create_branch", "my fix", "letters, digits and hyphens"),
        ("create_pull_request", "Title", "No commits between main and fix"),
        ("create_pull_request", "Title\\n\\nWhy", "a real blank line"),
        ("create_review_request", "reporter", "Create Pull Request"),
        ("comment_on_issue", "Hello", "number, a blank line"),
    ],
)
def test_errors_say_what_to_do_next(github, repo, name, text, advice):
    repo.create_branch("fix")
    with pytest.raises(ToolException, match=advice):
        tools_of(repo)[name].invoke(text)
    assert github.branches["fix"] == github.branches["main"]


def test_an_edit_keeps_a_files_bom_and_line_ends(github, repo):
    github.branches["main"]["a.txt"] = "\ufeff一\r\n二\r\n三\r\n".encode()
    repo.create_branch("fix")
    assert repo.read_file("a.txt") == "一\n二\n三\n"
    repo.update_file(edit("a.txt", "一\n二", "1\n2"))
    repo.update_file(edit("a.txt", "三", "3\n4"))
    assert github.branches["fix"]["a.txt"] == "\ufeff1\r\n2\r\n3\r\n4\r\n".encode()


def test_a_large_file_is_read_and_edited_whole(github, repo):
    github.branches["main"] |= {"big": b"line\n" * 300_000 + b"end", "logo": b"\x89PNG"}
    repo.create_branch("fix")
    assert repo.read_file("big").endswith("line\nend")
    repo.update_file(edit("big", "end", "fin"))
    assert github.branches["fix"]["big"] == b"line\n" * 300_000 + b"fin"
    with pytest.raises(ToolException, match="not UTF-8"):
        repo.read_file("logo")


passages = st.text("ab <>\n\t你")


@given(passages, passages)
def test_an_edit_reads_back_exactly(old, new):
    assert read_edit(edit("a.py", old, new)) == ("a.py", old, new)


def test_the_active_branch_belongs_to_the_run(github, repo, tmp_path):
    def agent(*script):
        toolkit = GitHubToolkit.from_github_api_wrapper(repo)
        python = gofer.PythonTool(tools=[toolkit])
        return gofer.Agent(gofer.ScriptedModel(script), [toolkit, python], store=tmp_path / "db")

    call = gofer.ScriptedModel.call
    for name, branching in [
        ("one", call("Create a new branch", branch_name="one")),
        ("two", call("python", code="Create_a_new_branch('two')")),
    ]:
        with pytest.raises(gofer.ModelError):
            agent(branching, gofer.ModelError("It is down.")).run("Fix it.", run_id=name)
    agent(call("python", code="Create_File('one.txt\\n\\nText')"), "Done.").resume("one")
    agent(call("Create File", formatted_file="two.txt\n\nText"), "Done.").resume("two")
    for name in ("one", "two"):
        assert github.branches[name].keys() - github.branches["main"].keys() == {f"{name}.txt"}
    assert repo.active_branch == "main"


def test_a_pull_request_has_its_line_comments_and_says_what_github_left_out(github, repo):
    number = github.add_issue("Multiply", "Ready.")
    github.pulls[number] = "main", "main"
    github.interruptions.append(Page(github.pull(None, number) | {"commits": 300}))
    text = repo.get_pull_request(number)
    assert "on src/price.py, line 2:\nRound it.\n\nCommit abc1234: Fix" in text
    assert text.endswith("only 250 of its 300 commits.]")

    moved = conforming("DiffEntry", filename="b.py", status="renamed", previous_filename="a.py")
    github.interruptions.append(Page([moved] * 3000))
    text = repo.list_pull_request_files(number)
    assert text.startswith("b.py (renamed from a.py, ") and "only 3,000 files" in text


@pytest.mark.parametrize("search", ["search_code", "search_issues_and_prs"])
def test_a_search_that_ran_out_of_time_did_not_find_nothing(github, repo, search):
    github.interruptions.append(Page({"total_count": 0, "incomplete_results": True, "items": []}))
    assert "ran out of time" in getattr(repo, search)("zebra")
