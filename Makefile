PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PACKAGES := orchestrator analysis tasks methods cohort

.PHONY: install demo test test-long test-environments lint typecheck bench

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[cluster,dev,harmony,scvi]'
	touch $@

demo: install
	$(BIN)/scsweep demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -m "not long and not environments"

test-long: install
	$(BIN)/python -m pytest -m long

test-environments: install
	$(BIN)/python -m pytest -m environments

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the layout of the wheel: one package that holds the other folders.
typecheck: install
	@tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && mkdir "$$tree/scsweep" && \
	ln -s $(foreach item,$(wildcard scsweep/*.py) $(PACKAGES),"$(CURDIR)/$(item)") "$$tree/scsweep" && \
	cd "$$tree" && "$(CURDIR)/$(BIN)/mypy" --config-file "$(CURDIR)/pyproject.toml" \
		--cache-dir "$(CURDIR)/.mypy_cache" -p scsweep

# DATA=FILE.h5ad times the steps and the metrics on that file, in place of simulated cells.
bench: install
	$(BIN)/python -m benchmarks.training $(DATA)
	$(BIN)/python -m benchmarks.scoring $(DATA)
	$(BIN)/python -m benchmarks.preparing runs/bench
