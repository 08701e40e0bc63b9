"""SQL over CSV files and workbooks, as people save them."""

import csv
import io
import re
import zipfile
from datetime import date, datetime
from types import ModuleType

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from support.documents import workbook

from gofer import Agent, GoferError, ScriptedModel, SQLDatabase, SQLDatabaseToolkit
from gofer.cli.builtin_tools import builtin_tools
from gofer.cli.discovery import discover
from gofer.reading import read_text

CLEAN = "编号,日期,客户,金额\n007,2024-01-31,张三,1234.5\n012,2024-02-03,李四,-20\n"
ROWS = [("007", "2024-01-31", "张三", 1234.5), ("012", "2024-02-03", "李四", -20)]


@pytest.fixture
def load(tmp_path):
    def load(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return SQLDatabase.from_files(tmp_path / name, **options)

    return load


def rows(db, query="SELECT * FROM t"):
    with db.engine.connect() as connection:
        return [tuple(row) for row in connection.exec_driver_sql(query)]


def doubts(db):
    return [note.text for note in db.notes if note.is_doubt]


def column(load, cells, heading="x", **options):
    db = load(f"k\t{heading}\n" + "".join(f"row\t{cell}\n" for cell in cells), **options)
    return [value for _, value in rows(db)], doubts(db)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("gbk"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "\ufeff" + CLEAN.replace("\n", "\r").replace(",", ", "),
        "sep=;\n编号;日期;客户;金额;\n007;31.01.2024;张三;1.234,50;\n;;;;\n012;03.02.2024;李四;-20;",
        '销售表,,,\n单位：元,,,\n\n编号,日期,客户,金额\n="007",2024年1月31日,张三,"¥1,234.50"\n'
        '="012",2024/2/3,李四,(¥20)\n合 计,,,"¥1,214.50"\n\n制表人：王五,,,\n',
        "# Exported: 1 May, 2024\nFrom,2024-01-01,\n" + CLEAN.replace("2024-01-31", "31 Jan 2024"),
        "编号|日期|客户|金额\n|||元\n007|1/31/24|张三|１２３４．５\n编号|日期|客户|金额\n012|2/3/24|李四|20-\n",
        "Details,,,Values\n" + CLEAN + "Total,,,1214.5\nSource: our books,,,\n",
    ],
)
def test_each_way_of_saving_a_table_reads_the_same(load, content):
    db = load(content)
    assert rows(db, "SELECT 编号, 日期, 客户, 金额 FROM t") == rows(db) == ROWS
    assert doubts(db) == []


def test_each_sheet_is_a_table(load):
    sales = {
        "B2": ["销售表"],
        "B4": ["编号", "日期", "客户", "金额"],
        "B5": ["007", date(2024, 1, 31), "张三", 1234.5],
        "B7": ["012", "2024/2/3", "李四", "-20"],
        "B8": ["合计", None, None, 1214.5],
    }
    db = load(workbook(t=sales, Empty={}, Staff={"A1": ["name"], "A2": ["Ann"]}), "book.xlsx")
    assert db.get_usable_table_names() == ["Staff", "t"]
    assert rows(db) == ROWS
    assert rows(db, "SELECT rowid FROM t") == [(5,), (7,)]
    assert "line 8 (合计, 1214.5)" in db.table_info


def test_merged_cells_and_hidden_sheets(load):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "d/m/yy h:mm"}) as book:
        sheet = book.add_worksheet("t")
        for cells, value in {"A1:A2": "Region", "B1:C1": "Q1", "A3:A4": "East", "C3:C4": 9}.items():
            sheet.merge_range(cells, value)
        sheet.write_row("B2", ["Sold", "Freight", "When"])
        sheet.write_column("B3", [0.1 + 0.2, 1.234])
        sheet.write_column("D3", [datetime(2024, 5, 6, 7, 8), datetime(2024, 5, 6)])
        sheet.write("D1", "When")
        (hidden := book.add_worksheet("Salaries")).write_column("A1", ["pay", 1])
        hidden.hide()
    db = load(file.getvalue(), "book.xlsx")
    assert db.overview().startswith('t(Region, "Q1 Sold", "Q1 Freight", "When")')
    assert rows(db) == [
        ("East", 0.3, 9, "2024-05-06 07:08:00"),
        ("East", 1.234, None, "2024-05-06 00:00:00"),
    ]
    assert db.get_usable_table_names() == ["t"]


