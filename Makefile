PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install run test test-slow test-lerobot check format data panel bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: $(INSTALLED)
	$(BIN)/wayforge run $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# Kills a run in every stage, installs the wheel, runs `dvc repro`, and trains SmolVLM2 as the fast system.
test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow $(ARGS)

# lerobot's pins conflict with ours, so it gets an environment of its own.
LEROBOT_BASE ?= python3.12
test-lerobot: $(INSTALLED)
	$(LEROBOT_BASE) -m venv .venv-lerobot
	.venv-lerobot/bin/pip install --quiet 'lerobot[dataset]==0.7.1'
	LEROBOT_PYTHON=$(CURDIR)/.venv-lerobot/bin/python $(BIN)/pytest -m slow tests/data/test_lerobot.py

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix --exit-zero --quiet .
	$(BIN)/ruff format .

data: $(INSTALLED)
	$(BIN)/dvc pull

panel: data
	$(BIN)/wayforge panel $(ARGS)

bench: $(INSTALLED)
	$(BIN)/wayforge bench render
	$(BIN)/wayforge bench grpo
	$(BIN)/wayforge bench inference
	$(BIN)/wayforge bench serve
