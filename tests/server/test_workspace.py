"""An analyst uploads a spreadsheet, and gets a chart and a workbook back."""

import base64
import sys
from io import BytesIO

import xlsxwriter
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from support.browser import answer, button
from support.chat_server import call as wire_call
from support.programs import lacking
from support.served import Served

from gofer import Agent, Caller, ScriptedModel, ShellTool, Workspace, asgi_app
from gofer.reading import read_text

call = ScriptedModel.call
CHART = """python - <<'END'
import re, zipfile, xlsxwriter
from PIL import Image
sheet = zipfile.ZipFile("销售.xlsx").read("xl/worksheets/sheet1.xml").decode()
sales = [int(n) for n in re.findall(r"<v>(\\d+)</v>", sheet)]
Image.new("RGB", (len(sales), max(sales))).save("chart.png")
with xlsxwriter.Workbook("合计.xlsx") as book:
    book.add_worksheet().write_row(0, 0, ["total", sum(sales)])
END"""


def spreadsheet():
    with xlsxwriter.Workbook(data := BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, [120, 300, 7])
    return {"name": "销售.xlsx", "data": base64.b64encode(data.getvalue()).decode()}


def client_of(agent):
    def identify(request):
        return Caller(user := request.headers["user"], staff=user == "staff", overrides=True)

    return TestClient(asgi_app(agent, identify=identify), base_url="http://localhost")


def ask(client, user, **body):
    headers = {"user": user}
    run_id = client.post("/runs", json={"input": "Go.", **body}, headers=headers).json()["id"]
    client.get(f"/runs/{run_id}/events", headers=headers)
    return client.get(f"/runs/{run_id}", headers=headers).json()


def test_a_user_gets_a_chart_and_a_workbook_and_another_cannot(tmp_path, monkeypatch):
    if ShellTool(tmp_path).sandbox == "none":
        lacking("a sandbox")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    deliveries = [call("deliver", path=name) for name in ("chart.png", "合计.xlsx")]
    look = call("terminal", commands="ls . ../*")
    model = ScriptedModel(
        [call("terminal", commands=CHART), deliveries, "Here.", [look, *deliveries], "None."]
    )
    model.file_types = ()
    agent = Agent(model, [Workspace(tmp_path / "root")], store=tmp_path / "runs.db")
    with client_of(agent) as client:
        run = ask(client, "ada", conversation="c", files=[spreadsheet()])
        assert [file["name"] for file in run["files"]] == ["chart.png", "合计.xlsx"]
        urls = [f"/runs/{run['id']}/files/{file['digest']}" for file in run["files"]]
        chart, book = (client.get(url, headers={"user": "ada"}).content for url in urls)
        assert chart.startswith(b"\x89PNG") and "427" in read_text(book, "a.xlsx")
        assert not any(message.files for message in model.requests[-1].messages)

        other = ask(client, "bo", conversation="d")
        assert other["files"] == [] and "销售" not in repr(model.requests[-1])
        for url in (*urls, urls[0].replace(run["id"], other["id"])):
            assert client.get(url, headers={"user": "bo"}).status_code == 404
        body = {"input": "Go.", "conversation": "c"}
        assert client.post("/runs", json=body, headers={"user": "bo"}).is_client_error


def test_with_no_sandbox_only_staff_approve_a_command(tmp_path):
    model = ScriptedModel([call("terminal", commands="echo hello"), "Done."])
    with client_of(Agent(model, [Workspace(tmp_path, sandbox="none")])) as client:
        run = ask(client, "ada")
        assert run["pending"][0]["staff_only"]
        decisions = {"decisions": [{"call": "0", "verdict": "approve"}]}
        for route, body in ("approve", {}), ("resume", decisions):
            refusal = client.post(f"/runs/{run['id']}/{route}", json=body, headers={"user": "ada"})
            assert refusal.status_code == 403
        assert client.post(f"/runs/{run['id']}/approve", headers={"user": "staff"}).is_success
        client.get(f"/runs/{run['id']}/events", headers={"user": "ada"})
    assert model.requests[-1].messages[-1].content.startswith("hello")


def test_a_chat_completion_names_the_files_for_its_user_to_fetch(tmp_path):
    write = call("write_file", path="a.txt", content="mine")
    model = ScriptedModel([write, call("deliver", path="a.txt"), "Here."])
    with client_of(Agent(model, [Workspace(tmp_path)])) as client:
        body = {"model": "agent", "messages": [{"role": "user", "content": "Go."}]}
        run = client.post("/v1/chat/completions", json=body, headers={"user": "ada"}).json()[
            "gofer"
        ]
        url = f"/runs/{run['run_id']}/files/{run['files'][0]['digest']}"
        assert client.get(url, headers={"user": "ada"}).content == b"mine"
        assert client.get(url, headers={"user": "bo"}).status_code == 404


def test_the_page_offers_the_files_under_the_answer(page, command, provider, script):
    command.env |= {**provider.env, "no_proxy": "127.0.0.1"}
    server = Served(command, "serve", "--model", "openai:m", "--tools", "workspace")
    write = wire_call("write_file", path="报告.html", content="<b>42</b>")
    deliver = wire_call("deliver", path="报告.html")
    script(write, deliver, deliver, "Here.", "Welcome.")
    first = server.settled(server.start(conversation="c"))
    second = server.settled(server.start(conversation="c"))
    for run, words in (first, "Here."), (second, "Welcome."):  # in full, and as an earlier turn
        page.goto(f"{server.url}/#run={run['id']}")
        expect(answer(page)).to_have_text(words)
        with page.expect_download() as saving:
            button(page, "报告.html").click()
        assert saving.value.path().read_text() == "<b>42</b>"