def test_a_far_cell_is_refused_by_its_place_unless_it_is_blank_or_hidden(load):
    def book(far, hidden=False):
        with xlsxwriter.Workbook(file := io.BytesIO()) as book:
            book.add_worksheet("t").write_column("A1", ["amount", 5])
            (stray := book.add_worksheet("stray")).write_column("A1", ["amount", 6])
            stray.write("CA200000", far, book.add_format({"bold": True}))
            if hidden:
                stray.hide()
        return file.getvalue()

    with pytest.raises(GoferError, match=r"sheet stray .* column CA and row 200000"):
        load(book(" "), "t.xlsx")
    for content in book(None), book(" ", hidden=True):
        assert load(content, "t.xlsx").run("SELECT amount FROM t") == "amount\n5"


def test_an_id_keeps_the_zeros_that_its_format_shows(load):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet("other").write_column("AB3", ["n", 123])
        zeros = book.add_format({"num_format": "00000"})
        book.add_worksheet("t").write_column("AB3", ["staff", 123, "", 45678], zeros)
    db = load(file.getvalue(), "book.xlsx")
    assert (rows(db), rows(db, "SELECT n FROM other")) == ([("00123",), ("45678",)], [(123,)])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "n/a", "#DIV/0!", "-"], [1, None, None, None, None]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234", "0,5", "2\xa0234,5"], [1234, 0.5, 2234.5]),
        (["0.125", "1.250", "1.5e3", "2E-2", "−.5"], [0.125, 1.25, 1500, 0.02, -0.5]),
        (["12.5%", "100%"], [0.125, 1]),
        (["1.5万元", "300元"], [15000, 300]),
        (["1,23,456.5", "1'234.5"], [123456.5, 1234.5]),
        (["TRUE", "false"], [1, 0]),
        (["13/01/2024", "02/01/2024"], ["2024-01-13", "2024-01-02"]),
        (["Jan 5, 2024", "05-Sept-24"], ["2024-01-05", "2024-09-05"]),
        (
            ["2024/1/5 下午1:05", "1/31/2024 12:00 AM"],
            ["2024-01-05 13:05:00", "2024-01-31 00:00:00"],
        ),
        (["2024-01-01T01:00:00.5+05:30"], ["2023-12-31 19:30:00.5"]),
        (["'=1+1", "plain"], ["=1+1", "plain"]),
    ],
)
def test_values_as_people_write_them(load, cells, expected):
    assert column(load, cells) == (expected, [])


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("x", ["110101199001011234", "110101199001011235"]),
        ("x", ["+8613800138000", "13800138000"]),
        ("x", [*["12345"] * 60_000, "02134"]),
        ("x", ["12E3", "1.2.10", "NA", "null"]),
        ("version", ["1.10", "1.1"]),
    ],
    ids=range(5),
)
def test_an_id_stays_as_it_is(load, heading, cells):
    assert column(load, cells, heading) == (cells, [])


def test_dates_compare_with_a_year(load):
    assert rows(load(CLEAN), "SELECT count(*) FROM t WHERE 日期 < '2025'") == [(2,)]


@pytest.mark.parametrize(
    ("cells", "values", "cause"),
    [
        (["01/02/2024", "03/04/2024"], None, "'01/02/2024' may have the day or the month first"),
        (["13/01/2024", "01/13/2024"], None, "day_first"),
        (["1,234", "5"], [1234, 5], "'1,234' can be read in two ways"),
        (["5 kg", "300 g"], None, "mixes the units g, kg"),
        (["1", "2", "about 3"], [1, 2, "about 3"], "such as 'about 3'"),
        (["2024/1/2", "2024/2/30"], ["2024-01-02", "2024/2/30"], "such as '2024/2/30'"),
        (["1.10101E+17"], [1.10101e17], "last digits"),
        (["$1.5m", "$2m"], None, "'$1.5m' is not a number"),
        (["24/01/15", "24/02/03"], ["2015-01-24", "2003-02-24"], "the year may be first"),
        (["5%", "7"], [0.05, 7], "both with and without %"),
        (["3/25/68", "7/14/82"], ["2068-03-25", "1982-07-14"], "2068 may be 1968"),
    ],
)
def test_what_is_unclear_is_reported(load, cells, values, cause):
    found, [doubt] = column(load, cells)
    assert found == (values or cells) and cause in doubt


