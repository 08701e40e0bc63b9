import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import gofer

LAYERS = """core extras drivers parsing reading index tools models evaluation store runtime observe
pipes model agent workflow toolkits classic runners batch server cli __main__"""
SOURCE = Path(gofer.__file__).parent
BY_NAME = {"import_module", "resolve_name", "__import__"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_only_up_the_layers():
    layers = LAYERS.split()
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        own = layers.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        for name in imports(path):
            package, layer, *_ = [*name.split("."), ""]
            assert not package.startswith("langchain") or layers[own] in ("pipes", "classic"), path
            if name == "gofer":  # its names lead to any layer below the command's
                assert layers[own] == "cli", f"{path} imports gofer"
            elif package == "gofer":
                assert layer in layers[: own + 1], f"{path} imports {name}"


def imports_by_name(source):
    """Find the imports that `imports` cannot see, but for those that spell out another package."""
    nodes = list(ast.walk(ast.parse(source)))
    foreign = [
        node.func
        for node in nodes
        if isinstance(node, ast.Call)
        and node.args
        and isinstance(node.args[0], ast.Constant)
        and not str(node.args[0].value).startswith(("gofer", "."))
    ]
    for node in nodes:
        if isinstance(node, ast.alias):
            is_hidden = node.name == "lazy_loader" or (node.name in BY_NAME and node.asname)
        else:
            is_hidden = getattr(node, "id", getattr(node, "attr", None)) in BY_NAME
        if is_hidden and node not in foreign:
            yield node.lineno


def test_only_the_public_names_are_imported_by_name():
    lazy = {SOURCE / "__init__.py", SOURCE / "classic/__init__.py"}
    for path in set(SOURCE.rglob("*.py")) - lazy:
        assert not list(imports_by_name(path.read_text("utf-8"))), path


@pytest.mark.parametrize(
    "source",
    [
        "import_module('gofer.agent')",
        "import_module('.agent', 'gofer')",
        "importlib.import_module(f'gofer.{name}')",
        "resolve_name(where)",
        "map(__import__, names)",
        "from pkgutil import resolve_name as find",
        "import lazy_loader",
    ],
)
def test_an_import_by_name_is_found(source):
    assert list(imports_by_name(source)) == [1]


def test_nothing_below_the_command_and_the_server_imports_classic():
    for path in SOURCE.rglob("*.py"):
        if path.relative_to(SOURCE).parts[0] not in ("classic", "server", "cli"):
            assert not [name for name in imports(path) if name.startswith("gofer.classic")], path


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checkers, count too."""
    paths = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path
        for path in SOURCE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)}
        for module, path in paths.items()
    }
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the modules


def test_the_core_has_no_io_clock_or_concurrency():
    used = {name.split(".")[0] for path in SOURCE.glob("core/*.py") for name in imports(path)}
    pure = """__future__ bisect collections copy dataclasses datetime decimal enum functools gofer
    hashlib itertools json math operator pydantic_core re statistics typing"""
    assert not [
        p for p in SOURCE.glob("core/*.py") if re.search(r"\.(now|today)\(", p.read_text("utf-8"))
    ]
    assert used <= set(pure.split())  # a list of what is allowed, as any library may read a clock


@pytest.mark.parametrize("name", dir(gofer))
def test_every_public_name_loads(name):
    assert getattr(gofer, name) is not None


def test_a_plain_run_loads_no_heavy_library():
    program = """
import sys
from gofer import Agent, ScriptedModel
model = ScriptedModel(["Hi."])
Agent(model).run("Hello")
assert not hasattr(model, "typo")
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    unused = "gofer.classic", "gofer.pipes", "langchain", "gofer.models.wires"
    assert not [name for name in loaded if name.startswith(unused)]
    assert not {"aiohttp", "genai_prices", "rich", "sqlite3", "typer"} & set(loaded)


def test_every_model_is_a_model_with_the_methods_of_its_stage():
    from langchain_core.language_models import FakeListChatModel

    stage = gofer.ScriptedModel([])._as_stage()
    methods = {name for name in dir(type(stage)) if not name.startswith("_")} - {"flow", "chunks"}
    for given in (
        "openai:name",
        "local",
        gofer.ScriptedModel([]),
        gofer.ChatOpenAI(),
        FakeListChatModel(responses=["Hi."]).bind(stop=["."]),
    ):
        model = gofer.Agent(given).model.with_fallbacks("openai:spare")
        assert isinstance(model, gofer.Model)
        assert isinstance(model.fallbacks[0], gofer.HostedModel)
        assert all(callable(getattr(model, name)) for name in methods)
