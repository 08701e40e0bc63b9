import asyncio
import gzip
import itertools
import re
import time
from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.documents import pdf, word
from support.website import Page

import gofer
from gofer import GoferError, ToolException, WebToolkit
from gofer.toolkits.web.addresses import is_permitted, read_networks

PROSE = "Containers have run in production for years. Teams pin their images and set limits."
CHINESE = "朱镕基曾说，容器技术已经在生产环境中得到广泛应用。团队需要固定镜像版本，并且限制资源。"


def article(*paragraphs, head="<title>Report</title>"):
    text = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return (
        f"<!doctype html><html><head>{head}<script>track()</script></head><body>"
        f"<nav><a href='/'>Home</a> <a href='/login'>Log in</a></nav><article>{text}</article>"
        "<footer>Cookie settings</footer></body></html>"
    )


def redirect(url):
    return Page(status=302, headers={"Location": url})


@pytest.fixture
def read(website):
    """Serve one page, and give what `read_url` makes of it."""

    def read(page, find="", **options):
        url = website({"/": page}).url
        text = WebToolkit(allow="127.0.0.1", **options).read_url(url, find)
        return text.partition("\n\n")[2]

    return read


@pytest.fixture
def research_site(website, monkeypatch):
    def search(visit):
        path = "/risks" if "risks" in visit.query["q"] else "/docker"
        return Page({"results": [{"title": "Report", "url": site.url + path, "content": "..."}]})

    pages = {"/docker": Page(article(PROSE)), "/risks": Page(pdf("The daemon runs as root."))}
    site = website({"/search": search, **pages})
    monkeypatch.setenv("SEARXNG_URL", site.url)
    monkeypatch.setenv("GOFER_WEB_ALLOW", "127.0.0.1")
    return site


@pytest.mark.parametrize("face", ["sync", "async"])
def test_an_agent_searches_reads_and_searches_again(research_site, face):
    call = gofer.ScriptedModel.call

    def read_the_result(request):
        return call("read_url", url=re.search(r"http\S+", request.messages[-1].content)[0])

    first, second = call("search", query="docker"), call("search", query="docker risks")
    model = gofer.ScriptedModel([first, read_the_result, second, read_the_result, "Yes."])
    agent, question = gofer.Agent(model, [WebToolkit()]), "Is Docker fit for production?"

    result = agent.run(question) if face == "sync" else asyncio.run(agent.arun(question))

    assert PROSE in result.steps[1][1]
    assert result.steps[3][1] == (
        f"Source: {research_site.url}/risks\n\n[page 1]\nThe daemon runs as root."
    )


def test_a_react_agent_gives_plain_strings(research_site):
    url = f"{research_site.url}/docker?page=2&a=b"
    replies = [
        "Action: search\nAction Input: docker in production",
        f"Action: read_url\nAction Input: {url}",
        f'Action: read_url\nAction Input: {{"url": "{url}", "find": "limits"}}',
        "Final Answer: Yes.",
    ]
    tools = WebToolkit().get_tools()
    prompt = gofer.PromptTemplate.from_template("{tools} {tool_names} {input} {agent_scratchpad}")
    agent = gofer.create_react_agent(gofer.ScriptedModel(replies), tools, prompt)
    executor = gofer.AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True)

    steps = executor.invoke({"input": "Is Docker fit?"})["intermediate_steps"]

    assert research_site.visits[0].query["q"] == "docker in production"
    assert "Containers have run" in steps[1][1]
    assert steps[2][1].endswith("set limits.")


def test_a_page_gives_its_title_and_main_text(read):
    assert read(Page(article(PROSE, PROSE[::-1]))) == f"# Report\n\n{PROSE}\n\n{PROSE[::-1]}"
    assert read(Page(article("Set max_size to 3 * n.", head=""))) == "Set max_size to 3 * n."