def test_a_doubt_reaches_the_person_and_each_result_that_it_bears_on(load, caplog):
    db = load("day,n\n01/02/2024,1\n")
    assert "day_first" in caplog.text
    assert "day_first" in SQLDatabaseToolkit(db).get_tools()[0].description
    assert "day_first" in db.run("SELECT max(day) FROM t") and "day_first" in db.run(
        "SELECT * FROM t"
    )
    assert db.run("SELECT count(*) AS n FROM t") == "n\n1"


def test_an_option_or_another_column_settles_a_doubt(load):
    assert column(load, ["01/02/2024"], day_first=False) == (["2024-01-02"], [])
    assert column(load, ["1,234"], decimal_comma=True) == ([1.234], [])
    db = load("a;b;c;d\n01/02/2024;25/02/2024;1.234;0,5\n")
    assert (rows(db), doubts(db)) == ([("2024-02-01", "2024-02-25", 1234, 0.5)], [])


def test_a_row_is_a_total_only_on_evidence(load):
    assert rows(load("firm,n\nShell,3\nBP,4\nTotal,7\n")) == [("Shell", 3), ("BP", 4)]
    db = load("firm,n\nShell,3\nTotal,5\nBP,4\nTotal Wine,9\n")
    assert [name for name, _ in rows(db)] == ["Shell", "Total", "BP", "Total Wine"]
    assert doubts(db) == ["These rows may be totals of others: line 3 (Total, 5)"]
    groups = (
        "area,shop,n\nEast,a,1\nEast,b,2\nEast Total,,3\nWest,c,4\nWest,小计,4\nGrand Total,,7\n"
    )
    assert rows(load(groups), "SELECT sum(n) FROM t") == [(7,)]


