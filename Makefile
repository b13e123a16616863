PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-node bench soak lint generate format constraints

demo: .venv/installed
	@$(BIN)/nodefacts demo

# Most tests wait on other processes, so more workers than cores pay off.
test: .venv/installed
	$(BIN)/pytest -q -n 3 --dist loadfile $(ARGS)

# Needs no control plane.
QUICK := tests/core tests/proto tests/docs tests/cli/test_*_cases.py
test-quick: .venv/installed
	$(BIN)/pytest -q -n 2 $(QUICK) $(ARGS)

# Needs root, debootstrap, buildah and QEMU.
test-node: .venv/installed
	$(BIN)/pytest -x -v -s tests/node/test_node.py $(ARGS)

bench: .venv/installed
	$(BIN)/python -m bench $(ARGS)

soak: .venv/installed
	$(BIN)/python -m bench.soak $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tools.generate --check

generate: .venv/installed
	$(BIN)/python -m tools.generate

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Pins what is installed now. Upgrade in .venv first.
constraints:
	$(BIN)/pip list --format=freeze --exclude nodefacts --exclude pip > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
	  || { echo "nodefacts needs Python 3.11 or later; try make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