@pytest.mark.parametrize(
    ("encoding", "head"),
    [
        ("gbk", '<meta charset="gbk">'),
        ("gbk", '<meta http-equiv="Content-Type" content="text/html; charset=gb2312">'),
        ("gbk", ""),
        ("utf-8-sig", ""),
        ("utf-16", ""),
    ],
)
@pytest.mark.parametrize("script", ["", "<script>" + "var a = 1;" * 2000 + "</script>"], ids=len)
def test_chinese_comes_out_right_in_any_encoding(read, encoding, head, script):
    body = (article(CHINESE, head=head + script) + script).encode(encoding)
    assert read(Page(body)) == CHINESE


def test_all_of_a_pages_main_part_is_read(read):
    plan = "<div><h3>Team</h3><p>$99 a month</p><a href='/buy'>Buy</a></div>"
    answer = "<div class=comment><p>Turn on sync_writes.</p><footer>Ann, staff</footer></div>"
    main = f"<main><p>{PROSE}</p>{plan}<aside>Gone in 3.0.</aside>{answer}</main>"
    text = read(Page(f"<header>Acme</header>{main}<div>Adverts</div><dialog>Cookies</dialog>"))
    assert all(each in text for each in ("$99", "Gone in 3.0", "sync_writes", "Ann, staff"))
    assert not any(each in text for each in ("Acme", "Adverts", "Cookies"))


def test_an_embedded_page_can_be_followed(read):
    text = read(Page(f"<p>{PROSE}</p><iframe src='/rates.pdf'></iframe>"))
    assert re.search(r"\[\(An embedded page\)]\(http\S+/rates.pdf\)", text)


def test_a_main_part_that_is_only_a_shell_hides_nothing(read):
    assert PROSE in read(Page(f"<main>Loading</main><div>{PROSE}</div>"))


def test_what_is_found_in_a_page_comes_under_its_headings(read):
    rows = "".join(f"<tr><td>Pier{n}<td>{n + 700}" for n in range(400))
    page = f"<h1>Rates</h1><h2>Oslo</h2><table><tr><th>Berth<th>Summer{rows}</table>"
    found = read(Page(page), find="Pier320")
    assert found.startswith("# Rates\n## Oslo\n| Berth | Summer |") and "| 1020 |" in found


def test_a_charset_may_be_only_in_the_header(read):
    headers = {"Content-Type": "text/html; charset=GB2312"}
    assert read(Page("<p>镕</p>".encode("gbk"), headers=headers)) == "镕"


def test_xhtml_is_a_page_too(read):
    body = '<?xml version="1.0" encoding="gbk"?>' + article(CHINESE, head="<title>报告</title>")
    headers = {"Content-Type": "application/xhtml+xml"}
    assert read(Page(body.encode("gbk"), headers=headers)) == f"# 报告\n\n{CHINESE}"


def test_text_and_json_come_as_they_are(read):
    text = Page("\ufeffa <b>\r\nc".encode(), headers={"Content-Type": "text/plain"})
    assert read(text) == "a <b>\nc"
    assert read(Page({"a": 1})) == '{"a": 1}'


@pytest.mark.parametrize("media_type", ["application/octet-stream", "text/html", "text/plain"])
def test_documents_are_read_whatever_the_server_calls_them(read, media_type):
    headers = {"Content-Type": media_type}
    assert read(Page(pdf("One", "Two"), headers=headers)) == "[page 1]\nOne\n\n[page 2]\nTwo"
    assert read(Page(word({"通知": "放假"}), headers=headers)) == "# 通知\n\n放假"


def test_text_is_read_though_the_server_gives_it_no_type(read):
    headers = {"Content-Type": "application/octet-stream"}
    assert read(Page(CHINESE.encode("gbk"), headers=headers)) == CHINESE


def test_a_long_text_comes_whole_with_its_length_and_can_be_searched(website):
    pages = [f"{PROSE} Sheet {number}." for number in range(1, 300)]
    pages[200] = "Berths cost nine crowns."
    url = website({"/": Page(pdf(*pages))}).url
    web = WebToolkit(allow="127.0.0.1")
    head, _, text = web.read_url(url).partition("\n\n")
    assert f"Length: {len(text):,} characters" in head and text.endswith("Sheet 299.")
    found = web.read_url(url, find="berth")
    assert "[page 201]\nBerths cost nine crowns." in found and len(found) < 1_500
    assert "None has these words" in web.read_url(url, find="zebra")


