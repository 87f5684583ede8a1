PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

TOOLS := .venv/tools
export PATH := $(CURDIR)/$(TOOLS)/bin:$(PATH)

.PHONY: sandbox-tools test test-interop test-versions lint demo soak screenshot bench pins

# One worker more than there are cores, since tests often wait.
test: $(READY)
	$(BIN)/python -m compileall -q -x node_modules hived protocol tests
	$(BIN)/pytest -q -n $$(($$(getconf _NPROCESSORS_ONLN) + 1))

# Real agents and npm servers, in a network namespace that has only loopback. Needs Linux, and Node 22 or newer.
test-interop: $(READY)
	cd tests/interop && npm install --silent --no-package-lock --ignore-scripts
	unshare -rn sh -c 'ip link set lo up && exec $(BIN)/pytest -q tests/interop/test_*.py $(ARGS)'
	for version in 10 11.12 11 12; do \
	  npm install --silent --ignore-scripts --prefix .venv/npm-$$version npm@$$version && \
	  PATH="$(CURDIR)/.venv/npm-$$version/node_modules/.bin:$$PATH" $(BIN)/pytest -q tests/servers -k 'npx or release_age' || exit; \
	done

# The suite on the lowest versions that pyproject.toml declares, and then on the newest Python and versions.
NEWEST_PYTHON ?= 3.14
test-versions: $(READY)
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile -q --no-deps --resolution lowest-direct --python .venv/lowest pyproject.toml > .venv/lowest/lowest.txt
	$(BIN)/uv pip install -q --python .venv/lowest -c .venv/lowest/lowest.txt -r requirements-dev.in -e .
	.venv/lowest/bin/pytest -q -n auto $(ARGS)
	$(BIN)/uv venv -q --clear --python $(NEWEST_PYTHON) .venv/newest
	$(BIN)/uv pip install -q --python .venv/newest -r requirements-dev.in -e .
	.venv/newest/bin/pytest -q -n auto $(ARGS)

# srt and what it needs, for the tests and the benchmark. Without it, those of the sandbox are skipped.
sandbox-tools: $(READY)
	micromamba create -q -y -p $(CURDIR)/$(TOOLS) -c conda-forge nodejs=22 bubblewrap socat ripgrep git-lfs
	$(TOOLS)/bin/npm install --silent --global --prefix $(TOOLS) @anthropic-ai/sandbox-runtime@0.0.84

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo.sh

# In a mount namespace, for a disk that it can fill. Needs Linux.
MINUTES ?= 15
soak: $(READY)
	unshare -rm $(BIN)/python -m tests.soak $(MINUTES)
	$(BIN)/python -m tests.support.draining 100

screenshot: $(READY)
	$(BIN)/python -m tests.tui.screenshot docs/ui.svg

# FastMCP has an environment of its own. A rival whose Node 22 or redis-server is missing is reported as skipped.
bench: $(READY)
	$(PYTHON) -m venv .venv/fastmcp && .venv/fastmcp/bin/pip install -q fastmcp==4.2.11
	-cd bench && npm install --silent --no-package-lock --ignore-scripts
	$(BIN)/python -m compileall -q hived protocol
	$(BIN)/python -m bench $(ARGS)

$(READY): requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@

# Resolve the newest versions that fit, in an environment of their own.
pins:
	$(PYTHON) -m venv --clear .venv/pins
	.venv/pins/bin/pip install -q -r requirements-dev.in .
	.venv/pins/bin/pip freeze --exclude hived > requirements-dev.txt
	rm -r .venv/pins
