# By default, whichever supported Python is there.
PYTHON ?=
# uv installs where it is on the PATH. `make UV=` uses pip.
UV ?= $(shell command -v uv)
BIN := .venv/bin
INSTALLED := .venv/.installed
# A third worker keeps two cores busy while a test waits for Snakemake or for a browser.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
# The oldest version that pyproject.toml allows.
SNAKEMAKE ?= $(shell sed -n 's/.*"snakemake>=\([0-9.]*\),.*/\1/p' pyproject.toml)

# uv reads none of pip's settings, so pip takes over where uv reaches no index.
install_packages = $(if $(UV),"$(UV)" pip install --python $(BIN)/python $(1) || )$(BIN)/python -m pip install --no-compile $(1)
# pip would compile on one core, and the libraries' own tests too. A few of their files are for another Python.
define install_routeprobe
$(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib || true
$(BIN)/python -m pip install --no-deps --no-build-isolation --editable .
endef

.PHONY: install install-light demo test test-gpu test-slurm test-install test-snakemake lint bench schema

install: $(INSTALLED)

$(BIN)/pip:
	@test -x $(BIN)/python || { python=$$(sh envs/find_python.sh $(if $(PYTHON),"$(PYTHON)")) && "$$python" -m venv .venv; }
	@test -x $@ || $(BIN)/python -m ensurepip --default-pip

$(INSTALLED): envs/requirements.txt pyproject.toml | $(BIN)/pip
	$(call install_packages,--requirement envs/requirements.txt)
	$(install_routeprobe)
	touch $@

# Without torch: for logs, served models and stored activations. `make install` adds the rest.
install-light: | $(BIN)/pip
	$(BIN)/python envs/without_torch.py > .venv/light.txt
	$(call install_packages,--constraint envs/requirements.txt --requirement .venv/light.txt hatchling editables)
	$(install_routeprobe)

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
	$(BIN)/pytest -m slurm tests/plan/test_slurm.py

test-install: $(INSTALLED)
	$(BIN)/pytest -m install -rs tests/commands/test_install.py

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
