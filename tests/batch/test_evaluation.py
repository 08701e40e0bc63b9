"""Evaluations, from Python and from the command."""

import asyncio
import csv
import json
from dataclasses import dataclass

import pytest
from support.served import until

from gofer import (
    Agent,
    Blocked,
    Context,
    GoferError,
    ScriptedModel,
    aevaluate,
    compare,
    evaluate,
    open_store,
    tool,
)

call = ScriptedModel.call

QUIZ = """
import json, pathlib, time
from gofer import Agent, ScriptedModel

def reply(request):
    question = request.messages[-1].content
    with open("asked", "a") as log:
        print(question, file=log)
    while question == "slow" and not pathlib.Path("gate").exists():
        time.sleep(0.02)
    return ANSWERS.get(question, "No idea.")

def short(case, result):
    assert len(result.output) < 6, "too long"

ANSWERS = {}
agent = Agent(ScriptedModel(reply))
"""


def saying(*texts, **options):
    """An agent that repeats the question, or else says these in turn."""
    return Agent(ScriptedModel(texts or (lambda request: request.messages[-1].content)), **options)


def failures(evaluation):
    return [" ".join(score.failures) for score in evaluation.scores]


@tool
def look(order: int) -> str:
    """Look an order up."""
    return "broken"


@tool(needs_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return "paid"


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (
            1234.5,
            ["It is $1,234.50.", "共1234.5元", "１２３４．５"],
            ["11234.5", "1234.56", "-1234.5"],
        ),
        (
            "12",
            ["12.0", "From 5-12.", "**12**"],
            ["112", "12.4", "1.12", "12,500", "A12", "1.12.3"],
        ),
        (3.14, ["3.14159"], ["3.15"]),
        (-5, ["−5 °C", "-$5"], ["5", "3-5"]),
        (0, ["0 left"], ["10", "0.5"]),
        ("25%", ["25 %", "0.25"], ["25"]),
        ("100%", ["1. All: 100%", "1.0"], ["1. Only 60%.", "1 order: 60%", "1% of it"]),
        (
            2,
            ["2. That is all.", "1. It is 2"],
            ["1. Tea\n2. Milk", "**1.** a\n**2.** b", "See [2]."],
        ),
        (
            3,
            ["Step 1: it is 3", "Step 3 failed"],
            ["Step 3: it is 5", "第3步：是5", "7, on 2024-03-03"],
        ),
        (1, ["1.", "[1]"], ["1、没有", "(1) None"]),
        (30000, ["3万"], ["3"]),
        ("007", ["Agent 007"], ["7"]),
        ("5 kg", ["About 5 KG."], ["5 lb"]),
        ("no", ["No, sorry."], ["I know"]),
        ("New York", ["in NEW\nyork."], ["New Yorker"]),
        ("北京", ["首都是北京市"], ["南京"]),
        (["tea", 3], ["3 cups of tea"], ["tea"]),
    ],
)
def test_an_answer_must_hold_the_expected_number_or_words(expected, right, wrong):
    cases = [{"question": text, "expected": expected} for text in right + wrong]
    scores = evaluate(saying(), cases).scores
    assert [score.question for score in scores if score.passed] == right


def test_a_typed_answer_is_matched_by_its_fields_and_reaches_scorers_typed():
    @dataclass
    class City:
        name: str
        people: int

    text = '{"name": "Oslo", "people": 7}'
    cases = [{"question": text, "expected": {"people": n}} for n in (7, 70)]
    scorers = [lambda case, result: result.output == City("Oslo", 7)]
    evaluation = evaluate(saying(output_type=City), cases, scorers=scorers)
    assert [len(score.failures) for score in evaluation.scores] == [0, 1]


def test_tools_that_must_and_must_not_be_called():
    def agent_for(case):
        helper = Agent(ScriptedModel([call("look", order=1), "Seen."]), [look], name="helper")
        return Agent(ScriptedModel([*case["script"], "Done."]), [look, refund, helper])

    cases = [
        {"script": [call("look", order=1)], "Must call": "look", "must_not_call": "refund"},
        {"script": [], "must_call": ["look"]},
        {"script": [call("look", order="x")], "must_call": "look"},
        {"script": [call("helper", task="Look.")], "must_not_call": "refund, look"},
        {"script": [call("refund", order=1)], "must_call": "refund"},
        {"script": [call("refund", order=1)], "must_not_call": "refund"},
    ]
    found = failures(evaluate(agent_for, [{"question": "Help."} | case for case in cases]))
    assert found[:5] == [
        "",
        "It did not call look.",
        "Its call of look failed.",
        "It called look.",
        "",
    ]
    assert found[5].startswith("It called refund. The run has no answer.")


