"""What `search_conversations` finds, and how long it takes in a large store.

    python benchmarks/memory.py FOLDER [--chats FOLDER] [--turns 1000000]

FOLDER has XQuAD's xquad.en.json and xquad.zh.json, and that of --chats has REALTALK's Chat_*.json.
This needs gofer's `dev` extra and PostgreSQL's programs, and makes its stores under TMPDIR.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from itertools import groupby
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

from gofer import Agent, AIMessage, HumanMessage, MemoryToolkit, ScriptedModel, open_store

# Each has a hundredth of the turns: the language, sentences in an answer, turns in a conversation.
USERS = {
    "English": ("en", 2, 20),
    "Chinese": ("zh", 2, 20),
    "long answers": ("en", 10, 20),
    "one turn each": ("en", 2, 1),
}
PROCESSES = 5
SENTENCE = re.compile(r".+?(?:[.!?] |[。！？]|$)", re.DOTALL)


def articles(folder, language):
    """Give each article's sentences, and each question with the sentence that has its answer."""
    found, questions = [], []
    for article in json.loads((folder / f"xquad.{language}.json").read_text("utf-8"))["data"]:
        found.append([])
        for paragraph in article["paragraphs"]:
            sentences = list(SENTENCE.finditer(paragraph["context"]))
            found[-1] += [each[0] for each in sentences]
            for case in paragraph["qas"]:
                start = case["answers"][0].get("answer_start", 0)
                evidence = next(each[0] for each in sentences if each.end() > start)
                questions.append((case["question"], " ".join(evidence.strip().splitlines())))
    return found, questions


def searched(store, user, query):
    """Give the result of a search, and its call's milliseconds by the clock and of this CPU."""
    model = ScriptedModel([ScriptedModel.call("search_conversations", query=query), "Done."])
    events = Agent(model, [MemoryToolkit()], store=store).stream("Look.", user=user)
    (start, before), (end, after) = (
        (e, time.process_time()) for e in events if type(e).__name__ in ("CallStarted", "CallEnded")
    )
    assert not end.failed, end.text
    return end.text, (end.at - start.at) * 1000, (after - before) * 1000


def converse(store, conversation, said):
    for asked, answer in zip(said[::2], [*said[1::2], "Yes."], strict=False):
        agent = Agent(ScriptedModel([answer.strip() or "Yes."]), store=store)
        agent.run(asked.strip() or "Go on.", conversation=conversation, user="ada")


def found_in_chat(path):
    """Give the share of its evidence that each question finds. A session is a conversation."""
    chat, store, texts = json.loads(path.read_text("utf-8")), Agent(ScriptedModel([])).store, {}
    for name in filter(re.compile(r"session_\d+").fullmatch, chat):
        if not (messages := [each for each in chat[name] if each["clean_text"].strip()]):
            continue
        texts |= {each["dia_id"]: " ".join(each["clean_text"].split()) for each in messages}
        speeches = groupby(messages, lambda each: each["speaker"])
        said = [" ".join(texts[each["dia_id"]] for each in speech) for _, speech in speeches]
        at = datetime.strptime(messages[0]["date_time"] + "Z", "%d.%m.%Y, %H:%M:%S%z").timestamp()
        with patch("time.time", return_value=at):
            converse(store, name, said)
    for case in chat["qa"]:
        if case["evidence"] and texts.keys() >= {*case["evidence"]}:
            result = searched(store, "ada", case["question"])[0][:4000]
            yield mean(texts[each] in result for each in case["evidence"])


def recall(folder):
    for label, first in ("odd chats, tuned on", 1), ("even chats, held out", 2):
        paths = (next(folder.glob(f"Chat_{n}_*.json")) for n in range(first, 11, 2))
        shares = [share for path in paths for share in found_in_chat(path)]
        print(
            f"{label}: of {len(shares)} questions, some evidence for {mean(map(bool, shares)):.1%},"
            f" all for {mean(share == 1 for share in shares):.1%}, on average {mean(shares):.1%}"
        )


