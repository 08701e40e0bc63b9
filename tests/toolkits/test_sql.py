import asyncio
import sqlite3
import subprocess
import sys
from unittest.mock import Mock

import pytest
import sqlalchemy
from sqlalchemy.dialects import mysql
from support.programs import posix_only

from gofer import (
    Agent,
    ChatPromptTemplate,
    GoferError,
    PythonTool,
    ScriptedModel,
    SQLDatabase,
    SQLDatabaseToolkit,
    ToolException,
    create_sql_agent,
)
from gofer.toolkits.sql import sessions

SETUP = [
    "CREATE TABLE artist (id INTEGER PRIMARY KEY, name VARCHAR(50) NOT NULL)",
    "CREATE TABLE album (title TEXT, artist_id INTEGER REFERENCES artist (id))",
    "INSERT INTO artist VALUES (1, 'AC|DC'), (2, '王菲'), (3, '100% Funk')",
    "INSERT INTO album VALUES ('寓言', 2), (NULL, 1)",
]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def filled(url, *more):
    owner = SQLDatabase.from_uri(url, read_only=False)
    for statement in [*SETUP, *more]:
        owner.run(statement)
    owner.engine.dispose()
    return url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/music.db"


@pytest.fixture(params=["sqlite_url", "postgres_url"])
def url(request):
    return filled(request.getfixturevalue(request.param))


@pytest.fixture
def db(url):
    return SQLDatabase.from_uri(url)


def tools(db):
    return {tool.name.removeprefix("sql_db_"): tool for tool in SQLDatabaseToolkit(db).get_tools()}


def test_a_react_agent_corrects_its_query(db):
    replies = [
        "Action: sql_db_list_tables\nAction Input: ",
        "Action: sql_db_schema\nAction Input: Artist, album",
        "Action: sql_db_query\nAction Input: SELECT nom FROM artist",
        "Action: sql_db_query\nAction Input: ```sql\nSELECT name FROM artist WHERE id = 2;\n```",
        "Final Answer: 王菲",
    ]
    options = {"return_intermediate_steps": True}
    agent = create_sql_agent(ScriptedModel(replies), db=db, agent_executor_kwargs=options)
    result = agent.invoke("Who is the second artist?")
    names, schema, error, rows = (step.observation for step in result["intermediate_steps"])
    assert names == "album, artist"
    assert "name VARCHAR(50) NOT NULL" in schema
    assert "FOREIGN KEY (artist_id) REFERENCES artist (id)" in schema
    assert "title | artist_id\n寓言 | 2\nNULL | 1" in schema
    assert error.startswith("Error: ")
    assert error.endswith("artist(id, name)")
    assert (rows, result["output"]) == ("name\n王菲", "王菲")


def test_a_tool_calling_agent_has_its_query_checked(db):
    query = "SELECT count(*) AS albums FROM album"
    calls = [ScriptedModel.call(f"sql_db_query{end}", query=query) for end in ("_checker", "")]
    model = ScriptedModel([calls[0], query, calls[1], "Two."])
    agent = create_sql_agent(model, SQLDatabaseToolkit(db=db, llm=model), "tool-calling", top_k=7)
    assert agent.invoke({"input": "How many albums?"})["output"] == "Two."
    first, *_, last = model.requests
    assert "at most 7 rows" in first.messages[0].content
    assert "album(title, artist_id)" in first.tools[0].description
    assert last.messages[-1].content == "albums\n2"


def test_a_prompt_of_ones_own_is_given_the_tables(db):
    parts = [("system", "{table_names} {table_info}"), ("placeholder", "{agent_scratchpad}")]
    model = ScriptedModel(["None."])
    prompt = ChatPromptTemplate.from_messages(parts)
    create_sql_agent(model, db=db, agent_type="openai-tools", prompt=prompt).invoke("?")
    assert model.requests[0].messages[0].content.startswith("album, artist CREATE TABLE album")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT name FROM artist WHERE name LIKE '1%' -- ; delete", "name\n100% Funk"),
        ("SELECT name FROM artist WHERE id = 1", 'name\n"AC|DC"'),
        ("SELECT id FROM artist WHERE name = 'x; DELETE :y'", "id\n(no rows)"),
        ("SELECT replace(name, '王', '') AS \"update\" FROM artist WHERE id = 2", "update\n菲"),
    ],
)
def test_harmless_queries_are_not_mistaken(db, query, expected):
    assert db.run(query) == expected


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM album",
        "/* SELECT */ dElEtE FROM album",
        "SELECT 1; DELETE FROM album",
        "COMMIT; DELETE FROM album; COMMIT",
        "WITH gone AS (DELETE FROM album RETURNING *) SELECT * FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM album",
        "EXPLAIN SELECT 1; DELETE FROM album",
        "SELECT * INTO copy FROM album",
        "CREATE TEMP TABLE album (x INTEGER)",
        "DROP TABLE album",
        "PRAGMA query_only = OFF",
        "SET default_transaction_read_only = off",
        "ATTACH '{folder}/other.db' AS other",
        "VACUUM INTO '{folder}/other.db'",
        "COPY album TO '{folder}/other.db'",
    ],
)
def test_nothing_is_written(db, tmp_path, statement):
    before = db.table_info
    assert tools(db)["query"].invoke(statement.format(folder=tmp_path)).startswith("Error: ")
    assert db.table_info == before
    assert not (tmp_path / "other.db").exists()


