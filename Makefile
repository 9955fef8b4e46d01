PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin
PACKAGES := orchestrator analysis tasks methods cohort
# Two processes on two cores are slowed by their libraries' own threads.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-integration test-system test-long test-environments test-unpinned lint typecheck bench gpu

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' || { echo "scsweep needs Python 3.14. Name one: make PYTHON=PATH"; exit 1; }
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[cluster,dev]'
	touch $@

demo: install
	$(BIN)/scsweep demo

test: install
	$(PYTEST) tests/test_first_sweep.py tests/unit

test-integration: install
	$(PYTEST) tests/integration

# Three at a time, since these often wait for a process to start or end.
test-system: install
	$(PYTEST) --numprocesses 3 tests/system -m "not long"

test-unpinned: install
	.ci/unpinned

test-long: install
	$(BIN)/python -m pytest tests/system -m long

test-environments: install
	$(BIN)/python -m pytest tests/environments

# mypy and import-linter need the layout of the wheel: one package that holds the other folders.
IN_WHEEL_LAYOUT = tools="$(abspath $(BIN))" && tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && \
	cp -Rp scsweep "$$tree" && cp -Rp $(PACKAGES) "$$tree/scsweep" && cd "$$tree" && export PYTHONPATH="$$tree" &&

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(IN_WHEEL_LAYOUT) "$$tools/lint-imports" "$(CURDIR)/pyproject.toml" --no-cache

typecheck: install
	@$(IN_WHEEL_LAYOUT) "$$tools/mypy" --config-file "$(CURDIR)/pyproject.toml" --cache-dir "$(CURDIR)/.mypy_cache" -p scsweep

# DATA=FILE.h5ad times the steps and the metrics on that file, in place of simulated cells.
bench: install
	$(BIN)/python -m benchmarks.training $(DATA)
	$(BIN)/python -m benchmarks.scoring $(DATA)
	$(BIN)/python -m benchmarks.preparing runs/bench

# It installs nothing, so that it runs on a borrowed machine with that machine's own torch.
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) python3)

gpu:
	@$(GPU_PYTHON) -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch finds no GPU. Name a Python whose torch does: make gpu GPU_PYTHON=PATH")'
	OMP_NUM_THREADS=1 $(GPU_PYTHON) -m pytest --noconftest tests/gpu tests/unit/methods/test_training_step.py -k "cuda or not test_training_step"
	$(GPU_PYTHON) -m benchmarks.gpu
