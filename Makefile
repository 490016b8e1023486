PYTHON ?= python3
STUDY ?= config/study.yaml
VENV ?= .venv
INSTALL = $(VENV)/bin/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: run test lint lock

run: $(VENV)/.examples
	$(VENV)/bin/landmarkflow run "$(STUDY)"

test: $(VENV)/.dev
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/snakemake --lint

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock

$(VENV)/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "landmarkflow needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.examples $(VENV)/.dev: $(VENV)/.%: pyproject.toml requirements.lock | $(VENV)/bin/python
	$(INSTALL) ".[$*]"
	$(VENV)/bin/python -m compileall -q workflow/landmarkflow
	touch $@
