# Each target sets up .venv if it has to. Choose the interpreter with `make test PYTHON=python3.12`.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: test demo docs lint install

# Each worker gets one thread, as they would otherwise fight over the cores.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \
		$(BIN)/python -m pytest -n 2 --dist loadfile

demo: $(INSTALLED)
	$(BIN)/python examples/seattle_weather.py

# This runs the tutorials too, two at a time. The site starts at build/site/docs/index.html.
docs: $(INSTALLED)
	OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 TF_NUM_INTEROP_THREADS=1 \
		TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/python docs/run_tutorials.py
	$(BIN)/python -m sphinx -E -W --keep-going -c docs -d build/doctrees . build/site

lint: $(INSTALLED)
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.py | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check --editable ".[dask,dev,docs,examples,holidays,sklearn,tensorboard]"
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 13))' || \
		{ echo "Python 3.10 to 3.12 is needed. Name one, as in: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)