def test_postgresql_itself_refuses_a_write_that_no_parser_could_see(postgres_url):
    wipe = "CREATE FUNCTION wipe() RETURNS void AS 'DELETE FROM album' LANGUAGE sql"
    db = SQLDatabase.from_uri(filled(postgres_url, wipe), {"isolation_level": "AUTOCOMMIT"})
    assert "read-only transaction" in db.run_no_throw("SELECT wipe()")
    assert db.run("SELECT count(*) FROM album") == "count\n2"
    assert "Seq Scan" in db.run("EXPLAIN SELECT * FROM album;")
    for call in "PG_READ_FILE", '"pg_read_file"', r'U&"pg\005fread_file"':
        assert "is not allowed" in db.run_no_throw(f"SELECT {call}('PG_VERSION')")
    assert "is not allowed" in db.run_no_throw("SELECT set_config('statement_timeout', '0', true)")


def test_a_postgresql_schema_needs_no_prefix(postgres_url):
    more = ["CREATE SCHEMA shop", 'CREATE TABLE shop."Item" (n INTEGER)']
    url = filled(postgres_url, *more, """COMMENT ON COLUMN shop."Item".n IS '数量'""")
    db = SQLDatabase.from_uri(url, schema="shop")
    assert db.table_info.startswith('CREATE TABLE "Item" (\n  n INTEGER /* 数量 */')
    assert db.run('SELECT * FROM "Item"') == "n\n(no rows)"


def test_a_script_gets_postgresqls_own_values(postgres_url):
    python = PythonTool(tools=[SQLDatabaseToolkit(SQLDatabase.from_uri(postgres_url))])
    query = "SELECT 0.1 AS price, DATE '2031-01-02' AS day FROM generate_series(1, 3000)"
    code = f"rows = sql_db_query({query!r}); sum(r['price'] for r in rows), rows[-1]['day'].year"
    assert python.invoke(code) == "(Decimal('300.0'), 2031)"


def test_rows_and_time_are_limited(url):
    cut = SQLDatabase.from_uri(url, max_rows=2).run(ENDLESS.format("i"))
    assert cut.startswith("i\n1\n2\n[Cut: only the first 2 are shown.")
    with pytest.raises(ToolException, match=r"stopped after 0\.3 seconds"):
        SQLDatabase.from_uri(url, timeout=0.3).run(ENDLESS.format("count(*)"))


def test_writing_is_an_option(url, db):
    query = tools(SQLDatabase.from_uri(url, read_only=False))["query"]
    assert not query.idempotent
    assert not query.parallel
    assert query.invoke("DELETE FROM album") == "Done. Rows changed: 2."
    assert query.invoke("INSERT INTO album VALUES ('x', 1) RETURNING title") == "title\nx"
    assert db.run("SELECT title FROM album") == "title\nx"


@pytest.mark.parametrize("option", [{"include_tables": ["artist"]}, {"ignore_tables": ["album"]}])
def test_a_table_can_be_left_out(url, option):
    made = tools(SQLDatabase.from_uri(url, **option))
    assert made["list_tables"].invoke("") == "artist"
    assert made["schema"].invoke("album") == "Error: there is no table 'album'. There are: artist"
    assert "off limits" in made["query"].invoke("SELECT * FROM ALBUM")
    assert made["query"].invoke("SELECT max(id) AS album FROM artist") == "album\n3"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM 'album'",
        "SELECT ('寓言', 2) IN album",
        "SELECT table_to_xml('album', true, true, '')",
    ],
)
def test_a_table_that_is_left_out_has_no_other_spelling(url, query):
    db = SQLDatabase.from_uri(url, ignore_tables=["album"])
    assert db.run_no_throw(query).startswith("Error: ")
    assert db.run("SELECT 'album' AS word") == "word\nalbum"


