PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install run test test-slow test-cluster test-lerobot check format data panel bench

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

# Kubernetes' control plane, PostgreSQL, SeaweedFS and DeepSpeed, all real. `ARGS='-m quick'` runs one case of each.
CLUSTER_TOOLS ?= $(CURDIR)/.cluster
test-cluster: $(INSTALLED) $(CLUSTER_TOOLS)/bin/weed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cluster]'
	CLUSTER_TOOLS=$(CLUSTER_TOOLS) $(BIN)/pytest tests/cluster $(ARGS)

$(CLUSTER_TOOLS)/bin/weed:
	@command -v micromamba >/dev/null || { echo "test-cluster takes its servers from conda-forge. Install micromamba."; exit 1; }
	micromamba create --quiet --yes --prefix $(CLUSTER_TOOLS) --channel conda-forge --override-channels \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd postgresql=18 seaweedfs=4.18

# lerobot's pins conflict with ours, so it gets an environment of its own.
.venv-lerobot:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet 'lerobot[dataset]==0.7.1' || { rm -rf $@; exit 1; }

test-lerobot: $(INSTALLED) .venv-lerobot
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

bench: data .venv-lerobot
	$(BIN)/wayforge bench $(ARGS)
