"""Each search service, against a loopback stand-in of its documented request and reply."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import pytest
from ddgs.engines import ENGINES
from ddgs.engines.duckduckgo import Duckduckgo
from support.website import Page

from gofer import ToolException, WebToolkit

KEY = "key-0123456789"
URL = "https://example.org/docker"
SHOWN = f"Docker & 生产\n{URL}\nIt is widely used.\n"
HIT = {"title": "Docker &amp; 生产", "url": URL}
TEXT = "It is\n widely used."
REPLIES = {
    "baidu": {"references": [HIT | {"content": TEXT}]},
    "tavily": {"results": [HIT | {"content": TEXT}]},
    "brave": {"web": {"results": [HIT | {"description": TEXT}]}},
    "searxng": {"results": [HIT | {"content": TEXT}]},
}


@pytest.fixture
def search(website):
    """Search a service that gives these replies. Returns the result and the last request."""

    def search(service, *replies, query="docker 生产"):
        pages = iter(replies or [Page(REPLIES[service])])
        site = website({"*": lambda _: next(pages)})
        return WebToolkit(service, api_key=KEY, base_url=site.url).search(query), site.visits[-1]

    return search


@pytest.mark.parametrize("service", REPLIES)
def test_results_look_the_same_from_every_service(search, service):
    assert search(service)[0].startswith(SHOWN)


@pytest.mark.parametrize(
    ("service", "reply"),
    [
        ("baidu", {"references": [HIT | {"date": "2016-11-01 08:00:00"}]}),
        ("tavily", {"results": [HIT | {"published_date": "2016-11-01"}]}),
        ("brave", {"web": {"results": [HIT | {"page_age": "2016-11-01T08:00:00"}]}}),
        ("searxng", {"results": [HIT | {"publishedDate": "2016-11-01T08:00:00"}]}),
    ],
)
def test_a_result_shows_its_date(search, service, reply):
    assert search(service, Page(reply))[0].startswith("Docker & 生产 (2016-11-01)\n")


def test_baidu(search):
    _, visit = search("baidu", query="ab" + "容" * 40)
    assert (visit.method, visit.path) == ("POST", "/v2/ai_search/web_search")
    assert visit.headers["Authorization"] == f"Bearer {KEY}"
    assert visit.json == {
        "messages": [{"role": "user", "content": "ab" + "容" * 35}],
        "search_source": "baidu_search_v2",
        "resource_type_filter": [{"type": "web", "top_k": 5}],
    }


def test_tavily(search):
    _, visit = search("tavily")
    assert (visit.method, visit.path) == ("POST", "/search")
    assert visit.headers["Authorization"] == f"Bearer {KEY}"
    assert visit.json == {"query": "docker 生产", "max_results": 5, "include_published_date": True}
    assert len(search("tavily", query="a" * 500)[1].json["query"]) == 400


def test_brave(search):
    text, visit = search("brave", Page({"type": "search"}), query="a " * 60)
    assert (visit.method, visit.path) == ("GET", "/res/v1/web/search")
    assert visit.headers["X-Subscription-Token"] == KEY
    assert visit.query == {"q": " ".join("a" * 50), "count": "5", "text_decorations": "false"}
    assert text.startswith("Nothing was found")
    assert search("brave")[1].query["search_lang"] == "zh-hans"


def test_searxng(search):
    many = Page({"results": [HIT | {"content": "long " * 999}] * 30})
    text, visit = search("searxng", many, query="a&format=csv")
    assert (visit.path, visit.query) == ("/search", {"q": "a&format=csv", "format": "json"})
    assert text.count(URL) == 5
    assert len(text) < 2000
    box = Page(
        {"results": [], "infoboxes": [{"infobox": HIT["title"], "id": URL, "content": TEXT}]}
    )
    text, visit = search("searxng", box, query="css !important a!=b :has <100 <div>")
    assert text.startswith(SHOWN) and visit.query["q"] == "css important a!=b has < 100 <div>"


def test_ddgs_is_used_when_nothing_is_set_up(website, monkeypatch):
    found = f"<div class=body><h2>Docker &amp; 生产</h2><a href={URL}>It is widely used.</a></div>"
    pages = iter([Page(found), Page(status=403)])
    site = website({"/": lambda _: next(pages)})
    monkeypatch.delenv("SEARXNG_URL", raising=False)
    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": Duckduckgo})
    monkeypatch.setattr(Duckduckgo, "search_url", site.url)
    assert WebToolkit().search("docker").startswith(SHOWN)
    with pytest.raises(ToolException, match=r"block this computer.*TAVILY_API_KEY"):
        WebToolkit().search("docker")


@pytest.mark.parametrize(
    ("service", "variable"),
    [("tavily", "TAVILY_API_KEY"), ("brave", "BRAVE_API_KEY"), ("baidu", "QIANFAN_API_KEY")],
)
def test_the_environment_chooses_the_service_and_gives_the_key(monkeypatch, service, variable):
    monkeypatch.delenv("SEARXNG_URL", raising=False)
    monkeypatch.setenv(variable, f"{KEY}\n")
    chosen = WebToolkit()._service
    assert (chosen.name, chosen.key) == (service, KEY)


@pytest.mark.slow
def test_searches_at_once_take_turns_on_a_plan_that_allows_one_a_second(website):
    lock, served = Lock(), [-1.0]

    def answer(visit):
        with lock:
            if time.monotonic() - served[-1] < 0.9:
                return Page(status=429)
            served.append(time.monotonic())
        return Page(REPLIES["brave"])

    toolkit = WebToolkit("brave", api_key=KEY, base_url=website({"*": answer}).url)
    with ThreadPoolExecutor(6) as pool:
        assert all(found.startswith(SHOWN) for found in pool.map(toolkit.search, "abcdef"))


def test_a_service_on_this_computer_is_not_reached_through_the_proxy(search, website, monkeypatch):
    monkeypatch.setenv("http_proxy", (proxy := website({})).url)
    monkeypatch.setenv("no_proxy", "example.org")
    assert search("searxng")[0].startswith(SHOWN) and not proxy.visits


def test_ddgs_is_given_the_timeout(website, monkeypatch):
    given = []

    class Engine(Duckduckgo):
        search_url = website({}).url

        def __init__(self, **options):
            given.append(options["timeout"])
            super().__init__(**options)

    monkeypatch.setitem(ENGINES, "text", {"duckduckgo": Engine})
    with pytest.raises(ToolException):
        WebToolkit("ddgs", timeout=12).search("docker")
    assert given == [12]


def test_a_throttled_search_is_tried_again(search):
    assert search("brave", Page(status=429), Page(REPLIES["brave"]))[0].startswith(SHOWN)


@pytest.mark.parametrize(
    ("service", "reply", "expected"),
    [
        ("tavily", Page({"detail": f"{KEY} is wrong"}, 401), "check TAVILY_API_KEY"),
        ("tavily", Page({"detail": {"error": "over the limit"}}, 432), "Do not search again"),
        ("brave", Page({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, 422), "check BRAVE_API"),
        ("brave", Page({"error": {"code": "QUOTA_LIMITED"}}, 429), "Do not search again"),
        ("tavily", Page(status=429, headers={"Retry-After": "60"}), "HTTP 429"),
        ("searxng", Page(status=403), "add json to its search.formats"),
        ("searxng", Page({"results": [], "unresponsive_engines": [["bing", "timeout"]]}), "bing"),
        ("baidu", Page({"code": 216003, "message": "bad signature"}), "216003 bad signature"),
        ("brave", Page("<html>"), "not JSON"),
        ("tavily", Page([]), "not a list of results"),
    ],
)
def test_a_failure_names_its_cause_and_never_the_key(search, service, reply, expected):
    with pytest.raises(ToolException, match=expected) as raised:
        search(service, reply)
    assert KEY not in str(raised.value)


def test_the_key_does_not_follow_a_redirect(search, website):
    other = website({})
    with pytest.raises(ToolException, match="HTTP 307"):
        search("brave", Page(status=307, headers={"Location": other.url}))
    assert not other.visits