@pytest.mark.parametrize(
    ("text", "summary", "count"),
    [
        (",name,Name,\n0,a,b,\n", "t(column_1, name, Name_2)", 1),
        ("item,2023,2024\ntea,1,2\n", 't(item, "2023", "2024")', 1),
        ("item,2024-01-01\ntea,1\n", 't(item, "2024-01-01")', 1),
        ("tea,1.5\nmug,20\n", "t(column_1, column_2)", 2),
        ("name,city,\nAnn,Rome,new\n", "t(name, city, column_3)", 1),
        ("name,age,note\nAnn,unknown,\nBob,3,new\n", "t(name, age, note)", 2),
        ("price\n1,5\n2,25\n", "t(price)", 2),
        ("a,b\n", "t(a, b)", 0),
        ("Name:,Age:\nAnn,30\nBob,31\n", 't("Name:", "Age:")', 2),
        ("subject,a,b,c\n#1,x,,\nRe: tea,y,,\nMugs,z,,\n", "t(subject, a, b, c)", 3),
    ],
)
def test_unusual_headers(load, text, summary, count):
    db = load(text)
    assert (db.overview().splitlines()[0], len(rows(db))) == (summary, count)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("a,b\n1,x\n2,y\n3,well, then\n", "t.csv", "line 4 has more cells"),
        ('a,b\n1,x\n2,"open\n3,y\n', "t.csv", "line 3 is broken"),
        ("", "t.csv", "it is empty"),
        (b"PK\x03\x04 cut short", "t.xlsx", "damaged"),
        ("<html><table>", "t.xls", "web page"),
        (workbook(t={"A1": ["a"], "XFD1048576": [1]}), "t.xlsx", "Cannot read"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_is_refused(load, content, name, cause):
    with pytest.raises(GoferError, match=cause):
        load(content, name)


def test_a_folder_gives_its_tables_but_no_secrets(tmp_path):
    for name in "jan.xlsx", "feb.xlsx", "~$jan.xlsx":
        (tmp_path / name).write_bytes(workbook(Sheet1={"A1": ["n"], "A2": [1]}))
    for name in "staff.CSV", "credentials.csv":
        (tmp_path / name).write_text("a,b\nx,1\n")
    db = SQLDatabase.from_files(tmp_path)
    assert db.get_usable_table_names() == ["feb_Sheet1", "jan_Sheet1", "staff"]
    assert "read-only" in db.run_no_throw("DELETE FROM staff")


def test_a_whole_result_is_saved_and_text_stays_text(tmp_path):
    (tmp_path / "t.csv").write_text("id,note,n\n" + "007,=1+1,-2.5\n" * 500)
    tools = builtin_tools(f"sql:{tmp_path}/t.csv+output_folder={tmp_path}/out+day_first=true")
    asked = [("*", "all"), ("*", "all"), ("id", "all.csv"), ("id", "../t.csv"), ("nope", "bad")]
    calls = [
        ScriptedModel.call("sql_db_save", query=f"SELECT {what} FROM t", file_name=name)
        for what, name in asked
    ]
    said = [step.observation for step in Agent(ScriptedModel([*calls, "."]), tools).run("?").steps]
    causes = ["Saved 500 rows", "Saved 500 rows", "exists", "plain file name", "no such column"]
    assert all(cause in text for cause, text in zip(causes, said, strict=True))
    [saved] = (tmp_path / "out").iterdir()
    assert (
        saved.read_bytes().decode() == '\ufeff"id","note","n"\r\n' + '"007","\'=1+1",-2.5\r\n' * 500
    )
    assert rows(SQLDatabase.from_files(saved), 'SELECT * FROM "all"')[0] == ("007", "=1+1", -2.5)


@given(
    st.lists(
        st.tuples(st.text('a长,;\t"\n|', min_size=1), st.integers(-(10**12), 10**12), st.dates()),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([(",", ",."), (";", ".,"), ("\t", " ,")]),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, records, style):
    separator, marks = style[0], str.maketrans(",.", style[1])
    path = tmp_path_factory.getbasetemp() / "t.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(["name", "amount", "day"])
        for text, cents, day in records:
            amount = f"{cents / 100:,.2f}".translate(marks)
            writer.writerow([f"x{text}x", amount, f"{day.day}.{day.month}.{day.year:04}"])
    expected = [(f"x{text}x", pytest.approx(n / 100), str(day)) for text, n, day in records]
    assert rows(SQLDatabase.from_files(path)) == expected


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("item,area,n\nbolts,East,100\nnuts,West,250\n,,350\n", 350),
        ("day,who,item,n\n2024-01-31,Ann,a,100\n2024-02-13,Bo,b,250\n,,Total,350\n", 350),
        ("post,n,m\nHuur,208,173\nLoon,71,55\nWater,9,12\nYhteensä,288,240\n", 288),
        ("地区,n,m\n全国,1288,2240\n北京,1208,2173\n上海,71,55\n天津,9,12\n", 1288),
        ("shop,n\na,10\nb,20\n,30\nc,1\nd,4\n,5\n,35\n", 35),
        ("who,n\nAnn,27:45\nBo,8:15\n合计,36:00\n", 36),
        ("id,n\n" + "".join(f"r{n},{n + 10}\n" for n in range(2_000)) + ",2019000\n", 2_019_000),
    ],
    ids=range(7),
)
def test_a_total_is_found_by_arithmetic(load, text, total):
    db = load(text)
    assert db.run("SELECT sum(n) AS n FROM t") == f"n\n{total}"
    assert "Rows of totals are left out" in db.overview()


@pytest.mark.parametrize(
    ("text", "count", "doubt"),
    [
        ("id,who,note\n1,Ann,x\n2,Bo,y\n3,Cy,\n", 3, ""),
        ("who,n,m\na,0,0\nb,1260,126006\nc,0,0\nd,1260,126006\n", 4, ""),
        ("area,year,n\nUS Total,2015,310\nUS Total,2016,320\n", 2, ""),
        ("order,who,sent,by\n#1,Ann,2024-01-31,DHL\n#2,Bo,,\n#3,Cy,,\n", 3, ""),
        ("item,n\na,120\nb,35\nc,155\n", 3, "may be totals of others: line 4"),
        ("item,note,n\na,x,120\nb,y,35\nSum of all,,999\n", 3, "may be totals of others: line 4"),
        ("item,n\na,100\nb,250\nc,50\nMittel,133.33\n", 4, "totals of others: line 5"),
        ("item,n\na,10\nb,25\nOst,35\nc,12\nd,30\nWest,42\n", 6, "line 4 (Ost, 35), line 7"),
        ("item,n\na,10\nb,25\nc,35\nd,12\n", 4, ""),
        (
            "科目,n\n存款,465\n甲,125\n乙,340\n应收,265\n丙,210\n丁,55\n设备,90\n",
            7,
            "line 2 (存款, 465), line 5",
        ),
        (
            "item,n\n" + "".join(f"g,{n + 501}\na,{n}\nb,501\n" for n in range(60, 120)),
            180,
            "others: line 2 (g, 561), line 5",
        ),
        ("item,n\n" + "a,398\nb,199\nc,199\n" * 50, 150, ""),
        (
            "item,n\n华东小计,460\na,340\n华北小计,265\nb,210\nc,120\nd,55\n",
            6,
            "summaries, and no data: line 2",
        ),
        ("firm,n\nBP,4\nTotal Wine,4\n", 2, "may be totals of others: line 3"),
        ("a,b,c\nx,1,2\ny,3\nz,9,5\n", 3, "in the wrong column: 3"),
        ("who,n\nAnn,1\nBo,5\n\nCosts,\nrent,7\n", 4, "more than one table. See line 5"),
        ("who,n,m\nAnn,5,1\nBo,7,3\n\nCy,,\n", 2, "are left out: line 5 (Cy)"),
        ("who,n,m\nAnn,5,1\nBo,7,3\nRep,Bonus,\nCy,9,\n", 4, "second header"),
        ("who,n\nAnn,5\nOthers,\nwho,n\nBo,7\n", 3, "more than one table"),
        ("who,n,,city,m\nAnn,5,,Rome,8\nBo,7,,,\n", 2, "second table may stand beside it"),
    ],
)
def test_a_row_that_may_be_data_is_kept_or_reported(load, text, count, doubt):
    said, _, told = load(text).run("SELECT count(*) AS n FROM t").partition("\n[")
    assert said == f"n\n{count}" and doubt in told and bool(told) == bool(doubt)


