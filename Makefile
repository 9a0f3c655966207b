PYTHON ?= python3.11
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-gpu test-slurm test-install lint bench schema

install: $(INSTALLED)

$(INSTALLED): envs/requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --requirement envs/requirements.txt
	$(BIN)/python -m pip install --no-deps --no-build-isolation --editable .
	touch $@

demo: $(INSTALLED)
	$(BIN)/snakemake --profile profiles/demo
	@echo "Open results/demo/report.html"

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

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
