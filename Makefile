PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint benchmark reference

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dask,demo,dev,edit,models,s3]'
	touch $@

demo: install
	$(BIN)/clipbias demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks

reference: install
	$(BIN)/python -m clipbias_sql.reference > docs/views.md
