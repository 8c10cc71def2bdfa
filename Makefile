# Every target does its own set-up. TORCH picks a build, such as TORCH=torch==2.13.0.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
PY38 ?= .venv-py38
MJLAB ?= .venv-mjlab
ARGS ?=
PIP_FLAGS ?=

.PHONY: train test lint test-py38 test-mjlab

train: $(VENV)/.installed
	$(VENV)/bin/python -m pql_hydra.train algo=tqc task=Ant num_envs=4096 $(ARGS)

test: $(VENV)/.installed-test
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

# Isaac Gym's Python. Tests that need MuJoCo, or a package that 3.8 lacks, skip.
test-py38: $(PY38)/.installed
	$(PY38)/bin/python -m pytest -n 2 $(ARGS)

# mjlab pins an older MuJoCo.
test-mjlab:
	test -x $(MJLAB)/bin/python || $(PYTHON) -m venv $(MJLAB)
	$(MJLAB)/bin/python -m pip install --quiet $(PIP_FLAGS) $(TORCH)
	$(MJLAB)/bin/python -m pip install --quiet $(PIP_FLAGS) --editable ".[mjlab,export]" hypothesis pytest
	$(MJLAB)/bin/python -m pytest tests/envs/test_mjlab.py $(ARGS)

$(VENV)/.installed: setup.cfg
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet $(PIP_FLAGS) --upgrade pip
	$(VENV)/bin/python -m pip install --quiet $(PIP_FLAGS) $(TORCH)
	$(VENV)/bin/python -m pip install --quiet $(PIP_FLAGS) --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	touch $@

$(PY38)/.installed: setup.cfg
	@test -n "$(CONDA)" || { echo "test-py38 needs micromamba, mamba or conda."; exit 2; }
	test -x $(PY38)/bin/python || $(CONDA) create --yes --quiet --prefix $(abspath $(PY38)) \
		--override-channels --channel conda-forge python=3.8 "pytorch=2.4.0=cpu*" "numpy<1.24" pip
	$(PY38)/bin/python -m pip install --quiet --editable ".[gym,report,export]" \
		hypothesis onnxruntime pytest-xdist "numpy<1.24"
	touch $@
