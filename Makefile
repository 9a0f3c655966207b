PYTHON ?= python3.11
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# The oldest version that pyproject.toml allows.
SNAKEMAKE ?= $(shell sed -n 's/.*"snakemake>=\([0-9.]*\),.*/\1/p' pyproject.toml)

.PHONY: install demo test test-gpu test-slurm test-install test-snakemake lint bench schema

install: $(INSTALLED)

$(INSTALLED): envs/requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --requirement envs/requirements.txt
	$(BIN)/python -m pip install --no-deps --no-build-isolation --editable .
	touch $@

demo: $(INSTALLED)
	$(BIN)/snakemake --profile profiles/demo

test: $(INSTALLED)
	$(PYTEST)

# The workflow's tests under another Snakemake, which is put before the pinned one on Python's path.
test-snakemake: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/snakemake-$(SNAKEMAKE) snakemake==$(SNAKEMAKE)
	PYTHONPATH=$(CURDIR)/.venv/snakemake-$(SNAKEMAKE) $(PYTEST) tests/plan/test_snakemake.py tests/plan/test_reruns.py

test-gpu: $(INSTALLED)
	$(BIN)/pytest -m gpu -rs

test-slurm: $(INSTALLED)
	$(BIN)/pytest -m slurm

test-install: $(INSTALLED)
	$(BIN)/pytest -m install

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

bench: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint envs/requirements.txt --requirement envs/requirements-bench.txt
	$(BIN)/python -m benchmarks $(BENCH)

schema: $(INSTALLED)
	$(BIN)/python -c "import json; from routeprobe.config.settings import Settings; \
	print(json.dumps(Settings.model_json_schema(), indent=2))" > resources/config.schema.json