def quality(folder, language):
    """An article is a conversation, and its sentences are the questions and answers in turn."""
    conversations, questions = articles(folder, language)
    store = Agent(ScriptedModel([])).store
    for name, said in enumerate(conversations):
        converse(store, str(name), said)
    # A long sentence is shown in part, and then does not count.
    hits = sum(evidence in searched(store, "ada", query)[0][:4000] for query, evidence in questions)
    print(f"{language}: the evidence for {hits / len(questions):.1%} of {len(questions)} questions")


def fill(store, folder, total):
    """Spread each user's turns evenly among those of others."""
    from gofer.core.packing import pack, to_json

    write, rows, chance = store.database.write, [], random.Random(0)
    for place, (user, (language, length, turns)) in enumerate(USERS.items()):
        conversations, questions = articles(folder, language)
        sentences = [each for said in conversations for each in said]
        for n in range(total // 100):
            answer = "".join(chance.choices(sentences, k=length))
            turn = to_json(pack([HumanMessage(chance.choice(questions)[0]), AIMessage(answer)]))
            rows.append(("INSERT INTO own VALUES (?, ?, ?, ?)", n * 100 + place, user,
                         f"{user} {n // turns}", turn))  # fmt: skip
    write(("CREATE TABLE own (n INTEGER PRIMARY KEY, who TEXT, talk TEXT, turn TEXT)",))
    for start in range(0, len(rows), 1000):
        write(*rows[start : start + 1000])
    every = (
        "WITH RECURSIVE every (n) AS "
        f"(SELECT 0 UNION ALL SELECT n + 1 FROM every WHERE n < {total - 1}) "
        "SELECT {} FROM every LEFT JOIN own USING (n)"
    )
    talk = "coalesce(talk, 'c' || (n / 20))"
    talks = every.format(f"DISTINCT {talk}, coalesce(who, 'u' || (n / 200)), 0")
    turns = every.format(f"{talk}, coalesce(turn, ?), 'r' || n, 1.7e9")
    write(
        (f"INSERT INTO gofer_conversations (id, owner, updated_at) {talks}",),
        (f"INSERT INTO gofer_turns (conversation, messages, run_id, at) {turns} ORDER BY n", turn),
    )
    if store.is_shared:  # as autovacuum would have by now
        store.database.read("VACUUM ANALYZE")


def speed(label, location, folder, total):
    fill(store := open_store(location), folder, total)
    for user, (language, *_) in USERS.items():
        queries = [query for query, _ in articles(folder, language)[1][::24]]
        building = searched(store, user, queries[0])[1]
        program = "import sys, memory; print(memory.searched(*sys.argv[1:])[1])"
        command = [sys.executable, "-c", program, location, user]
        fresh = [
            float(subprocess.check_output([*command, query], cwd=Path(__file__).parent))
            for query in queries[:PROCESSES]
        ]
        later = []
        for n, query in enumerate(queries):  # with a new turn before each, as in use
            agent = Agent(ScriptedModel([query]), store=store)
            agent.run(query, conversation=f"new {user} {n // 20}", user=user)
            later.append(searched(store, user, query)[1:])
        later, cpu = zip(*later, strict=True)
        print(
            f"{label}, {user}: first ever {building:.0f} ms, first in a process "
            f"{median(fresh):.0f}, later {median(later):.0f} (slowest {max(later):.0f}), "
            f"CPU {median(cpu):.0f}"
        )
    store.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chats", type=Path)
    parser.add_argument("--turns", type=int, default=1_000_000)
    args = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    from support.postgres import running_postgres

    if args.chats:
        recall(args.chats)
    for language in "en", "zh":
        quality(args.folder, language)
    with tempfile.TemporaryDirectory() as folder:
        speed("SQLite", f"{folder}/runs.db", args.folder, args.turns)
    with running_postgres() as server:
        speed("PostgreSQL", server.new_database(), args.folder, args.turns)


if __name__ == "__main__":
    main()
