# Every target makes what it needs, in .venv. The only requirement is Python 3.11 or later.
#
#   make lab         open the tour and the lessons in JupyterLab
#   make test        run the tests and the notebooks
#   make test-all    the same, and the exhaustive tests
#   make test-colab  the acceptance tests on Colab's versions; or -lowest, -newest, -intel-mac,
#                    -binder (the browser's tests), and under emulation -windows and -arm
#   make lint        check style and types; for the widget's scripts, it needs Node
#   make bench       measure speed and memory; BENCHMARKS=lessons picks one
#   make notebooks   run every notebook and save its outputs
#
# ARGS goes to JupyterLab or to pytest, as in `make lab ARGS=--no-browser`.

VENV ?= .venv
PYTHON ?= $(shell for name in python3 python python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$name && break; done)

# Python compiles each module when it is first imported. Without the cache, every kernel and server
# that a test starts would compile them all again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --no-compile --editable
# `loadfile` keeps a notebook's cells on one worker, in order. Sorting the files by their number of
# tests would leave the slowest, the browser's, until one worker is idle.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile \
	--no-loadscope-reorder
BENCHMARKS := speed matmul_speed maths_error library indexed_loop scaling batching \
	explorer_latency watching pages lessons long_class

.PHONY: lab test test-all lint bench notebooks chromium

lab: $(VENV)/.installed
	$(BIN)/adjoint-explorer lab notebooks $(ARGS)

test: $(VENV)/.installed-test chromium
	$(PYTEST) $(ARGS)

test-all: $(VENV)/.installed-test chromium
	$(PYTEST) -m "" $(ARGS)

test-lowest test-newest test-colab test-intel-mac test-windows test-arm: $(BIN)/uv
	PATH="$(abspath $(BIN)):$$PATH" bash .ci/platform $(@:test-%=%) $(or $(ARGS),tests/acceptance)

test-binder: $(BIN)/uv chromium
	PATH="$(abspath $(BIN)):$$PATH" bash .ci/platform binder $(or $(ARGS),tests/browser)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	mkdir -p build && $(BIN)/python tests/project/messages.py > build/messages.d.ts
	npx --yes --package typescript@5.9 tsc
	npx --yes @biomejs/biome@2.3 lint --error-on-warnings

bench: $(VENV)/.installed-test $(VENV)/.installed-bench chromium
	@status=0; for name in $(BENCHMARKS); do \
		echo "== $$name"; PYTHONPATH=. $(BIN)/python benchmarks/$$name.py || status=1; \
	done; exit $$status

notebooks: $(VENV)/.installed-test
	$(BIN)/python tests/workshop/refresh.py $(ARGS)

# The browser tests take a Chromium from the PATH, or else Playwright's own.
chromium: $(VENV)/.installed-test
	@for name in "$${CHROMIUM:-chromium}" chromium-browser google-chrome; do \
		command -v "$$name" >/dev/null && exit; \
	done; \
	if [ "$$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then \
		apt-get update && DEBIAN_FRONTEND=noninteractive \
			apt-get install --yes --no-install-recommends chromium fonts-dejavu-core; \
	else \
		$(BIN)/python -m playwright install chromium; \
	fi

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check uv

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed. Name one with PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) ".[$*]"
	@touch $@ $(VENV)/.installed