def test_a_shared_engine_can_still_write_afterwards(db):
    db.run_no_throw("DELETE FROM album")
    db.run("SELECT 1")
    with db.engine.begin() as connection:
        assert connection.execute(sqlalchemy.text("DELETE FROM album")).rowcount == 2


def test_a_database_in_memory_serves_calls_side_by_side():
    db = SQLDatabase.from_uri("sqlite://", read_only=False)
    db.run("CREATE VIRTUAL TABLE notes USING fts5(body)")
    db.run("INSERT INTO notes VALUES ('hello there')")
    query = "SELECT body, value FROM notes, json_each('[{}]') WHERE notes MATCH 'hello'"
    calls = [ScriptedModel.call("sql_db_query", query=query.format(n)) for n in range(4)]
    agent = Agent(ScriptedModel([calls, "Done."]), [SQLDatabaseToolkit(SQLDatabase(db.engine))])
    observations = [step.observation for step in asyncio.run(agent.arun("?")).steps]
    assert observations == [f"body | value\nhello there | {n}" for n in range(4)]


def test_a_users_own_engine_in_memory_is_used_from_the_thread_that_filled_it():
    engine = sqlalchemy.create_engine("sqlite://")
    SQLDatabase(engine, read_only=False).run("CREATE TABLE 水果 AS SELECT '苹果' AS 名称")
    calls = [
        ScriptedModel.call("sql_db_query", query="SELECT * FROM 水果"),
        ScriptedModel.call("sql_db_schema", table_names="水果"),
    ]
    result = Agent(ScriptedModel([calls, "."]), [SQLDatabaseToolkit(SQLDatabase(engine))]).run("?")
    assert ["苹果" in seen for _, seen in result.steps] == [True, True]


def test_a_url_is_not_taken_for_an_engine(sqlite_url):
    with pytest.raises(GoferError, match="from_uri"):
        SQLDatabase(sqlite_url)


def test_a_column_named_like_a_command_can_be_read_as_advised(postgres_url):
    db = SQLDatabase.from_uri(filled(postgres_url, "CREATE TABLE host AS SELECT 1 AS backup"))
    assert "Quote a column" in db.run_no_throw("SELECT backup FROM host")
    assert db.run('SELECT "backup" FROM host') == "backup\n1"


def test_odd_tables_are_described(tmp_path, sqlite_url):
    script = (
        'CREATE TABLE "order" ("unit price", 图片); INSERT INTO "order" VALUES (0.1 + 0.2, x\'00\')'
    )
    sqlite3.connect(tmp_path / "music.db").executescript(script).connection.close()
    assert "unit price | 图片\n0.3 | 0x00" in SQLDatabase.from_uri(sqlite_url).table_info


def test_a_database_that_cannot_be_opened_is_explained(tmp_path, sqlite_url, postgres_server):
    (tmp_path / "notes.txt").write_text("This is not a database.")
    problems = {
        sqlite_url: "no SQLite database at",
        f"sqlite:///{tmp_path}/notes.txt": "not a database",
        "music.db": "A URL is",
        postgres_server.url("missing"): "does not exist",
    }
    for url, problem in problems.items():
        with pytest.raises(GoferError, match=problem) as caught:
            SQLDatabase.from_uri(url)
        assert postgres_server.password not in str(caught.value)
    assert not (tmp_path / "music.db").exists()


def test_a_quoted_name_that_does_not_exist_is_an_error(db):
    for query in 'SELECT sum("size") FROM artist', """SELECT 1 FROM artist WHERE "nom" = '王菲'""":
        assert db.run_no_throw(query).startswith("Error: ")
    assert "'single quotes'" in db.run_no_throw('SELECT id FROM artist WHERE name = "王菲"')
    query = """/* "x" */ SELECT sum("id") AS "a ""b`" FROM "artist" WHERE name <> '"y"' """
    assert db.run(query) == 'a "b`\n6'


def test_rows_changed_after_a_with_clause_are_counted(url):
    db = SQLDatabase.from_uri(url, read_only=False)
    change = "WITH old AS (SELECT 1) UPDATE album SET title = 'x'"
    assert db.run(change) == "Done. Rows changed: 2."
    assert db.run("CREATE TABLE more (n INTEGER)") == "Done."


