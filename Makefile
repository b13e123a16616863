PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Bytecode is always kept, since the tests start hundreds of processes that would each compile anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-image-python test-node fuzz bench soak lint generate format constraints

demo: $(VENV)/runnable
	@$(BIN)/nodefacts demo

# Most tests wait on other processes, so more workers than cores pay off. In the files' own
# order the soak starts early, and does not end the run alone.
test: $(VENV)/installed
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

# Needs no control plane.
QUICK := tests/core tests/docs --ignore tests/docs/test_following.py
test-quick: $(VENV)/installed
	$(BIN)/pytest -q -n 2 $(QUICK) $(ARGS)

# The same tests on the Python of deploy/Containerfile, which is fetched once.
IMAGE_PYTHON := $(shell sed -n 's/^ARG BASE=python:\([0-9.]*\).*/\1/p' deploy/Containerfile)
FETCH := from nodefacts_fakes.cluster.binaries import python; print(python("$(IMAGE_PYTHON)"))
test-image-python: $(VENV)/installed
	$(MAKE) test VENV=.venv-$(IMAGE_PYTHON) PYTHON=$$($(BIN)/python -c '$(FETCH)')

# Needs root, debootstrap, buildah and QEMU.
test-node: $(VENV)/installed
	$(BIN)/pytest -x -v -s tests/node/test_node.py $(ARGS)

# Three minutes for each target of tests/fuzz. Inputs that crash are kept under .fuzz.
fuzz: $(VENV)/installed
	$(INSTALL) --editable '.[fuzz]'
	$(BIN)/python -m tools.fuzz $(ARGS)

bench: $(VENV)/installed
	$(BIN)/python -m bench $(ARGS)

soak: $(VENV)/installed
	$(BIN)/python -m bench.soak $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tools.generate --check

generate: $(VENV)/installed
	$(BIN)/python -m tools.generate

format: $(VENV)/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Pins what is installed now. Upgrade in .venv first.
constraints:
	$(BIN)/pip list --format=freeze --exclude nodefacts --exclude pip > constraints.txt

# uv installs the packages, since pip takes over a minute to choose them.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# The tests use pip.
$(VENV)/installed: $(VENV)/runnable
	$(BIN)/python -m ensurepip --default-pip > /dev/null
	$(INSTALL) --compile-bytecode --editable '.[dev]'
	@touch $@

GET_UV := install --quiet --disable-pip-version-check --constraint constraints.txt uv

# The product and its lab. Python compiles the few modules that it uses as it imports them. Python's
# own pip gets uv if it can, since putting pip into the environment would be a third of the work.
$(VENV)/runnable: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
	  || { echo "nodefacts needs Python 3.11 or later; try make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv --without-pip $(VENV)
	$(PYTHON) -m pip --python $(BIN)/python $(GET_UV) 2> /dev/null \
	  || { $(PYTHON) -m venv $(VENV) && $(BIN)/pip $(GET_UV); }
	$(INSTALL) --editable '.[lab]'
	@touch $@