def test_an_article_keeps_its_links_and_its_date(website):
    head = (
        '<meta property="article:published_time" content="2016-11-01">'
        '<meta property="article:modified_time" content="2019-02-03">'
    )
    links = '<a href="rates?a=1&amp;b=2">rates</a>, <a href="#top">top</a> <a href="//[">odd</a>.'
    site = website({"/news/dues": Page(article(f"{PROSE} See {links}", PROSE[::-1], head=head))})
    text = WebToolkit(allow="127.0.0.1").read_url(f"{site.url}/news/dues")
    assert "\nDate: 2016-11-01, updated 2019-02-03\n" in text
    assert f"See [rates]({site.url}/news/rates?a=1&b=2), top odd." in text
    assert "/login" not in text


@pytest.mark.parametrize(
    ("markup", "date"),
    [
        ('<time datetime="2016-11-01T08:00:00Z">long ago</time>', "2016-11-01"),
        ('<span class="post-date">November 1, 2016</span>', "2016-11-01"),
        ("<div>来源：办公厅 发布时间：2016年11月1日</div>", "2016-11-01"),
        ('<meta name="PubDate" content="2016-11-01 08:00">', "2016-11-01"),
        (
            '<script type="application/ld+json">{"datePublished": "2016-11-01"}</script>',
            "2016-11-01",
        ),
        ("<pre>drwx 2021-04-09 12:00:00 notes</pre> It opened on 3 May 2009. © 2021", None),
    ],
)
def test_a_pages_date_is_the_one_that_it_marks_as_such(website, markup, date):
    site = website({"/": Page(article(PROSE).replace("<article>", f"<article>{markup}"))})
    head = WebToolkit(allow="127.0.0.1").read_url(site.url).partition("\n\n")[0]
    assert head.splitlines()[1:] == ([f"Date: {date}"] if date else [])


@pytest.mark.parametrize(
    "item",
    [
        "<ul><li><a href='n/{n}.html'>关于第{n}号通知的公告</a> 2024-05-0{n}</li></ul>",
        "<table><tr><td><a href='n/{n}.html'>Notice {n}</a></td><td>2024-05-0{n}</td></tr></table>",
        f"<div class=post><h2><a href='n/{{n}}.html'>Notice {{n}}</a></h2><p>{PROSE}</p></div>",
        f"<div><a href='n/{{n}}.html'><h3>Notice {{n}}</h3></a><p>{PROSE}</p></div>",
        "<nav><a href='n/{n}.html'>Chapter {n}</a></nav>",
    ],
)
def test_an_index_can_be_followed(read, item):
    items = "".join(item.format(n=n) for n in range(1, 10))
    more = "<nav><a href='?p=2'>下一页</a></nav>"
    text = read(Page(f"<html><head><base href='http://example.org/a/'></head><body>{items}{more}"))
    for link in [*(f"n/{n}.html" for n in range(1, 10)), "?p=2"]:
        assert f"(http://example.org/a/{link})" in text


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (Page(status=404), "HTTP 404"),
        (Page("<html><body><div id=app></div></body></html>"), "JavaScript"),
        (Page(b""), "no readable text"),
        (Page(b"\x89PNG\r\n\x1a\n\0\0", headers={"Content-Type": "image/png"}), "is image/png"),
        (Page(pdf("")), "scan"),
        (Page(pdf("Hello")[:200]), "cannot be read"),
        (redirect("/"), "redirects too many times"),
    ],
)
def test_a_page_that_cannot_be_read_says_why(read, page, expected):
    with pytest.raises(ToolException, match=f"{expected}.* Try another page"):
        read(page)


@pytest.mark.parametrize("form", ["<{}>", " '{}'\n", "[Report]({})"])
def test_a_url_may_be_dressed_up(website, form):
    site = website({"/报告": Page(article(PROSE))})
    assert PROSE in WebToolkit(allow="127.0.0.1").read_url(form.format(f"{site.url}/报告"))


