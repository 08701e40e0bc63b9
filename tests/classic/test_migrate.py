import ast
import json
import random
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import gofer
from gofer.classic.migrate import files, names, plan

AGENT = "from langchain.agents import AgentExecutor\n"
MOVED = "from gofer import AgentExecutor\n"


@pytest.fixture
def migrate(tmp_path):
    """Migrate one file's bytes or text, and check that doing so again would change nothing."""

    def migrate(content, name="app.py"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        migration = plan([path])
        for source in migration.changed:
            files.write(source)
        assert not plan([path]).changed
        migrate.notes = [f"{note.line}: {note.text}" for note in migration.notes]
        migrate.packages = migration.packages
        return path.read_bytes() if isinstance(content, bytes) else path.read_bytes().decode()

    return migrate


def homes(code):
    imports = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.ImportFrom))
    return {alias.name: node.module for node in imports for alias in node.names}


def test_a_program_of_the_agent_api_alone_needs_no_langchain(migrate):
    code = migrate(
        "from langchain import hub, OpenAI\n"
        "from langchain.agents import initialize_agent, load_tools\n"
        "from langchain.memory import ConversationBufferMemory as Memory\n"
        "from langchain_core.tools import tool\n"
        "load_tools(['llm-math'])\n"
    )
    assert set(homes(code).values()) == {"gofer"}
    assert "ConversationBufferMemory as Memory" in code
    assert (migrate.notes, migrate.packages) == ([], set())


def test_integrations_go_where_langchain_keeps_them_today(migrate):
    code = migrate(
        AGENT + "from langchain import SerpAPIWrapper\n"
        "from langchain.chat_models import ChatOpenAI\n"
        "from langchain.embeddings.openai import OpenAIEmbeddings\n"
        "from langchain.text_splitter import CharacterTextSplitter\n"
        "from langchain.vectorstores import FAISS\n"
        "from langchain_core.pydantic_v1 import Field\n"
    )
    assert homes(code) == {
        "AgentExecutor": "gofer",
        "ChatOpenAI": "gofer",
        "SerpAPIWrapper": "langchain_community.utilities",
        "OpenAIEmbeddings": "langchain_openai",
        "CharacterTextSplitter": "langchain_text_splitters",
        "FAISS": "langchain_community.vectorstores",
        "Field": "pydantic",
    }
    assert migrate.packages == {
        "langchain-community",
        "langchain-openai",
        "langchain-text-splitters",
    }


@pytest.mark.parametrize(
    "reason",
    [
        "from langchain.chains import LLMChain",
        "from langchain_anthropic import ChatAnthropic",
        "from langchain_core.runnables import RunnablePassthrough",
        "class Mine(ChatOpenAI): pass",
        "ChatOpenAI(logprobs=True)",
        "PromptTemplate(template='', output_parser=None)",
        "PromptTemplate.from_template('', template_format='jinja2')",
        "self.llm = ChatOpenAI(); self.llm.generate([])",
        "from langchain.tools import Lookup; Lookup(llm=ChatOpenAI())",
    ],
)
def test_a_model_or_prompt_that_langchain_is_handed_stays_langchains(migrate, reason):
    code = migrate(f"{AGENT}from langchain import ChatOpenAI, PromptTemplate, hub\n{reason}\n")
    assert homes(code).items() >= {
        ("AgentExecutor", "gofer"),
        ("ChatOpenAI", "langchain_openai"),
        ("PromptTemplate", "langchain_core.prompts"),
        ("hub", "gofer.classic.langchain"),
    }
    (note,) = migrate.notes
    assert note.startswith("3: ") and note.endswith("ChatOpenAI, PromptTemplate.")


OLDER_CALLS = "import gofer.classic.langchain.older_calls  # noqa: F401\n"


