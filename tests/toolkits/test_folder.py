import base64
import os

import pytest
from support.programs import posix_only

from gofer import ToolException, open_store
from gofer.toolkits.folder import Folder

BODY = base64.b64encode(b"not a real key " * 4).decode()
KEY = f"-----BEGIN PRIVATE KEY-----\n{BODY}\n-----END PRIVATE KEY-----\n"


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def names(folder, **options):
    return [name for name, _ in folder.scan(**options)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[(name, "x") for name in (".env", "api/.ENV.local", "prod.env", ".envrc", "id_rsa")],
        *[(name, "x") for name in (".aws/config", ".docker/config.json", "a/.npmrc", "tls.key")],
        *[(name, "x") for name in (".streamlit/secrets.toml", "credentials.json", "a.p12")],
        ("deploy", KEY),
        ("server.pem", KEY),
        ("shop-1234.json", repr({"private_key": KEY})),
        (".git/config", "url = https://ada:hunter2@example.com/a.git"),
    ],
    ids=lambda value: value[:20] if "\n" not in value else "key",
)
def test_a_secret_is_hidden_until_it_is_allowed(tmp_path, name, text):
    make(tmp_path, {name: text})
    folder = Folder(tmp_path)
    assert names(folder) == []
    assert folder.protected()[tmp_path / name] is False
    with pytest.raises(ToolException, match="secrets"):
        folder.resolve(name)
    for allow in name, ["*"]:
        assert Folder(tmp_path, allow).resolve(name) == tmp_path / name


def test_what_only_looks_like_a_secret_is_not_hidden(tmp_path):
    files = dict.fromkeys([".env.example", "credentials.py", "env.py", "id_rsa.pub", "a-locks"], "")
    files |= {"ca.pem": KEY.replace("PRIVATE KEY", "CERTIFICATE"), "credentials/a.go": ""}
    make(tmp_path, files | {".env/pyvenv.cfg": "", ".env/lib/a.key": ""})
    assert names(Folder(tmp_path)) == sorted(files, key=lambda name: ("/" in name, name))
    assert Folder(tmp_path).protected() == {}


@pytest.mark.parametrize(
    "link", [os.link, pytest.param(os.symlink, marks=posix_only("links need a privilege"))]
)
@pytest.mark.parametrize("name", [".env", "runs.db", "runs.db-wal", "runs.db-locks"])
def test_a_link_does_not_show_what_is_hidden(tmp_path, link, name):
    store = open_store(tmp_path / "runs.db")
    store.runs()
    make(tmp_path, {".env": "x", "plain.txt": "x"})
    link(tmp_path / name, tmp_path / "notes.txt")
    os.link(tmp_path / "plain.txt", tmp_path / "twin.txt")
    folder = Folder(tmp_path)
    assert names(folder) == ["plain.txt", "twin.txt"]
    assert folder.protected()[(tmp_path / "notes.txt").resolve()] is False
    with pytest.raises(ToolException, match=r"secrets|store"):
        folder.resolve("notes.txt")


def test_another_process_s_store_stays_shut_whatever_is_allowed(tmp_path):
    make(tmp_path, dict.fromkeys(["old", "old-locks", "old-wal", "shop.db"], ""))
    folder = Folder(tmp_path, allow="*")
    assert names(folder) == ["shop.db"]
    for name in "old", "old-wal", "old-journal":
        with pytest.raises(ToolException, match="store of runs"):
            folder.resolve(name, write=True)


def test_git_is_read_only(tmp_path):
    make(tmp_path, {".git/HEAD": "", "lib/.git": "gitdir: ..", ".gitignore": ""})
    folder = Folder(tmp_path)
    assert folder.protected() == {tmp_path / ".git": True, tmp_path / "lib/.git": True}
    assert folder.resolve(".git/HEAD") and folder.resolve(".gitignore", write=True)
    for name in ".git/hooks/pre-commit", ".GIT/HEAD", "lib/.git":
        with pytest.raises(ToolException, match="read-only"):
            folder.resolve(name, write=True)
    assert Folder(tmp_path, ".git").resolve(".git/HEAD", write=True)


def test_gitignore_is_read_as_git_reads_it(tmp_path):
    kept = ["keep.log", "src/b.log", "src/build/a"]
    make(tmp_path, dict.fromkeys([*kept, "a.log", "build/a", "build/keep.log", "src/a.tmp"], ""))
    make(tmp_path, {".gitignore": "*.log\n!keep.log\n/build/\n.gitignore\n"})
    make(tmp_path, {"src/.gitignore": "*.tmp\n!b.log\n"})
    folder = Folder(tmp_path)
    assert names(folder, gitignore=True) == kept
    assert names(folder, start=tmp_path / "build", gitignore=True) == ["build/a", "build/keep.log"]


@pytest.mark.parametrize(
    ("pattern", "ignored"),
    [
        ("*.p[yx]", ["a/b/c.py", "c.py"]),
        ("*.p[^x]", ["a/b/c.py", "c.py"]),
        ("/c.py", ["c.py"]),
        ("a/*/c.py", ["a/b/c.py"]),
        ("**/b/*", ["a/b/c.py"]),
        ("a/**", ["a/#d", "a/b/c.py"]),
        ("b/  ", ["a/b/c.py"]),
        ("\\#d", ["a/#d"]),
        ("C.PY", []),
        ("/*\n!/a\n!.gitignore", ["c.py"]),
    ],
)
def test_each_kind_of_pattern_is_honoured(tmp_path, pattern, ignored):
    files = ["a/#d", "a/b/c.py", "c.py"]
    make(tmp_path, dict.fromkeys(files, "") | {".gitignore": pattern})
    assert sorted(set(files) - set(names(Folder(tmp_path), gitignore=True))) == ignored
