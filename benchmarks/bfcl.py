"""Score the embedded model on a sample of the Berkeley Function Calling Leaderboard (Apache-2.0).

    pip install --no-deps bfcl-eval==2026.3.23
    python benchmarks/bfcl.py gofer
    python benchmarks/bfcl.py bare      the same weights, with the prompt from their model card

The cases and the checker are read from that package. `--tuning` takes cases outside the sample.
"""

import argparse
import json
import random
import re
import sys
from collections import defaultdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

from local_cases import RESULTS, measure, score

CATEGORIES = ["simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance"]
SEED, SAMPLE_SIZE = 0, 20
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


@cache
def table(name):
    lines = files("bfcl_eval").joinpath("data", name).read_text("utf-8").splitlines()
    return {row["id"]: row for row in map(json.loads, lines)}


def category_of(id):
    return id.rpartition("_")[0]


def sample(category, tuning=False):
    ids = list(table(f"BFCL_v4_{category}.json"))
    random.Random(SEED).shuffle(ids)
    return ids[SAMPLE_SIZE : 2 * SAMPLE_SIZE] if tuning else ids[:SAMPLE_SIZE]


def json_schema(schema):
    """The cases name their types as Python does."""
    converted = {**schema, "type": JSON_TYPES.get(schema["type"], schema["type"])}
    if converted["type"] == "any":
        del converted["type"]
    if "items" in schema:
        converted["items"] = json_schema(schema["items"])
    if "properties" in schema:
        converted["properties"] = {k: json_schema(v) for k, v in schema["properties"].items()}
    return converted


def gofer(model, messages, functions):
    from gofer.core.requests import ToolSpec

    reply = model.with_request(tools=tuple(ToolSpec(**f) for f in functions)).invoke(messages)
    return [{call["name"]: call["args"]} for call in reply.all_calls]


@cache
def card_prompt():
    from huggingface_hub import hf_hub_download

    from gofer.models.local.weights import DEFAULT

    card = Path(hf_hub_download(DEFAULT, "README.md")).read_text("utf-8")
    return re.search(r'system_prompt = Template\("""(.*?)"""\)', card, re.DOTALL)[1]


def bare(model, messages, functions):
    """Ask, and read the reply, as the model card does. What cannot be read counts as no call."""
    tools = json.dumps([{"type": "function", "function": function} for function in functions])
    system = {"role": "system", "content": card_prompt().replace("{{ tools }}", tools)}
    body = {"messages": [system, *messages], "temperature": 0, "max_tokens": 512}
    text = model._engine().ask("/v1/chat/completions", body)["choices"][0]["message"]["content"]
    try:
        calls = json.loads(re.search("<tool_call>(.*?)</tool_call>", text, re.DOTALL)[1])
        return [{call["name"]: dict(call["arguments"])} for call in calls]
    except (TypeError, ValueError, KeyError):
        return []


def passed(case, calls):
    category = category_of(case["id"])
    if category == "irrelevance":
        return not calls
    # The checker looks up one flag in a table whose module imports every vendor's SDK.
    flags = defaultdict(lambda: SimpleNamespace(underscore_to_dot=False))
    sys.modules["bfcl_eval.constants.model_config"] = SimpleNamespace(MODEL_CONFIG_MAPPING=flags)
    from bfcl_eval.eval_checker.ast_eval.ast_checker import Language, ast_checker

    truth = table(f"possible_answer/BFCL_v4_{category}.json")[case["id"]]["ground_truth"]
    return ast_checker(case["function"], calls, truth, Language.PYTHON, category, "")["valid"]


def solve(runtime, model, id):
    case = table(f"BFCL_v4_{category_of(id)}.json")[id]
    functions = [{**f, "parameters": json_schema(f["parameters"])} for f in case["function"]]
    calls = runtime(model, case["question"][0], functions)
    return {"passed": passed(case, calls), "calls": calls}


def main():
    from gofer import LocalModel

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=["gofer", "bare"])
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--results", type=Path, help="where to save results, and go on from")
    options = parser.parse_args()
    runtime, model = globals()[options.runtime], LocalModel(max_tokens=150)
    path = options.results or RESULTS / f"bfcl-{options.runtime}.jsonl"
    ids = [id for category in CATEGORIES for id in sample(category, options.tuning)]
    rows = measure(path, ids, lambda id: solve(runtime, model, id), model._engine)
    for category in CATEGORIES:
        print(category, score([row for row in rows if category_of(row["id"]) == category]))
    print("all", score(rows))


if __name__ == "__main__":
    main()