@pytest.mark.parametrize(
    ("names", "passes"),
    [
        ("Delete File", False),
        ("look, delete_file", False),
        ("Delete Flie", False),
        ("look refund", True),
    ],
)
def test_a_forbidden_tool_is_known_however_its_name_is_written(names, passes):
    def delete(path: str) -> None:
        """Delete."""

    tools = [tool("Delete File")(delete), look, refund]
    agent = Agent(ScriptedModel([call("Delete File", path="a"), "Done."]), tools)
    case = {"question": "Tidy.", "must_not_call": names}
    assert evaluate(agent, [case]).passed == passes


@pytest.mark.parametrize("names", ["Refund", "look refund"])
def test_a_required_call_that_waits_is_known_however_its_name_is_written(names):
    agent = Agent(ScriptedModel([call("look", order=1), call("refund", order=1)]), [look, refund])
    assert evaluate(agent, [{"question": "Refund.", "must_call": names}]).passed


def test_tools_may_be_listed_with_spaces_between_them():
    agent = Agent(ScriptedModel([call("look", order=1), "Done."]), [look, refund])
    case = {"question": "Look.", "must_not_call": "refund look"}
    assert failures(evaluate(agent, [case])) == ["It called look."]


@pytest.mark.parametrize("heading", ["Expected Result", "ground-truth", "标准答案"])
def test_the_usual_headings_for_an_answer_are_read(heading):
    cases = [{"question": text, heading: "Paris", "id": 1} for text in ("Paris", "No idea.")]
    assert evaluate(saying(), cases).passed == 1


@pytest.mark.parametrize(
    "cells",
    [
        {"Solution": "391"},
        {"expected": ""},
        {"expected": "Hi", "Forbidden tools": "refund"},
        {"must_not_call": "refund", "Answers": "391"},
    ],
)
def test_a_column_that_would_check_nothing_is_refused_unless_a_scorer_reads_it(cells):
    cases = [{"question": "Hi.", **cells}]
    with pytest.raises(GoferError, match=f"Nothing would be checked against {[*cells][-1]}"):
        evaluate(saying(), cases)
    assert evaluate(saying(), cases, scorers=[lambda case, result: True]).passed


def test_what_a_hook_removes_reaches_neither_a_score_nor_the_judge():
    class Mask:
        def on_question(self, ctx, question):
            return question.replace("4111", "[card]")

    agent, judge = saying(hooks=[Mask()]), ScriptedModel(['{"reason": "", "passed": true}'])
    evaluation = evaluate(agent, ["Charge 4111."], judge=judge)
    assert agent.store.evaluation(evaluation.id).scores[0].question == "Charge [card]."
    assert "4111" not in judge.requests[0].messages[-1].content


