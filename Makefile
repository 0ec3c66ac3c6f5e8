PYTHON ?= python3
BIN := .venv/bin
UV := .venv/uv/bin/uv
SOURCES := schemas models state pipelines agents web cli

.PHONY: install demo test lint lock faults bench

install: .venv/installed

demo: install
	$(BIN)/gingham demo $(ARGS)

# Most of the time goes in waiting for Kafka, so three processes suit even two cores.
test: install
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

faults: install
	$(BIN)/python tests/storm.py $(ARGS)

# The peers pin other versions of our dependencies, so they get an environment of their own.
bench: install
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv/peers
	$(UV) pip install --quiet --python .venv/peers --group stacks
	$(BIN)/python benchmarks/everything.py --peer-python .venv/peers/bin/python $(ARGS)

# The tools find the package under its installed name through the link in .venv/links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .venv/links && MYPYPATH=. ../bin/mypy --config-file gingham/pyproject.toml $(SOURCES:%=-p gingham.%)
	PYTHONPATH=.venv/links $(BIN)/lint-imports

lock: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header \
		--all-extras --group dev pyproject.toml -o requirements.lock

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --target .venv/uv uv

.venv/installed: $(UV) requirements.lock pyproject.toml
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation -e .
	mkdir -p .venv/links && ln -sfn ../.. .venv/links/gingham
	touch $@
