# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: chat test check format constraints

# make chat EXTRAS=anthropic ARGS="--trace"
chat: .venv/installed-$(or $(EXTRAS),base)
	@$(BIN)/neuro-net chat $(ARGS)

test: .venv/installed-all,dev
	$(BIN)/pytest -n auto --maxprocesses 8 $(ARGS)

# mypy and import-linter cannot follow package-dir, so they read a copy laid out as the wheel is.
check: .venv/installed-all,dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf build/check/neuro_net && mkdir -p build/check
	@cp -pR neuro_net pyproject.toml build/check && cp -pR middleware registries build/check/neuro_net
	cd build/check && ../../$(BIN)/mypy neuro_net
	cd build/check && ../../$(BIN)/lint-imports --no-cache --no-logo

format: .venv/installed-all,dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Keeps the pins that still fit. To move them all: make constraints ARGS=--upgrade
constraints: | $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing neuro_net and its dependencies in .venv, which takes a minute or two." >&2
	@$(INSTALL) --constraint constraints.txt --editable ".$(if $(filter base,$*),,[$*])"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit(sys.argv[1])' \
		"neuro_net needs Python 3.11 to 3.13. Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.13"
	@$(PYTHON) -m venv .venv
