"""Git in a repository that tracks files which the sandbox hides."""

import subprocess
import sys

import pytest
from support.programs import posix_only, program
from support.shell import eventually, only_bubblewrap

pytestmark = posix_only("Windows has no sandbox")

HIDDEN = [".npmrc", "测 试/.env", ".aws/config"]


@pytest.fixture
def git(folder, monkeypatch):
    """Git outside the sandbox, in a repository with one edit and an untracked secret."""

    def git(*words):
        return subprocess.check_output([program("git"), *words], cwd=folder, text=True)

    for name in "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL":
        monkeypatch.delenv(name, raising=False)
    git("config", "--global", "user.name", '李 "Li" Wei')
    git("config", "--global", "user.email", "li@example.com")
    git("config", "--global", "github.token", "hunter2")
    for name in *HIDDEN, "app.py":
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("n = 1\n")
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "First")
    (folder / "app.py").write_text("n = 2\n")
    for name in ".npmrc", ".env.local":
        (folder / name).write_text("KEY=hunter2\n")
    return git


@only_bubblewrap
def test_git_shows_the_other_changes_and_leaves_the_index_alone(shell, git, folder):
    index = (folder / ".git/index").read_bytes()
    assert shell().invoke("git status --short") == " M app.py\n[Exit status 0.]"
    assert shell().invoke("git diff").endswith("-n = 1\n+n = 2\n[Exit status 0.]")
    assert "hunter2" not in shell().invoke("cat .npmrc; git diff HEAD; git grep KEY")
    assert (folder / ".git/index").read_bytes() == index


@only_bubblewrap
def test_a_commit_neither_changes_nor_drops_a_hidden_file(shell, git, folder):
    commands = "git stash -q && git stash pop -q && git add -A && git commit -qm Second"
    assert shell(allow=".git").invoke(commands) == "Done, with exit status 0."
    assert git("show", "--name-only", "--format=").split() == ["app.py"]
    assert git("status", "--short") == " M .npmrc\n?? .env.local\n"
    assert (folder / ".npmrc").read_text() == "KEY=hunter2\n"


@only_bubblewrap
def test_the_index_is_restored_if_gofer_is_killed_and_keeps_the_users_marks(shell, git, folder):
    git("update-index", "--skip-worktree", ".aws/config")
    before = git("ls-files", "-t")
    script = "from gofer import ShellTool; ShellTool(allow='.git').invoke('touch began; sleep 30')"
    with subprocess.Popen([sys.executable, "-c", script], cwd=folder) as process:
        assert eventually((folder / "began").exists)
        assert git("ls-files", "-t") != before
        process.kill()
    assert eventually(lambda: git("ls-files", "-t") == before)


def test_a_commit_has_the_users_name_and_the_other_settings_stay_hidden(shell, git):
    commands = "git commit -qm Second app.py; git config -l; cat ~/.gitconfig ../.gitconfig"
    assert "hunter2" not in shell(allow=".git").invoke(commands)
    assert git("log", "-1", "--format=%s %an %ce") == 'Second 李 "Li" Wei li@example.com\n'


@only_bubblewrap
def test_a_failure_names_the_hidden_files_that_may_be_its_cause(shell, git):
    told = shell().invoke("[ -f .npmrc ] || { echo No settings.; exit 1; }")
    assert "the sandbox hides .aws, .env.local, .npmrc, 测 试/.env." in told
    assert "sandbox" not in shell().invoke("echo Fine.")