def test_langchains_objects_can_still_be_called_as_in_older_releases(migrate, tmp_path):
    migrate(
        AGENT
        + """
import asyncio
from langchain.llms.fake import FakeListLLM
from langchain.chat_models.fake import FakeListChatModel
from langchain.schema import BaseRetriever, Document, HumanMessage
from langchain.tools import tool

class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document(query)]

@tool
def shout(word):
    "Shout."
    return word.upper()

llm, chat = FakeListLLM(responses=["a"]), FakeListChatModel(responses=["b"])
hi = [HumanMessage("Hi")]
print(llm("Hi"), llm.predict("Hi"), llm.predict_messages(hi).content, shout("c"))
print(chat(hi).content, chat.call_as_llm("Hi"), asyncio.run(chat.apredict("Hi")))
print(Shelf().get_relevant_documents("d") == asyncio.run(Shelf().aget_relevant_documents("d")))
print(chat.bind_functions([shout], function_call="shout").kwargs["function_call"])
"""
    )
    printed = subprocess.check_output([sys.executable, tmp_path / "app.py"], text=True)
    assert printed == "a a a C\nb b b\nTrue\n{'name': 'shout'}\n"


@pytest.mark.parametrize(
    ("use", "needs_them"),
    [
        ("def ask(model): return model('Hi')", True),
        ("class A:\n  llm: Tongyi\n  def ask(self): return self.llm('Hi')", True),
        ("tools[0]('Hi')", True),
        ("index.as_retriever().get_relevant_documents('Hi')", True),
        ("llm = Tongyi(); print(llm.invoke('Hi'))", False),
        ("agent = AgentExecutor(); agent('Hi')", False),
    ],
)
def test_the_older_calls_are_imported_where_they_may_be_made(migrate, use, needs_them):
    kept = "from langchain_community.llms import Tongyi\n"
    assert migrate(f"{AGENT}{kept}{use}\n") == f"{MOVED}{kept}{OLDER_CALLS * needs_them}{use}\n"


def test_the_older_calls_come_before_a_block_that_imports_langchain(migrate):
    block = "if 1:\r\n  from langchain_community.llms import Tongyi\r\n  Tongyi()('Hi')\r\n"
    before, after = (text.replace("\n", "\r\n") for text in (AGENT, MOVED + OLDER_CALLS))
    assert migrate(before + block) == after + block


def test_files_that_import_one_another_are_one_program(tmp_path):
    model = "from langchain.chat_models import ChatOpenAI\n"
    for name, code in {
        "shop/llm.py": model,
        "shop/chains.py": "from langchain.chains import LLMChain\nfrom .llm import llm\n",
        "shop/main.py": AGENT + "from shop import llm\n",
        "lesson/llm.py": model,
        "lesson/main.py": AGENT + "import llm\n",
        "env/pyvenv.cfg": "",
        "env/lib/theirs.py": AGENT,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code)
    after = {s.path.relative_to(tmp_path): s.pieces[0].after for s in plan([tmp_path]).changed}
    assert homes(after[Path("shop/llm.py")]) == {"ChatOpenAI": "langchain_openai"}
    assert homes(after[Path("lesson/llm.py")]) == {"ChatOpenAI": "gofer"}
    assert Path("env/lib/theirs.py") not in after


