# `make demo` and `make test` need only git, make and Python 3.11 or later. CONTRIBUTING.md explains the rest.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Installing copies the fixtures, so a change to one needs a new install.
INPUTS := pyproject.toml constraints.txt $(shell find fixtures -type f -not -name '*.pyc')
# Many tests wait for a process or a timeout, so two workers share each core.
PYTEST := -m pytest --numprocesses $(shell echo $$((2 * $$(nproc)))) --maxprocesses 16 --dist worksteal

.PHONY: demo test lint check programs docs coverage soak benchmark vm

demo: .venv/installed
	@$(BIN)/dispatcher demo

# The quick suites. ARGS=tests/page runs another, and ARGS="-k name" selects.
test: .venv/installed-dev
	$(BIN)/python $(PYTEST) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All that CI runs: `make lint`, `make test`, every other suite and a short soak.
check: .venv/installed-dev
	$(BIN)/python -m tests.check

# The outside programs that the other suites drive. It needs npm, micromamba and Hugging Face.
programs: $(addprefix .agents/,installed acp axe github-openapi commitlint node-runners temporal gitea go toolchains poetry yarn jvm llama.cpp ollama models/made)

# Writes the reference page for the commands from their --help, and systemd/ from its templates.
docs: .venv/installed-dev
	$(BIN)/python -m tests.manual.commands_page
	$(BIN)/python -m tests.shipped_units

coverage: .venv/installed-dev
	$(BIN)/coverage erase
	$(BIN)/coverage run $(PYTEST) --no-preload $(or $(ARGS),tests --ignore tests/local_servers --ignore tests/vm)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report --show-missing --skip-covered --include 'dispatcher*/*,engines/*'

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

# OF=fleet runs tests/benchmarks/fleet.py in place of the main benchmark.
benchmark: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m tests.benchmarks$(addprefix .,$(OF)) $(ARGS)

vm: .venv/installed-dev
	PATH="$$PATH:/usr/sbin" $(BIN)/pytest tests/vm $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: $(INPUTS) | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/installed-dev: $(INPUTS) | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	@touch $@ .venv/installed

.agents/installed: tests/support/package.json
	mkdir -p .agents
	cp $< .agents/
	npm install --prefix .agents --no-audit --no-fund --no-package-lock
	$(PYTHON) -m venv .agents/mini
	.agents/mini/bin/pip install --quiet --disable-pip-version-check mini-swe-agent==2.4.6 litellm==1.114.2
	@touch $@

.agents/node-runners: tests/runners/package.json
	mkdir -p $@
	cp $< $@/
	npm install --prefix $@ --no-audit --no-fund --no-package-lock
	@touch $@

.agents/yarn:
	npm install --prefix $@ --no-audit --no-fund --no-package-lock yarn@1.22.22

.agents/commitlint:
	npm install --prefix $@ --no-audit --no-fund --no-package-lock @commitlint/cli@20.5.3 @commitlint/config-conventional@20.5.3 @commitlint/config-angular@20.5.3

.agents/github-openapi:
	npm install --prefix $@ --no-audit --no-fund --no-package-lock @octokit/openapi@24.0.0

.agents/acp:
	npm install --prefix $@ --no-audit --no-fund --no-package-lock --omit=peer @agentclientprotocol/sdk@2.14.0

.agents/axe:
	npm install --prefix $@ --no-audit --no-fund --no-package-lock axe-core@4.14.1

.agents/temporal: PACKAGE := temporalio-cli=1.7.0
.agents/gitea: PACKAGE := gitea=1.25.5
.agents/go: PACKAGE := go-nocgo=1.26.3
.agents/toolchains: PACKAGE := just=1.48.1 mise=2026.4.3 bun=1.3.11
.agents/llama.cpp: PACKAGE := llama.cpp=9222=cpu*
.agents/ollama: PACKAGE := ollama=0.24.0=cpu*
$(addprefix .agents/,temporal gitea go toolchains llama.cpp ollama):
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge $(PACKAGE:%='%')

# Without their dependencies, since Debian's Java serves.
.agents/jvm:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge --no-deps gradle=9.3.1 maven=3.9.16

.agents/poetry:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet --disable-pip-version-check poetry==2.5.4

.agents/models/made: | .agents/ollama .venv/installed-dev
	$(BIN)/python -c 'from tests.local_servers import servers; servers.prepare(servers.TINY)'
	@touch $@