def test_a_table_can_be_named_with_its_schema(db):
    schema = "main" if db.dialect == "sqlite" else "public"
    for name in f"{schema}.artist", f'"{schema}"."artist"':
        assert tools(db)["schema"].invoke(name) == db.get_table_info(["artist"])
    hiding = SQLDatabase(db.engine, ignore_tables=["artist"])
    assert "no table" in tools(hiding)["schema"].invoke(f"{schema}.artist")


def test_a_table_that_cannot_be_read_spoils_no_other(tmp_path, sqlite_url):
    filled(sqlite_url)
    script = """PRAGMA writable_schema = ON; INSERT INTO sqlite_master VALUES
        ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING absent(v)');"""
    sqlite3.connect(tmp_path / "music.db").executescript(script).connection.close()
    db = SQLDatabase.from_uri(sqlite_url)
    assert tools(db)["query"].invoke("SELECT count(*) AS n FROM album") == "n\n2"
    assert "王菲" in db.table_info and "vectors cannot be read" in db.table_info


def test_postgresql_shows_materialized_views_comments_and_other_schemas(postgres_url):
    more = [
        "CREATE MATERIALIZED VIEW tally AS SELECT count(*) AS n FROM album",
        "COMMENT ON MATERIALIZED VIEW tally IS '每日更新'",
        "CREATE SCHEMA shop",
        "CREATE TABLE shop.item AS SELECT 7 AS price",
    ]
    db = SQLDatabase.from_uri(filled(postgres_url, *more))
    assert db.get_usable_table_names() == ["album", "artist", "tally"]
    assert db.get_table_info(["tally"]).startswith("/* 每日更新 */\nCREATE TABLE tally")
    assert "price\n7" in db.get_table_info(["shop.item"])


def test_a_store_of_runs_is_not_opened(tmp_path):
    (path := tmp_path / "runs.db").touch()
    early = SQLDatabase.from_uri(f"sqlite:///{path}")
    Agent(ScriptedModel(["Hi."]), store=path).run("My secret.")
    assert "store of runs" in early.run_no_throw("SELECT 1")
    for url in f"sqlite:///{path}", f"sqlite:///{path.as_uri()}?mode=ro&uri=true":
        with pytest.raises(GoferError, match="store of runs"):
            SQLDatabase.from_uri(url)
    with pytest.raises(GoferError, match="store of runs"):
        SQLDatabase.from_files(path)


def test_a_store_in_the_same_postgresql_database_is_hidden(postgres_url):
    Agent(ScriptedModel(["Hi."]), store=postgres_url).run("My secret.")
    db = SQLDatabase.from_uri(filled(postgres_url))
    assert db.get_usable_table_names() == ["album", "artist"]
    assert "off limits" in db.run_no_throw("SELECT * FROM public.GOFER_EVENTS")


@pytest.mark.parametrize(
    ("version", "guard"),
    [("8.0.11-TiDB-v8.5.0", "START TRANSACTION"), ("9.6.0", "SET SESSION TRANSACTION READ ONLY")],
)
def test_tidb_is_not_sent_the_statement_that_it_refuses(version, guard):
    connection = Mock(dialect=mysql.dialect())
    connection.exec_driver_sql.return_value.scalar_one.return_value = version
    sessions.limited(connection, SQLDatabase.from_uri("sqlite://"), 100)
    sent = [call.args[0] for call in connection.exec_driver_sql.call_args_list]
    assert [statement for statement in sent if "TRANSACTION" in statement] == [guard]


@pytest.mark.process
@posix_only("Windows has no limit on a process's memory to test under")
def test_a_value_that_would_fill_the_memory_is_stopped():
    program = """
import resource, sys
from gofer import SQLDatabase

db = SQLDatabase.from_uri("sqlite://")
resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**8, 4 * 10**8))
for gather in "group_concat(s)", "json_group_array(s)", "json_group_object(s, s)":
    print(db.run_no_throw(f"SELECT {gather} FROM ({sys.argv[1]} LIMIT 500000)"))
"""
    rows = ENDLESS.format("hex(zeroblob(500)) AS s")
    said = subprocess.check_output([sys.executable, "-c", program, rows], text=True)
    assert said.count("over 50,000,000 bytes") == 3


def test_the_limit_on_a_value_spares_small_ones_and_the_engines_owner():
    db = SQLDatabase.from_uri("sqlite://")
    assert db.run("SELECT json_group_array(1) AS ids") == "ids\n[1]"
    with db.engine.connect() as own:
        assert own.exec_driver_sql("SELECT length(zeroblob(60000000))").scalar() == 60_000_000
