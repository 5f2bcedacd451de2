# Every target sets up what it needs, starting from Python, make and a C compiler.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= *
NAMES ?= *
BASE ?= main

BIN := $(VENV)/bin
IN_PARALLEL := --numprocesses auto --maxprocesses 4
SOURCES := $(shell find src_ext -type f)
INSTALLED := $(VENV)/installed.stamp
BUILT := $(VENV)/built.stamp

# pip would compile in a temporary folder, and the first edit would then rebuild every module.
BUILD_CONFIG := $(VENV)/build.cfg
COMPILED := $(VENV)/compiled
KEEP_OBJECTS := DIST_EXTRA_CONFIG=$(BUILD_CONFIG)

.PHONY: build demo test test-slow sanitize lint docs wheel test-wheel race survey dashboard compare clean

build: $(BUILT)

demo: $(BUILT)
	$(BIN)/python examples/demo.py

test: $(BUILT)
	$(BIN)/python -m pytest $(IN_PARALLEL) $(TESTS)

test-slow: $(BUILT)
	$(BIN)/python -m pytest -m slow $(TESTS)

sanitize: $(INSTALLED)
	bash .ci/sanitize.sh $(abspath $(BIN))/python $(IN_PARALLEL) $(TESTS)

# cython-lint looks for pycodestyle on the PATH.
lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" $(BIN)/cython-lint $(filter %.pyx %.pxd %.pxi,$(SOURCES))
	$(BIN)/mypy

docs: $(BUILT) $(VENV)/docs.group
	$(BIN)/sphinx-build --fail-on-warning --quiet docs build/docs
	@echo "The manual is at build/docs/index.html."

wheel: $(BUILT) $(VENV)/wheel.group
	bash .ci/check_wheel.sh $(abspath $(BIN)) $(COMPILED)/lib

test-wheel: $(BUILT) $(VENV)/wheel.group
	bash .ci/check_wheel.sh $(abspath $(BIN)) $(COMPILED)/lib $(IN_PARALLEL) $(TESTS)

race: $(BUILT) $(VENV)/peers.group
	$(BIN)/python -m asv_benchmarks.race '$(JOBS)' $(RACE_FLAGS)

survey: $(BUILT) $(VENV)/peers.group
	$(BIN)/python -m asv_benchmarks.survey '$(NAMES)' $(SURVEY_FLAGS)
	$(BIN)/python -m asv_benchmarks.survey.growth '$(NAMES)'

# In an existing environment asv saves results only when told which commit they belong to.
dashboard: $(BUILT) $(VENV)/bench.group
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --set-commit-hash $$(git rev-parse HEAD) --show-stderr $(ASV_FLAGS)
	$(BIN)/asv publish
	@echo "The dashboard is in .asv/html. To view it: $(BIN)/asv preview"

compare: $(VENV)/bench.group
	$(BIN)/asv compare --split --environment existing:same $(BASE) HEAD

# The history in .asv/results is kept: it cannot be rebuilt from this commit.
clean:
	rm -rf $(VENV) build dist *.egg-info .asv/env .asv/html
	rm -rf .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find fastml -name '*.so' -delete
	find . -name __pycache__ -prune -exec rm -rf {} +

# Dependency groups need pip 25.1.
$(BUILD_CONFIG):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
		"fastml needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=25.1'
	printf '[build_ext]\nbuild_lib = $(COMPILED)/lib\nbuild_temp = $(COMPILED)/objects\n' > $@

$(VENV)/%.group: pyproject.toml $(BUILD_CONFIG)
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

# setuptools does not notice changed compiler flags, so a changed setup.py starts afresh.
$(INSTALLED): setup.py $(VENV)/dev.group
	$(if $(filter setup.py,$?),rm -rf build $(COMPILED))
	@echo "Compiling the kernels, which takes a few minutes the first time."
	$(KEEP_OBJECTS) $(BIN)/python -m pip install --quiet --no-build-isolation --editable .
	@touch $@

$(BUILT): $(SOURCES) $(INSTALLED)
	$(KEEP_OBJECTS) $(BIN)/python setup.py --quiet build_ext --inplace
	@touch $@