def test_comments_and_layout_are_kept(migrate):
    before = """\
# Imports
def load():
\tfrom langchain.agents import (  # agents
\t\tAgentExecutor,  # runs
\t\t# about the next one
\t\tZeroShotAgent,
\t\tinitialize_agent  # last
\t)  # noqa: E402
\ttry: from langchain.agents import AgentType, XMLAgent; ok = "from langchain import hub"
\texcept ImportError: pass
from   langchain.agents   import   load_tools # tools
"""
    assert migrate(before) == """\
# Imports
def load():
\tfrom gofer import (  # agents
\t\tAgentExecutor,  # runs
\t\t# about the next one
\t\tinitialize_agent,  # last
\t)  # noqa: E402
\tfrom langchain_classic.agents import (
\t\tZeroShotAgent,
\t)  # noqa: E402
\ttry: from gofer import AgentType; from langchain_classic.agents import XMLAgent; ok = "from langchain import hub"
\texcept ImportError: pass
from   gofer   import   load_tools # tools
"""  # fmt: skip  # noqa: E501


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_encoding_and_line_ends_are_kept(migrate, encoding, end):
    def saved(imports):
        cookie = "# coding: gbk\n" if encoding == "gbk" else ""
        return f"{cookie}{imports}print('你好')".replace("\n", end).encode(encoding)

    before = saved("from langchain.agents import AgentExecutor, XMLAgent\n")
    assert migrate(before) == saved(MOVED + "from langchain_classic.agents import XMLAgent\n")


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {}])
def test_only_a_notebooks_imports_change(migrate, layout):
    def notebook(agent, model):
        magics = ["%%time\n", "!pip install a \\\n", "  b\n", "if 1:\n", "  x = !ls\n"]
        cells = [
            {"cell_type": "markdown", "source": [AGENT, "你好"]},
            {"cell_type": "code", "source": [*magics, agent, "await go()"], "outputs": [1.5]},
            {"cell_type": "code", "source": "%%bash\necho $HOME | wc -l"},
            {"cell_type": "code", "source": f"from {model} import OpenAI"},
        ]
        return json.dumps({"cells": cells, "nbformat": 4}, **layout) + "\n"

    assert migrate(notebook(AGENT, "langchain.llms"), "a.ipynb") == notebook(MOVED, "gofer")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("from langchain.agents import *", "Import each by name"),
        ("import langchain.llms as llms", "from langchain.llms import NAME"),
        ("from langgraph.prebuilt import create_react_agent", "LangGraph"),
        ("from langchain.agents import create_csv_agent", "LangChain's own loop"),
        ("from langchain.vectorstores import Pinecone", "langchain_pinecone"),
        ("from langchain import hub; hub.pull('ada/mine')", "PromptTemplate"),
        ("class Mine(AgentExecutor): pass", "hooks"),
        ("from langchain.agents import create_vectorstore_agent", "LangChain's own loop"),
        ("from langchain_experimental.plan_and_execute import PlanAndExecute", "own loop"),
        ("from langchain.vectorstores.deeplake import DeepLake", "langchain_deeplake"),
        ("from langchain_community.llms import Baseten", "has no Baseten"),
        ("from langchain.tools import ShellTool", "asks before each command"),
        ("from langchain.agents import load_tools; load_tools(['terminal'])", "RunPaused"),
    ],
)
def test_what_cannot_be_moved_is_reported_with_its_line(migrate, code, advice):
    migrate(f"{AGENT}{code}\n")
    assert any(note.startswith("2: ") and advice in note for note in migrate.notes), migrate.notes


def test_a_program_with_no_classic_agent_stays_langchains(migrate):
    code = "from langchain.agents import create_agent\nfrom langchain_openai import ChatOpenAI\n"
    assert migrate(code) == code


def test_any_mix_of_imports_keeps_its_names_and_comments(migrate):
    chance = random.Random(0)
    known = ["AgentExecutor", "tool", "XMLAgent", "Tool as T", "create_csv_agent", "AgentType"]
    for _ in range(40):
        chosen = chance.sample(known, chance.randint(1, 5))
        gaps = [chance.choice([" ", "\n  ", f" # c{n}\n", f"\n# d{n}\n "]) for n in range(7)]
        listed = "".join(f"{name},{gap}" for name, gap in zip(chosen, gaps, strict=False))
        if chance.random() < 0.5:
            listed = "".join(listed.rsplit(",", 1))
        before = f"from langchain.agents import ({gaps[6]}{listed})  # end\n"
        after = migrate(before)
        assert homes(after).keys() == homes(before).keys()
        assert all(after.count(word) == before.count(word) for word in ("# c", "# d", "# end"))


def test_the_command_shows_a_diff_and_writes_only_when_asked(command):
    code = AGENT + "from langchain.chains import LLMChain\nopen('ran', 'w')\n"
    good, broken = command.write("a/app.py", code), command.write("a/old.py", AGENT + "print 1\n")
    shown = command("migrate", "a")
    assert f"-{AGENT}" in shown.stdout and f"+{MOVED}" in shown.stdout
    assert "old.py:2: Left as it is" in shown.stderr
    assert "pip install -U langchain-classic" in shown.stderr
    assert (shown.returncode, good.read_text()) == (1, code)

    assert command("migrate", good, "--write").returncode == 0
    assert good.read_text().startswith(MOVED) and broken.read_text().startswith(AGENT)
    assert sorted(path.name for path in command.folder.rglob("*")) == ["a", "app.py", "old.py"]


def test_every_name_that_is_moved_exists_where_it_goes():
    assert not (names.AGENT_API | names.PARTS) - set(dir(gofer))
    for name, module in names._HOME_OF.items():
        if module.startswith(("langchain_core", "langchain_classic", "langchain_openai")):
            assert hasattr(import_module(module), name), f"{module} lacks {name}"
