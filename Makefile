PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint benchmark reference

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dask,demo,dev,edit,models,s3]'
	touch $@

demo: install
	$(BIN)/clipbias demo

test: install
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks

reference: install
	$(BIN)/python -m clipbias_sql.reference > docs/views.md
