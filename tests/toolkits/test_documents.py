import os
import sys

import pytest
from support import documents
from support.programs import posix_only

from gofer import Agent, DocumentToolkit, GoferError, ScriptedModel, ToolException, open_store
from gofer.cli.builtin_tools import builtin_tools

GUIDE = """# Guide
## Leave
Staff get 25 days.
### Carrying over
Five of them last until March.
## Laptops
Replaced every third year.
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setattr("gofer.toolkits.docs.catalog.user_cache_path", lambda *_: cache)
    return cache


@pytest.fixture
def folder(tmp_path):
    files = {
        "guide.md": GUIDE.encode(),
        "ops/runbook.pdf": documents.pdf("Intro", "Retries back off on rate limits.", "A", "B"),
        "制度.docx": documents.word({"考勤": "九点上班。", "差旅": "上海的住宿上限是六百元。"}),
        "通知.txt": "食堂从下周一开始供应早餐。\r\n".encode("gbk"),
        "plan.pptx": documents.slides("Welcome", "Oslo opens in autumn"),
        "stock.xlsx": documents.workbook(Parts={"A1": ["gasket", 40]}),
        "server.log": b"ok\n" * 149 + b"disk overheated\n",
        "logo.png": b"\x89PNG\0",
        "program": b"\x7fELF\0\0",
        "~$制度.docx": b"lock",
    }
    for name, data in files.items():
        (path := tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return tmp_path / "docs"


def files_with(toolkit, query):
    return [passage["file"] for passage in toolkit.search(query)]


@pytest.mark.parametrize(
    ("query", "citation"),
    [
        ("retry rate limit", "ops/runbook.pdf, page 2"),
        ("When is a laptop replaced?", "guide.md, Laptops"),
        ("leave march", "guide.md, Carrying over"),
        ("去上海出差，住宿最多报多少？", "制度.docx, 差旅"),
        ("早餐", "通知.txt"),
        ("oslo", "plan.pptx, slide 2"),
        ("gaskets", "stock.xlsx, sheet Parts"),
        ("overheating", "server.log, lines 101-150"),
    ],
)
def test_a_passage_is_cited_and_its_citation_can_be_read(folder, query, citation):
    search, read = builtin_tools(f"docs:{folder}")
    first = search.invoke(query).split("\n")
    assert first[0] == f"[{citation}]"
    assert first[1] in read.invoke({"file": first[0]})


def test_an_agent_searches_and_the_caller_gets_the_sources(folder):
    model = ScriptedModel([ScriptedModel.call("search_documents", query="早餐"), "下周一"])
    (step,) = Agent(model, [DocumentToolkit(folder)]).run("什么时候有早餐？").steps
    text = "食堂从下周一开始供应早餐。"
    assert step.observation == f"[通知.txt]\n{text}"
    assert step.artifact == [{"file": "通知.txt", "place": "", "text": text}]


@pytest.mark.parametrize(
    ("file", "place", "expected"),
    [
        ("ops\\runbook.pdf", "1", "[page 1]\nIntro\n\n[Next comes: page 2]"),
        ("RUNBOOK.pdf", "pages 3-9", "[page 3]\nA\n\n[page 4]\nB"),
        ("runbook.pdf", "第4页", "[page 4]\nB"),
        ("guide.md", "laptop", "# Guide\n\n## Laptops\nReplaced every third year."),
        (
            "guide.md",
            "## Leave",
            "# Guide\n\n## Leave\nStaff get 25 days.\n\n### Carrying over\nFive",
        ),
        ("server.log", "line 150", "[lines 101-150]\nok\n"),
        ("通知.txt", "", "食堂"),
    ],
)
def test_a_place_can_be_named_in_many_ways(folder, file, place, expected):
    assert DocumentToolkit(folder).read_document(file, place)[0].startswith(expected)


@pytest.mark.parametrize(
    ("file", "place", "advice"),
    [
        ("guide.txt", "", "Did you mean guide.md"),
        ("", "", r"The documents \(7\) are:\nguide.md"),
        ("guide.md", "Parking", "Its places are:\nGuide\nLeave"),
        ("logo.png", "", "not text"),
    ],
)
def test_a_wrong_name_gets_advice(folder, file, place, advice):
    with pytest.raises(ToolException, match=advice):
        DocumentToolkit(folder).read_document(file, place)


def test_a_search_that_finds_nothing_says_what_there_is(folder):
    text, sources = DocumentToolkit(folder).search_documents("zebra")
    assert not sources and "Nothing matches" in text and "plan.pptx" in text


def test_the_index_follows_the_folder(folder):
    (folder / "empty").mkdir()
    toolkit = DocumentToolkit(folder)
    (note := folder / "empty/note.txt").write_text("walrus")
    assert files_with(toolkit, "walrus") == ["empty/note.txt"]
    note.write_text("badger")
    assert (files_with(toolkit, "badger"), toolkit.search("walrus")) == (["empty/note.txt"], [])
    note.rename(folder / "moved.txt")
    assert files_with(toolkit, "badger") == ["moved.txt"]
    (folder / "moved.txt").unlink()
    assert not toolkit.search("badger")


def test_reopening_reads_only_what_changed(folder):
    DocumentToolkit(folder)
    (folder / "guide.md").write_text("Otters")
    progress = []
    toolkit = DocumentToolkit(folder, on_progress=lambda *now: progress.append(now))
    assert progress == [("Reading documents", 1, 1)]
    assert sorted(files_with(toolkit, "otter oslo laptop")) == ["guide.md", "plan.pptx"]


def test_bad_files_are_named_and_stop_nothing(folder, caplog):
    (folder / "scan.pdf").write_bytes(documents.pdf(""))
    (folder / "torn.docx").write_bytes(documents.word({})[:99])
    (folder / "zeros.txt").write_bytes(bytes(99))
    for toolkit in DocumentToolkit(folder), DocumentToolkit(folder):
        assert list(toolkit.unreadable) == ["scan.pdf", "torn.docx", "zeros.txt"]
        text, _ = toolkit.search_documents("oslo")
        assert "autumn" in text and "scan.pdf: it has no text, so it may be a scan" in text
    assert "torn.docx: it is damaged" in caplog.text


def test_a_file_is_read_once_its_extra_is_installed(folder, monkeypatch):
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "liteparse", None)
        without.delitem(sys.modules, "gofer.reading.pdf", raising=False)
        assert "'documents' extra" in DocumentToolkit(folder).unreadable["ops/runbook.pdf"]
    assert files_with(DocumentToolkit(folder), "retries") == ["ops/runbook.pdf"]


def test_a_page_is_read_without_parsing_its_file_again(folder, monkeypatch):
    DocumentToolkit(folder)
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "gofer.reading.pdf", None)
        toolkit = DocumentToolkit(folder)
        assert "[page 2]" in toolkit.read_document("runbook.pdf", "page 2")[0]
    (folder / "ops/runbook.pdf").write_bytes(documents.pdf("One", "Changed"))
    assert toolkit.read_document("runbook.pdf", "page 2")[0] == "[page 2]\nChanged"


def test_headings_of_one_name_are_told_apart_by_those_above(folder):
    text = "# Travel\n## France\n### Meals\n30 a day.\n## Germany\n### Meals\n28 a day."
    (folder / "travel.md").write_text(text)
    toolkit = DocumentToolkit(folder)
    assert {each["text"] for each in toolkit.search("meals")} == {
        "# Travel\n## France\n### Meals\n30 a day.",
        "# Travel\n## Germany\n### Meals\n28 a day.",
    }
    assert toolkit.read_document("travel.md", "Meals")[0].split() == text.split()


RATES = [
    ["Berth", "Note", "Summer"],
    *([f"Pier{n}", "Ask. Pay.", f"{n + 700}"] for n in range(150)),
]
TABLES = {
    "csv": "\n".join(map(",".join, RATES)).encode(),
    "md": "\n".join(map(" | ".join, [RATES[0], ["---"] * 3, *RATES[1:]])).encode(),
    "docx": documents.word({"Rates": ""}, RATES),
    "xlsx": documents.workbook(R={"A1": ["Rates"], **{f"A{n}": r for n, r in enumerate(RATES, 3)}}),
    "pdf": documents.pdf(*(documents.ruled(RATES[n : n + 40]) for n in range(0, 151, 40))),
}


@pytest.mark.parametrize("suffix", TABLES)
def test_a_passage_from_far_down_a_table_has_its_header_and_whole_rows(folder, suffix):
    (folder / f"rates.{suffix}").write_bytes(TABLES[suffix])
    toolkit = DocumentToolkit(folder)
    for number in range(0, 150, 7):
        text = toolkit.search(f"Pier{number}")[0]["text"]
        assert text.count("Summer") == 1
        assert all(line.count("Pier") == line.count("Pay.") for line in text.splitlines())


def test_a_damaged_or_unwritable_cache_costs_only_time(folder, cache, tmp_path, monkeypatch):
    DocumentToolkit(folder)
    next(cache.rglob("index.db")).write_bytes(b"junk" * 999)
    assert files_with(DocumentToolkit(folder), "oslo") == ["plan.pptx"]
    blocked = folder / "guide.md"
    monkeypatch.setattr("gofer.toolkits.docs.catalog.user_cache_path", lambda *_: blocked)
    assert files_with(DocumentToolkit(folder, embeddings=by_topic), "oslo")[0] == "plan.pptx"


@posix_only("making links needs a privilege on Windows")
def test_secrets_stores_and_links_stay_hidden(folder, tmp_path, cache):
    (outside := tmp_path / "outside.txt").write_text("hunter2")
    (folder / "link.txt").symlink_to(outside)
    (folder / "credentials.json").write_text("hunter2")
    os.link(folder / "credentials.json", folder / "alias.txt")
    Agent(ScriptedModel(["hunter2"]), store=open_store(folder / "runs.db")).run("hunter2")
    toolkit = DocumentToolkit(folder)
    assert not toolkit.search("hunter2")
    assert b"hunter2" not in next(cache.rglob("index.db")).read_bytes()
    for name in "link.txt", "../outside.txt", "credentials.json", "alias.txt", "runs.db":
        with pytest.raises(ToolException, match=r"outside|secrets|store"):
            toolkit.read_document(name)
    assert "credentials.json" in files_with(DocumentToolkit(folder, allow="cred*"), "hunter2")
    assert not toolkit.search("hunter2")


def test_the_home_folder_needs_approval(folder, monkeypatch):
    monkeypatch.setattr("pathlib.Path.home", lambda: folder)
    assert all(tool.needs_approval for tool in DocumentToolkit(folder).get_tools())


def by_topic(texts):
    topics = [("morning meal", "早餐"), ("holiday", "25 days")]
    return [[*(any(w in text for w in words) for words in topics), 0.1] for text in texts]


def test_embeddings_find_by_meaning_and_each_text_is_embedded_once(folder):
    class Counting:
        def embed_documents(self, texts):
            embedded.extend(texts)
            return by_topic(texts)

        def embed_query(self, text):
            return by_topic([text])[0]

    embedded = []
    assert files_with(DocumentToolkit(folder, embeddings=by_topic), "morning meal")[0] == "通知.txt"
    toolkit = DocumentToolkit(folder, embeddings=Counting())
    (folder / "通知.txt").write_text("Closed for the holiday")
    assert files_with(toolkit, "holiday")[:2] == ["通知.txt", "guide.md"]
    assert len(embedded) == 2  # the text that identifies the model, and the changed one


def test_another_model_does_not_get_the_first_ones_vectors(folder):
    DocumentToolkit(folder, embeddings=by_topic)
    other = DocumentToolkit(folder, embeddings=lambda texts: [v[::-1] for v in by_topic(texts)])
    assert files_with(other, "morning meal")[0] == "通知.txt"


@pytest.mark.parametrize("options", [{"embeddings": "bge"}, {"max_results": 0}, {"folder": "?"}])
def test_bad_options_are_refused(folder, options):
    with pytest.raises(GoferError, match=r"must be|not a folder"):
        DocumentToolkit(**{"folder": folder} | options)
