"""Where PostgreSQL, PgBouncer and MySQL differ from SQLite."""

from datetime import date

import pytest
import sqlalchemy
from support.served import until

from gofer import SQLDatabase, ToolException


def writable(url, *statements, **options):
    db = SQLDatabase.from_uri(url, read_only=False, **options)
    for statement in statements:
        db.run(statement)
    return db


def test_clients_of_a_pooler_can_repeat_a_statement(pgbouncer_url):
    clients = writable(pgbouncer_url, "CREATE TABLE tally (n INTEGER)"), writable(pgbouncer_url)
    for db in clients * 10:
        assert db.run("INSERT INTO tally VALUES (1)") == "Done. Rows changed: 1."
    assert SQLDatabase.from_uri(pgbouncer_url).run("SELECT sum(n) FROM tally") == "sum\n20"


def test_times_that_python_cannot_hold_are_read_as_text(postgres_url):
    table = "CREATE TABLE lease (ends timestamptz, days date[], closes time)"
    row = "INSERT INTO lease VALUES ('infinity', '{-infinity, 2031-01-02}', '24:00')"
    db = writable(postgres_url, table, row)
    values = {"ends": "infinity", "days": ["-infinity", date(2031, 1, 2)], "closes": "24:00:00"}
    assert db.rows("SELECT * FROM lease") == [values]
    assert "\ninfinity | " in db.table_info
    with db.engine.connect() as own, pytest.raises(sqlalchemy.exc.DataError):
        own.exec_driver_sql("SELECT * FROM lease").all()


def test_the_values_of_an_enum_are_shown(postgres_url):
    kind = "CREATE TYPE stage AS ENUM ('new', '已发货')"
    db = writable(postgres_url, kind, "CREATE TABLE parcel (now stage, before stage[])")
    assert db.table_info.count("/* 'new' or '已发货' */") == 2


@pytest.mark.parametrize("server", ["postgres", pytest.param("mysql", marks=pytest.mark.mysql)])
def test_a_connection_that_the_server_closed_is_replaced(request, server):
    url = request.getfixturevalue(f"{server}_url").replace("postgresql:", "postgresql+psycopg:")
    setting, others = {
        "mysql": ("wait_timeout = 1", "information_schema.processlist WHERE db = database()"),
        "postgres": (
            "idle_session_timeout = 1",
            "pg_stat_activity WHERE datname = current_catalog",
        ),
    }[server]
    db, watcher = SQLDatabase(sqlalchemy.create_engine(url)), SQLDatabase.from_uri(url)
    with db.engine.begin() as connection:
        connection.exec_driver_sql(f"SET SESSION {setting}")
    until(lambda: watcher.run(f"SELECT count(*) AS n FROM {others}") == "n\n1")
    assert db.run("SELECT 1 AS n") == "n\n1"


def test_mysql_stops_a_write_at_the_timeout(mysql_url):
    db = writable(mysql_url, "CREATE TABLE stock AS SELECT 1 AS n")
    with pytest.raises(ToolException, match=r"stopped after 0\.3 seconds"):
        SQLDatabase(db.engine, read_only=False, timeout=0.3).run(
            "UPDATE stock SET n = 2 WHERE sleep(20) = 0"
        )
    assert db.run("SELECT n FROM stock") == "n\n1"


def test_mysqls_own_types_and_reports_are_read(mysql_url):
    remark = "remark " * 60
    table = f"CREATE TABLE boat (late TIME COMMENT '{remark}', sold BIT(1), size ENUM('S', 'L'))"
    writable(mysql_url, table, "INSERT INTO boat VALUES ('-01:30', 1, 'S'), ('-30:00', 0, 'L')")
    db = SQLDatabase.from_uri(mysql_url)
    assert db.run("SELECT late, sold FROM boat") == "late | sold\n-1:30:00 | 0x01\n-30:00:00 | 0x00"
    assert "size ENUM('S','L')" in db.table_info and "'S' or 'L'" not in db.table_info
    assert "ENGINE=InnoDB" in db.run("SHOW CREATE TABLE boat")
    for refused in "SHOW CREATE USER root", "SHOW CREATE TABLE boat; DROP TABLE boat":
        assert "is not allowed" in db.run_no_throw(refused)
    hiding = SQLDatabase(db.engine, ignore_tables=["boat"])
    assert "off limits" in hiding.run_no_throw("SHOW CREATE TABLE boat")