@pytest.mark.parametrize("second", ["Costs\nitem,n", "\nwho,paid,n", "what,n"])
def test_a_table_under_another_is_one_of_its_own(load, second):
    cells = "x,7,7\ny,1,1" if "paid" in second else "x,7\ny,1"
    db = load(f"Income\nitem,n\nsales,1000\nrent,200\n\n{second}\n{cells}\n")
    assert rows(db) == [("sales", 1000), ("rent", 200)]
    assert rows(db, "SELECT sum(n) FROM t_2") == [(8,)]
    assert "See also t_2" in db.run("SELECT sum(n) FROM t")


@pytest.mark.parametrize(
    ("header", "last"),
    [
        (",port,port\n,A,B\nitem,Hull,Cork", "Cork"),
        ("item,Sales,\n,2023,2024", '"Sales 2024"'),
        ("item,length,fee\n(as registered),(in metres),(per night)", "fee"),
        ('="item",="a",="b"', "b"),
    ],
)
def test_a_tall_header_is_no_data(load, header, last):
    db = load(f"{header}\ntea,10,15\nmug,30,35\n")
    assert rows(db) == [("tea", 10, 15), ("mug", 30, 35)]
    assert db.overview().splitlines()[0].endswith(f", {last})")


def test_a_bank_may_put_tabs_after_its_cells(load):
    db = load('when,n,id\n2024-01-31\t,"1,200.50"\t,007\t\n2024-02-01\t,"3.00"\t,008\t\n')
    assert rows(db) == [("2024-01-31", 1200.5, "007"), ("2024-02-01", 3, "008")]


def test_a_marked_range_and_what_a_sheet_does_not_show(load):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet("t")
        sheet.write_row("A1", ["Kept by", "the office", "Checked by", "the mate"])
        columns = [{"header": "boat", "total_string": "All"}, {"header": "feet"}]
        data = [["Tern", 30], ["Auk", 9], ["Skua", None]]
        sheet.add_table("B3:C7", {"columns": columns, "data": data, "total_row": True})
        sheet.write_formula("C6", "=1/0", None, "#DIV/0!")
        sheet.set_row(4, options={"hidden": True})
        book.add_worksheet("pay").hide()
    db = load(file.getvalue(), "book.xlsx")
    assert rows(db, "SELECT boat, feet FROM t") == [tuple(row) for row in data]
    told = db.run("SELECT sum(feet) FROM t")
    assert "rows are included: 5" in told and "failed are NULL: C6" in told
    assert "Hidden sheets" in db.overview() and "Kept by" in db.overview()


def test_an_archive_whose_times_disagree_is_read(load):
    data = bytearray(content := workbook(t={"A1": ["n"], "A2": [5]}))
    for member in zipfile.ZipFile(io.BytesIO(content)).infolist():
        data[member.header_offset + 10] ^= 1
    assert rows(load(bytes(data), "t.xlsx")) == [(5,)]


