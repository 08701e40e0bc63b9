import os
import sqlite3
import stat
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from support.programs import posix_only

from gofer import GoferError, StoreError, open_store
from gofer.store import database
from gofer.store.codec import FORMAT
from gofer.store.postgres import Postgres
from gofer.store.sqlite import Sqlite, find_file


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@posix_only("Windows has no modes")
def test_a_new_store_is_private_and_leaves_no_litter(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    store = open_store("~/新 的/a?b#c%.db")
    journals = [store.acquire(str(number)) for number in range(20)]
    folder = tmp_path / "新 的"
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for journal in journals:
        journal.release()
    store.close()
    assert sorted(contents(folder)) == ["a?b#c%.db", "a?b#c%.db-locks"]


def test_every_name_of_a_file_gives_one_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = open_store("runs.db")
    alias = "RUNS.DB"
    if os.name != "nt":
        (tmp_path / alias).symlink_to("runs.db")
    for name in store, tmp_path / "runs.db", alias, f"sqlite:///{tmp_path}/runs.db":
        assert open_store(name) is store


@posix_only("Windows does not delete a file that is open")
def test_a_deleted_store_starts_afresh(tmp_path):
    old = open_store(tmp_path / "runs.db")
    for path in tmp_path.iterdir():
        path.unlink()
    assert open_store(tmp_path / "runs.db") is not old


@pytest.mark.parametrize(
    "content", [b"\n", b"id,name\n1,bolt\n", b"\xff" * 5000, None], ids=range(4)
)
def test_a_file_that_is_not_a_store_is_left_untouched(tmp_path, content):
    path = tmp_path / "shop.db"
    if content:
        path.write_bytes(content)
    else:
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE orders (id)")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match=r"shop\.db is not a gofer store"):
        open_store(path)
    assert contents(tmp_path) == before


def test_a_place_that_cannot_hold_a_store_is_explained(tmp_path):
    (tmp_path / "file").touch()
    for place, cause in {
        tmp_path: "not a gofer store",
        tmp_path / "file" / "runs.db": "Cannot make the store",
        "": "path of a SQLite file",
        ":memory:": "name no store",
        True: "not a bool",
    }.items():
        with pytest.raises(GoferError, match=cause):
            open_store(place)


def test_a_store_from_a_newer_gofer_is_refused_and_left_untouched(store, location, tmp_path):
    store.database.write(("INSERT INTO gofer_format VALUES (?)", FORMAT + 1))
    with pytest.raises(StoreError, match="newer gofer"):
        store.acquire("r")
    store.close()
    before = contents(tmp_path)
    with pytest.raises(StoreError, match=f"newer gofer: it has format {FORMAT + 1}.*Upgrade"):
        open_store(location)
    assert contents(tmp_path) == before
    assert store.database.read("SELECT max(version) FROM gofer_format") == [(FORMAT + 1,)]


def next_format(monkeypatch, *statements):
    monkeypatch.setattr(database, "FORMAT", FORMAT + 1)
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, list(statements)])


def test_each_format_has_its_migration():
    assert len(database.MIGRATIONS) == FORMAT


def test_racing_openers_make_and_migrate_a_store_once(location, monkeypatch):
    next_format(monkeypatch, "CREATE TABLE extra (n INTEGER)", "INSERT INTO extra VALUES (1)")

    def prepare(_):
        own = Postgres(location) if "://" in location else Sqlite(find_file(location)[0])
        with closing(own):
            own.prepare()
            return own.read("SELECT n FROM extra")

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(prepare, range(8))) == [[(1,)]] * 8


def test_a_failed_migration_changes_nothing(store, location, monkeypatch):
    next_format(monkeypatch, "DROP TABLE gofer_turns", "DROP TABLE no_such_table")
    with pytest.raises(StoreError, match="no_such_table"):
        open_store(location)
    assert (store.database.version(), store.messages("ada")) == (FORMAT, [])


def test_a_store_shares_a_postgres_database_with_other_tables(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as other:
        other.execute("CREATE TABLE runs AS SELECT 1")
        assert open_store(postgres_url.replace("postgresql", "postgres")).runs() == []
        assert other.execute("SELECT * FROM runs").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://gofer:{secret}@{place}/postgres", "password authentication failed"),
        ("postgresql://gofer@{place}/postgres?password={secret}", "authentication failed"),
        ("postgresql://gofer:a@{secret}@{place}/postgres", "write @ as %40"),
        ("postgresql://gofer:{secret}/a@{place}/postgres", "write @ as %40"),
        ("postgresql://gofer:{secret}%zz@{place}/postgres", "write @ as %40"),
        ("mysql://gofer:{secret}@{place}/postgres", "starts with 'mysql"),
        ("user=gofer password={secret}", "postgresql:// URL"),
    ],
)
def test_no_error_shows_the_password(postgres_server, url, cause):
    secret = "hunter2"
    url = url.format(secret=secret, place=f"127.0.0.1:{postgres_server.port}")
    with pytest.raises(GoferError, match=cause) as caught:
        open_store(url)
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_a_stores_name_has_no_password(postgres_server, postgres_url):
    assert postgres_server.password not in repr(open_store(postgres_url))
