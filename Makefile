# Needs only Python 3.11 or later. Everything is installed into .venv, at the pinned versions.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install -qq --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadfile

.PHONY: demo test test-all simulate lint pins

demo: .venv/local
	$(BIN)/gofer run "What is the total price of 3 kg of apple and 2 kg of banana?" \
		--tools calculator,examples/fruit.py --verbose

# The quick set, which needs no service, browser or model.
test: .venv/dev
	$(PYTEST) -m "not slow"

# Real models come last and alone, as they slow to a crawl on a core that is shared.
test-all: .venv/dev
	$(PYTEST) -m "not model" --durations=20
	$(BIN)/pytest -m model --durations=5

# On SQLite and then on PostgreSQL, or only on the one that ON names. SEED chooses other stories.
STORIES ?= 10000
simulate: .venv/dev
	STORIES=$(STORIES) $(BIN)/pytest tests/simulator --capture=no -k "$(ON)"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv.
pins:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file constraints.txt

.venv/local .venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[$(@F)]"
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