def test_a_sheet_read_as_a_document_shows_its_percentages():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet().write("A1", 0.005, book.add_format({"num_format": "0.0%"}))
    assert "0.5%" in read_text(file.getvalue(), "terms.xlsx")


def test_lengths_of_time_add_up(load):
    assert column(load, ["7:45", "8:30", "0:45"], "工时") == ([7.75, 8.5, 0.75], [])
    assert column(load, ["7:45", "40:30:00", "-1:30"]) == ([7.75, 40.5, -1.5], [])
    assert column(load, ["1h 30m", "2小时15分"]) == ([1.5, 2.25], [])
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        length = book.add_format({"num_format": "[h]:mm"})
        book.add_worksheet("t").write_column("A1", ["x", 7.5 / 24, 2.25 / 24], length)
    assert rows(load(file.getvalue(), "t.xlsx"), "SELECT sum(x) FROM t") == [(9.75,)]
    db = load("who,x\nAnn,9:45\nBo,1:15 PM\n")  # which may be times of day
    assert db.run("SELECT max(x) AS x, sum(hours(x)) AS n FROM t") == "x | n\n13:15:00 | 23"
    assert "hours(x)" in db.run_no_throw("SELECT sum(x) FROM t")


MIXED = "id,day,n,size,paid\n007,2024-01-31,5,12,true\n012,2024-02-03,7,big,false\n013,,30,3,\n"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(size) FROM t",
        "SELECT total(x) FROM (SELECT size AS x FROM t)",
        "WITH c(n) AS (SELECT size FROM t) SELECT avg(DISTINCT n) FROM c",
        "SELECT sum(size) OVER () FROM t",
        "SELECT n * size FROM t",
        "SELECT max(day) - min(day) FROM t",
        "SELECT CAST(size AS REAL) FROM t",
        "SELECT count(*) FROM t WHERE size > 10",
        "SELECT count(*) FROM t WHERE 10 < size",
        "SELECT count(*) FROM t WHERE size > n",
        "SELECT count(*) FROM t WHERE id = 7",
        "SELECT count(*) FROM t WHERE id NOT IN (7, 12)",
        "SELECT count(*) FROM t WHERE day BETWEEN 2024 AND 2025",
        "SELECT count(*) FROM t WHERE strftime('%Y', day) = 2024",
        "SELECT count(*) FROM t WHERE paid = 'true'",
        "SELECT id FROM t GROUP BY id HAVING sum(n) > '6'",
    ],
)
def test_text_is_not_taken_for_a_number(load, query):
    assert re.match("Error: '.*' is text", load(MIXED).run_no_throw(query))


@pytest.mark.parametrize(
    ("query", "result"),
    [
        ("SELECT sum( size ) FROM t WHERE typeof(size) <> 'text'", "sum( size )\n15"),
        ("SELECT sum(size) FROM t WHERE id <> '012'", "sum(size)\n15"),
        ("SELECT id FROM t WHERE size > 10 AND typeof(size) = 'integer'", "id\n007"),
        ("SELECT id FROM t WHERE size = 'big' OR size = 4", "id\n012"),
        ("SELECT id FROM t WHERE n = '5' AND n <> ''", "id\n007"),
        ("SELECT strftime('%Y', day) - 2000 AS y FROM t LIMIT 1", "y\n24"),
        ("SELECT id FROM t WHERE n > (SELECT avg(n) FROM t)", "id\n013"),
        ("SELECT a.id FROM t a JOIN t b ON a.id = b.n", "id\n007"),
    ],
)
def test_a_sound_query_gives_what_it_would_unchecked(load, query, result):
    assert load(MIXED).run(query).partition("\n[")[0] == result


def test_a_database_and_a_sheet_are_queried_together(tmp_path):
    owner = SQLDatabase.from_uri(f"sqlite:///{tmp_path}/shop.db", read_only=False)
    owner.run("CREATE TABLE t AS SELECT 'tea' AS item, 3 AS price")
    (tmp_path / "t.csv").write_text("item,sold\ntea,5\n")
    both = SQLDatabase.from_files(tmp_path / "t.csv", tmp_path / "shop.db")
    assert both.run("SELECT price * sold AS n FROM t JOIN t_2 USING (item)") == "n\n15"

    tools = [SQLDatabaseToolkit(owner), builtin_tools(f"sql:{tmp_path}/t.csv+name=sales")]
    names = ["sql_db_query", "sales_sql_db_query"]
    calls = [ScriptedModel.call(name, query="SELECT * FROM t") for name in names]
    steps = Agent(ScriptedModel([*calls, "."]), tools).run("?").steps
    assert [step.observation for step in steps] == ["item | price\ntea | 3", "item | sold\ntea | 5"]