@pytest.mark.parametrize(
    "address",
    [
        "0.0.0.0",
        "10.1.2.3",
        "100.64.0.1",
        "127.0.0.1",
        "127.8.9.10",
        "169.254.0.7",
        "172.16.0.1",
        "192.168.1.1",
        "198.18.0.1",
        "224.0.0.1",
        "240.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::10.0.0.1",
        "64:ff9b:1::1",
        "fc00::1",
        "fd00::1",
        "fe80::1",
        "fe80::1%eth0",
        "fec0::1",
        "ff0e::1",
        "2001::1",
    ],
)
def test_addresses_that_are_not_public_are_refused(address):
    assert not is_permitted(address)


def test_public_and_allowed_addresses_are_permitted():
    assert all(map(is_permitted, ["93.184.216.34", "172.32.0.1", "2606:4700::1"]))
    allowed = read_networks("10.0.0.0/8, ::1")
    assert is_permitted("10.9.9.9", allowed)
    assert is_permitted("::1", allowed)
    assert not is_permitted("127.0.0.1", allowed)


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_the_same_inside_an_ipv6_one(address: IPv4Address):
    six_to_four = IPv6Address(0x2002 << 112 | int(address) << 80)
    for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", str(six_to_four)):
        assert is_permitted(wrapped) == is_permitted(str(address))


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.0.0.1"]
)
def test_no_spelling_of_loopback_is_reached_by_default(website, host):
    site = website({"/": Page(article(PROSE))})
    with pytest.raises(ToolException, match=r"not a public address|valid http"):
        WebToolkit().read_url(f"http://{host}:{site.server_port}/")
    assert not site.visits


def test_a_redirect_meets_the_same_rule(website):
    try:
        inner = website({"/": Page(article(PROSE))}, host="127.0.0.2")
    except OSError:
        pytest.skip("this system has only one loopback address")
    outer = website({"/": redirect(inner.url)})
    with pytest.raises(ToolException, match=r"127\.0\.0\.2, which is not a public address"):
        WebToolkit(allow="127.0.0.1").read_url(outer.url)
    assert (len(outer.visits), inner.visits) == (1, [])
    assert f"Source: {inner.url}" in WebToolkit(allow="127.0.0.0/8").read_url(outer.url)


def test_a_proxy_in_the_environment_is_no_way_around_the_rule(website, monkeypatch):
    proxy, site = website({}), website({"/": Page(article(PROSE))})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert PROSE in WebToolkit(allow="127.0.0.1").read_url(site.url)
    assert not proxy.visits


def test_a_local_file_is_not_read(read, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hunter2")
    for url in (secret.as_uri(), str(secret)):
        with pytest.raises(ToolException, match="not an http or https URL"):
            WebToolkit().read_url(url)
    with pytest.raises(ToolException, match="valid http or https URL"):
        read(redirect(secret.as_uri()))


@pytest.mark.parametrize(
    "page",
    [
        Page(b"a" * 200_000),
        Page(itertools.repeat(b"a" * 4096)),
        Page(gzip.compress(b"a" * 20_000_000), headers={"Content-Encoding": "gzip"}),
    ],
    ids=["declared", "endless", "compressed"],
)
def test_size_is_capped(read, page):
    with pytest.raises(ToolException, match="larger than the limit of 100,000 bytes"):
        read(page, max_bytes=100_000)


def test_time_is_capped_though_bytes_keep_coming(read):
    drip = (time.sleep(0.02) or b"a" for _ in itertools.count())
    with pytest.raises(ToolException, match=r"more than 0\.3 seconds"):
        read(Page(drip), timeout=0.3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"allow": ["intranet"]}, "addresses and networks"),
        ({"allow": True}, "addresses and networks"),
        ({"service": "bing"}, "There are: searxng"),
        ({"service": "tavily"}, "set TAVILY_API_KEY"),
        ({"service": "searxng", "base_url": "search.internal"}, "must start with http"),
        ({"api_key": "k"}, "which search service"),
        ({"max_results": 0}, "1 to 20"),
    ],
)
def test_bad_options_are_refused_at_once(options, expected):
    with pytest.raises(GoferError, match=expected):
        WebToolkit(**options)