def test_the_results_keep_the_users_own_cells_and_run_no_formula(tmp_path):
    own = ["-5", "+86 138-0000", "@ada", "-1.5e-3", "=1+1", "-2+cmd|' /C calc'!A0", "@SUM(A1)"]
    cases = [{"question": text, "expected": "x"} for text in own]
    evaluate(saying(), cases, output=tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    guarded = [f"'{text}" for text in own]
    assert [row["question"] for row in rows] == own[:4] + guarded[4:]
    assert [row["output"] for row in rows] == guarded


def test_a_case_brings_its_history_context_user_and_files(tmp_path):
    @tool
    def who(ctx: Context[dict]) -> str:
        """Say who is asking."""
        return f"{ctx.user} in {ctx.data['region']}"

    (tmp_path / "note.txt").write_text("A note.")
    history = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hi."}]
    case = {"question": "Who?", "history": history, "context": {"region": "eu"}, "user": "ada"}
    (tmp_path / "cases.jsonl").write_text(json.dumps(case | {"files": "note.txt"}))
    model = ScriptedModel([call("who"), "Done."])
    evaluate(Agent(model, [who]), tmp_path / "cases.jsonl").require()
    first, _, question, _, result = model.requests[-1].messages
    assert (first.content, result.content) == ("I am Ada.", "ada in eu")
    assert question.files[0].data == b"A note."


def test_a_blocked_run_passes_only_a_case_that_expects_its_reason():
    class Guard:
        def on_question(self, ctx, question):
            raise Blocked("Off topic.")

    cases = [{"question": "Sing.", "expected": "off topic"}, {"question": "Help."}]
    assert [s.passed for s in evaluate(saying(hooks=[Guard()]), cases).scores] == [True, False]


def test_scorers_return_or_assert_and_may_be_async():
    def polite(case, result):
        assert case["word"] in result.output, "it is rude"

    async def short(case, result):
        return len(result.output) < 9

    cases = [{"question": text, "word": "please"} for text in ("please", "go away now")]
    evaluation = asyncio.run(aevaluate(saying(), cases, scorers=[polite, short]))
    passed, failed = failures(evaluation)
    assert not passed and "polite: it is rude" in failed and "short failed." in failed
    with pytest.raises(AssertionError, match=r"(?s)must be 60.*go away now.*1 of 2 cases passed"):
        evaluation.require(0.6)
    evaluation.require(0.5)
    for scorer, cause in (
        (lambda *_: 1 / 0, "ZeroDivisionError.*Item 1"),
        (lambda *_: "no", "True"),
    ):
        with pytest.raises(GoferError, match=cause):
            evaluate(saying(), ["Hi."], scorers=[scorer])


def test_a_judge_is_asked_only_what_cannot_be_computed():
    def verdict(request):
        material = json.loads(request.messages[-1].content)
        return json.dumps({"reason": "It is rude.", "passed": "rubric" not in material})

    cases = [
        {"question": "Paris", "expected": "paris"},
        {"question": "41", "expected": 42},
        {"question": "巴黎", "expected": "Paris"},
        {"question": "Go away.", "rubric": "It is polite."},
    ]
    evaluation = evaluate(saying(), cases, judge=(judge := ScriptedModel(verdict)))
    assert failures(evaluation) == [
        "",
        "Expected '42', and got '41'.",
        "",
        "The judge: It is rude.",
    ]
    assert len(judge.requests) == 2 and evaluation.scores[2].judge_usage.total_tokens
    with pytest.raises(GoferError, match="Item 4 of the list has a rubric"):
        evaluate(saying(), cases)


def test_repeats_show_a_flaky_case_and_do_not_narrow_the_interval():
    cases = [{"question": text, "expected": "yes"} for text in "ab"]
    evaluation = evaluate(saying("yes", "yes", "yes", "no"), cases, repeat=2, concurrency=1)
    assert [result.is_flaky for result in evaluation.results.values()] == [False, True]
    assert "Flaky:\n  b\n" in str(evaluation) and "(1 of 2 passed)" in str(evaluation)
    assert (evaluation.pass_rate, evaluation.interval) == (
        0.75,
        pytest.approx((0.198, 0.973), 0.01),
    )
    assert evaluation.per_pass[0] == evaluation.usage.total_tokens / 3


def test_the_interval_and_the_sign_test_agree_with_tables():
    def scoring(passes):
        cases = [{"question": str(n), "expected": "yes"} for n in range(10)]
        return evaluate(saying(*["yes"] * passes, *["no"] * 10), cases, concurrency=1)

    two, seven, eight = map(scoring, (2, 7, 8))
    assert eight.interval == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert (compare(two, seven).p_value, compare(two, seven).verdict) == (1 / 16, "noise")
    assert (compare(two, eight).p_value, compare(two, eight).verdict) == (1 / 32, "better")
    assert (compare(eight, two).verdict, compare(two, two).p_value) == ("worse", 1)


def test_more_cases_than_a_store_in_memory_keeps_are_all_scored():
    assert evaluate(saying(), [{"question": "1", "expected": 1}] * 150).passed == 150


@pytest.mark.parametrize("where", ["tmp_path", "postgres_url"])
def test_a_store_keeps_evaluations(request, where):
    place = request.getfixturevalue(where)
    store = open_store(place / "runs.db" if where == "tmp_path" else place)
    cases = [{"question": "你好\0", "expected": "再见"}]
    first, second = (evaluate(saying(), cases, store=store, name=name) for name in "ab")
    assert store.evaluations() == [second.info, first.info]
    assert store.evaluations(name="a") == [first.info]
    store.delete(first.scores[0].run_id)
    assert store.evaluation(first.id) == first
    store.delete_evaluation(first.id)
    assert store.evaluations() == [second.info]


@pytest.fixture
def quiz(command):
    def quiz(answers, *words, start=False):
        command.write("quiz.py", QUIZ.replace("ANSWERS = {}", f"ANSWERS = {answers!r}"))
        run = command.start if start else command
        return run("eval", "cases.csv", "--agent", "quiz.py:agent", *words)

    return quiz


def test_a_change_that_breaks_two_cases_and_fixes_one(command, quiz):
    rows = "题库\r\n\r\n问题;答案\r\n法国的首都;巴黎\r\nb;2\r\nc;3\r\nd;4\r\n"
    (command.folder / "cases.csv").write_bytes(rows.encode("gbk"))
    first = quiz({"法国的首都": "是巴黎", "b": "2", "c": "3"}, "--min-score", "75%")
    assert first.returncode == 0 and "3 of 4 cases passed: 75.0%" in first.stdout
    second = quiz({"c": "3", "d": "4"}, "--min-score", 0.75)
    assert second.returncode == 1

    after, before = (each["id"] for each in json.loads(command("evals", "--json").stdout))
    shown = command("evals", "compare", before, after).stdout
    assert second.stdout.endswith(shown)
    broke, fixed = shown.split("Fixed:")
    assert "法国的首都" in broke and f"Run {after}-2, and before it {before}-2" in broke
    assert fixed.startswith("\n  d\n") and "1 fixed, 2 broke, 1 unchanged" in fixed
    assert "could be noise" in fixed
    assert "No idea." in command("runs", "show", f"{after}-1").stdout
    assert not list(command.folder.glob("*earlier*"))

    third = quiz({"c": "3 it is"}, "--scorer", "quiz.py:short", "--against", before, "--json")
    broke = json.loads(third.stdout)["comparison"]["broke"]
    assert third.returncode == 0 and broke[2]["after"]["failures"] == ["short: too long"]


def test_an_evaluation_goes_on_after_a_kill_or_a_budget_with_the_same_agent_only(command, quiz):
    def asked():
        return (command.folder / "asked").read_text().split()

    command.write("cases.csv", "question,expected\na,1\nslow,2\nc,3\n")
    command.write("asked", "")
    running = quiz({"a": "1"}, "--concurrency", 1, start=True)
    until(lambda: "slow" in asked())
    running.kill()
    running.wait()
    command.write("gate", "")
    assert "1 of 3 cases passed" in quiz({"a": "1"}, "--concurrency", 1).stdout
    assert asked() == ["a", "slow", "slow", "c"]

    short = quiz({"a": "1"}, "--concurrency", 1, "--token-budget", 1, "--min-score", 0.5)
    assert short.returncode == 1 and "Not yet run: 1." in short.stdout
    assert "0 of 3 cases passed" in quiz({}).stdout


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("cases.jsonl", None),
        ("cases.json", b'["Hi."]'),
        ("cases.csv", None),
        ("cases.csv", "问题\n你好, 世界, 请问今天的天气怎么样\n".encode("gbk")),
    ],
)
def test_a_stored_run_becomes_a_case(command, name, before):
    store, path = command.folder / "runs.db", command.folder / name
    script = ["Hello.", call("look", order=7), "-5"]
    agent = Agent(ScriptedModel(script), [look], store=store)
    agent.run("Hi.", conversation="c")
    run_id = agent.run("=订单 7?", conversation="c").run_id
    if before:
        path.write_bytes(before)
    assert command("evals", "add", run_id, name, "--store", store).returncode == 0
    command("evals", "add", run_id, name, "--expected", "Sorry", "--store", store)

    model = ScriptedModel(lambda request: "-5")
    evaluation = evaluate(Agent(model), path, concurrency=1)
    added = ["It did not call look.", "Expected 'Sorry', and got '-5'."]
    assert failures(evaluation) == [""] * bool(before) + added
    assert [message.content for message in model.requests[-1].messages] == [
        "Hi.",
        "Hello.",
        "=订单 7?",
    ]


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ("question,expected\na,1\n,2\n", [], "Line 3 of cases.csv has an empty question"),
        ("question,history\na,Hello\n", [], "history that cannot be read"),
        ("question,expected,answer\na,1,2\n", [], "two columns for expected"),
        ("question\na\n", ["--min-score", 90], "from 0 to 1"),
        ("question\na\n", ["--repeat", 0], "from 1 up"),
        ("question\na\n", ["--scorer", "quiz.py:absent"], "no function"),
    ],
)
def test_a_mistake_is_refused_before_any_case_is_asked(command, quiz, text, words, cause):
    command.write("cases.csv", text)
    done = quiz({}, *words)
    assert done.returncode == 2 and cause in done.stderr
    assert not (command.folder / "asked").exists()