def test_a_result_is_saved_as_a_workbook_in_which_text_stays_text(load, tmp_path):
    save = SQLDatabaseToolkit(load(CLEAN), output_folder=tmp_path / "out").get_tools()[-1]
    texts = ["=1+1", "{=A1}", "007", "https://example.com", "<r><t>x</t></r>", "_x0041_"]
    query = f"""SELECT 金额 AS "=n", 110101199001011234, '{"', '".join(texts)}' FROM t"""
    for _ in range(2):
        assert save.invoke({"query": query, "file_name": "a.xlsx"}).startswith("Saved 2 rows")
    too_long = {"query": "SELECT hex(zeroblob(20000))", "file_name": "b.xlsx"}
    assert "32,767" in save.invoke(too_long)
    [saved] = (tmp_path / "out").iterdir()
    header, first, _ = CalamineWorkbook.from_path(saved).get_sheet_by_index(0).to_python()
    assert header[0] == "=n" and first == [1234.5, "110101199001011234", *texts]
    assert not re.search(
        b"<f[ >]|<hyperlink", zipfile.ZipFile(saved).read("xl/worksheets/sheet1.xml")
    )


def test_toolkits_with_no_name_stand_side_by_side(load, tmp_path):
    first, second = (SQLDatabaseToolkit(load(f"n\n{n}\n")) for n in (1, 2))
    module = ModuleType("tools")
    vars(module).update(first=first, second=second)
    (tmp_path / "t.csv").write_text("n\n3\n")
    third = builtin_tools(f"sql:{tmp_path}/t.csv")
    names = ["sql_db_query", "db2_sql_db_query", "db3_sql_db_query"]
    calls = [ScriptedModel.call(name, query="SELECT n FROM t") for name in names]
    for tools in [first, second], discover(module):
        steps = Agent(ScriptedModel([*calls, "."]), [*tools, third]).run("?").steps
        assert [step.observation for step in steps] == ["n\n1", "n\n2", "n\n3"]
    assert third[0].name == "sql_db_query"


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("name,city\nAnn,Oslo\nBo,Rome\n\nteam,lead\nRed,Ann\nBlue,Bo\nTan,Bo\n", "line 5 (team"),
        ("n,v\nA,10\nB,30\nC,70\n\nStretch goal,150\n", "line 6"),
        ("n,v\nA,10\nB,30\nC,70\nMedian,30\nTarget,150\n", "(Median, 30), line 6"),
        ("n,v\n工资,500\n其中：奖金,120\n房租,300\n", "line 3"),
        ("n,v\nA,120\nB,345\nBrought forward,465\nC,78\n", "line 4"),
        ("n,v\nAsie,630\nChine,371\nEurope,412\nMonde,1042\nRussie,412\nSyrie,259\n", "Monde"),
        ("n,v,p\nA,120,10%\nB,345,20%\nC,78,5%\nCelkem,543,14%\n", "Celkem"),
        ("n,v\nFruit,\napple,10\npear,20\nVeg,\nleek,35\n", "line 2 (Fruit), line 5 (Veg)"),
        ("n,q,v\napple,1,10\npear,2,20\nVeg,,\nleek,4,35\n", "line 4 (Veg)"),
        ("area,n,v\nEast,a,1\n,b,2\nWest,c,5\n,d,4\n", "A blank in area"),
        ("area,Sales,,Cost,\n,1,2,1,2\nE,10,15,5,6\nW,30,35,7,8\n", "second header"),
    ],
)
def test_rows_that_may_be_no_data_are_doubted(load, content, told):
    assert told in load(content).run("SELECT count(*) FROM t")


@pytest.mark.parametrize(
    "content",
    [
        "n,v\nA,120\nB,345\n\nC,78\nD,11\n\nE,6\n",
        "n,v\nA,120\nB,345\n\nTotal,465\n",
        "n,v\nMax,120\nAllen,\nTargett,78\nWorld Cup,11\n",
        "n,city\nAnn,Oslo\nBo,Rome\n\nCy,Rome\nDi,Bern\nEd,Oslo\nFay,Pisa\n",
    ],
)
def test_ordinary_rows_raise_no_doubt(load, content):
    assert doubts(load(content)) == []
