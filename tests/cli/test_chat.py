import io
import threading

from hypothesis import example, given
from hypothesis import strategies as st
from rich.console import Console
from support.chat_server import call, chunk, error, sse

from gofer.cli.markdown import Answer

CTRL_A, CTRL_C, CTRL_D, UP, ALT_ENTER = "\x01", "\x03", "\x04", "\x1b[A", "\x1b\r"


def ask(screen, keys, answer):
    screen.answer("you>", keys + "\r")
    screen.expect(answer)
    screen.expect("tokens in")


def said(request):
    return [message["content"] for message in request["messages"]]


def test_a_turn_shows_calls_approvals_markdown_and_cost(model, effects, terminal):
    model(call("pay", amount=5), "It is **paid**.")
    screen = terminal("chat", "--tools", "office.py", "--model", "openai:gpt-4o")
    screen.answer("you>", "Pay it\r")
    screen.answer("Run this call?", "y\n")
    for shown in (
        '> pay {"amount": 5}',
        "< pay: paid 5",
        "It is paid.",
        "200 tokens in, 20 out, $",
    ):
        screen.expect(shown)
    screen.answer("you>", CTRL_D)
    assert (screen.wait(), effects()) == (0, ["paid 5"])
    assert b"\x1b[1mpaid" in screen.raw


def test_lines_can_be_edited_and_recalled_and_a_conversation_continued(model, terminal):
    server = model("One.", "Two.", "Three.", "Four.")
    screen = terminal("chat")
    ask(screen, f"世界{CTRL_A}你好", "One.")
    ask(screen, f"{UP}{ALT_ENTER}again", "Two.")
    screen.answer("you>", f"dropped{CTRL_C}")
    screen.answer("dropped", "/exit\r")
    assert screen.wait() == 0

    screen = terminal("chat", "--continue")
    screen.expect("Two.")
    ask(screen, "More", "Three.")
    assert said(server.requests[2]) == ["你好世界", "One.", "你好世界\nagain", "Two.", "More"]
    screen.answer("you>", "/new\r")
    screen.expect("new conversation")
    ask(screen, "Fresh", "Four.")
    assert said(server.requests[3]) == ["Fresh"]


def test_ctrl_c_and_failures_end_the_turn_but_not_the_chat(model, effects, terminal):
    over = threading.Event()

    def stalls():
        yield chunk({"content": "Once upon a time there was a very long story"})
        over.wait(60)

    server = model(sse(stalls()), call("hang"), error(401, "Bad key"), "Still here.")
    screen = terminal("chat", "--tools", "office.py")
    screen.answer("you>", "A story\r")
    screen.answer("Once upon a time", CTRL_C)  # so it was shown before the reply had ended
    screen.expect("Stopped this turn.")
    over.set()
    screen.answer("you>", "Hang\r")
    screen.answer("hanging", CTRL_C)
    screen.expect("Stopped this turn.")
    screen.answer("you>", "Fail\r")
    screen.expect("Bad key")
    ask(screen, "Hello?", "Still here.")
    assert said(server.requests[-1])[0] == "A story"


def test_control_characters_do_not_reach_the_terminal(model, effects, terminal):
    hostile = (
        "\x1b]0;title\x07 \x1b[9Z \x9b [link=http://a]b[/link] [c](http://d) <http://e/%1b[9Z>"
    )
    model({"content": hostile, "tool_calls": [call("echo", text=hostile)]}, f"{hostile} End.")
    screen = terminal("chat", "--tools", "office.py")
    ask(screen, "Go", "End.")
    for raw in ("\x1b]", "\x07", "\x1b[9Z", "\x9b"):
        assert raw.encode() not in screen.raw
    assert "[link=http://a]b[/link] c (http://d)" in screen.text


def test_questions_can_be_piped_in(command, model):
    server = model("One.", "Two.")
    done = command("chat", "--conversation", "c", input="First\n\nSecond\n")
    assert (done.returncode, said(server.requests[1])) == (0, ["First", "One.", "Second"])
    assert "Two." in done.stdout
    assert "\x1b" not in done.stdout


def rendered(text):
    console = Console(file=io.StringIO(), width=80)
    console.print(Answer([text]))
    return console.file.getvalue()


def test_markdown_loses_no_arithmetic_tags_or_line_ends():
    lines = ["3*10+2*(6)**2 = 102", "Use List<int> or <b>this</b>.", "<div>whole</div>"]
    assert [line.rstrip() for line in rendered("\n".join(lines)).splitlines()] == lines


PIECES = ["\x1b", "\r", "&#13;", "&#8238;", "<http://a/%1b%07>", "[a](", ")", "```", "\n", "|", "-"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
@example("![&#8238;](<\x1b>) <http://a/%1b> &#12;")
def test_any_markdown_is_rendered_without_control_characters(text):
    assert not set(rendered(text)) & set("\x00\x07\x08\x0c\r\x1b\x9b\u202e")
