# `make demo` and `make test` need only git, make and Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Installing copies the fixtures, so a change to one needs a new install.
INPUTS := pyproject.toml constraints.txt $(shell find fixtures -type f -not -name '*.pyc')
WITH_TEMPORAL := PATH="$(CURDIR)/.agents/temporal/bin:$$PATH"

.PHONY: demo test test-more compatibility coverage system page repositories fleet forges conformance environments local-servers real-model taskwarrior-3 vm lint docs units soak short-soak benchmark benchmark-mini benchmark-fleet benchmark-clarify recovery replay

demo: .venv/installed
	@$(BIN)/dispatcher demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

# Clarifying, missions, revisions, the service over a night, the merge queue, a large inbox, MCP, lessons and `eval`,
# which do not fit in the five minutes of `make test`.
test-more: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/clarify tests/missions \
		tests/revisions tests/service tests/merge_queue \
		tests/large_inbox tests/own_agent tests/evaluation $(ARGS)

# The released commit's plug-ins and state against this code, and the manual's commands. Needs the git history.
compatibility: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal --no-preload tests/compatibility tests/manual $(ARGS)

# Branch coverage, child processes included. It needs all that the suites below need, and CI does not run it.
coverage: .venv/installed-dev .agents/axe .agents/temporal .agents/installed .agents/gitea
	$(BIN)/coverage erase
	$(WITH_TEMPORAL) $(BIN)/coverage run -m pytest --numprocesses auto --dist worksteal --no-preload \
		$(or $(ARGS),tests --ignore tests/local_servers --ignore tests/vm)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report --show-missing --skip-covered --include 'dispatcher/*,engines/*'

# Needs bubblewrap and systemd-analyze.
system: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal --no-preload tests/system $(ARGS)

# Needs Chromium, Taskwarrior, npm and micromamba. ARGS="--screenshots DIR" keeps a picture of each screen.
page: .venv/installed-dev .agents/axe .agents/gitea
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/page $(ARGS)

# Needs git-crypt, ssh-keygen, curl and bubblewrap. Under root it runs as the user nobody, on the system's Python.
# ARGS="--seeds 200" runs more of the generated cases.
repositories: .venv/installed-dev
	tests/run-unprivileged --numprocesses auto --dist worksteal tests/repositories tests/containment \
		$(patsubst %,tests/acceptance/runs/test_%.py,checkouts work_is_kept) $(ARGS)

# Needs micromamba, to install Temporal's server. The finish protocol's tests and one conflict are run again, on hosts.
fleet: .venv/installed-dev .agents/temporal
	$(WITH_TEMPORAL) $(BIN)/pytest --numprocesses auto --dist worksteal --fleet tests/fleet \
		$(patsubst %,tests/acceptance/runs/test_%.py,finish_watch claims outcomes) \
		tests/revisions/test_conflicts.py::test_a_retry_starts_with_markers_and_is_told_what_the_base_gained \
		tests/environments/test_reuse.py::test_what_setup_does_to_the_tree_is_repeated_and_stays_off_the_branch \
		$(ARGS)

# Needs micromamba, to install Gitea.
forges: .venv/installed-dev .agents/gitea
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/forges $(ARGS)

# Also needs Node.js, and about 2 GB for the agents that it installs.
conformance: .venv/installed-dev .agents/installed .agents/gitea
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/conformance tests/engines tests/trackers $(ARGS)

# Needs Node.js and bubblewrap. It shares the install of `make conformance`, for pnpm.
environments: .venv/installed-dev .agents/installed
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/environments $(ARGS)

# Needs micromamba, to install llama.cpp and Ollama (1 GB), and downloads a model of 270 MB from Hugging Face.
local-servers: .venv/installed-dev .agents/llama.cpp .agents/ollama
	$(BIN)/pytest tests/local_servers $(ARGS)

# The same servers, with a model of 3.4 GB that does a small task. CI does not run this.
real-model: .venv/installed-dev .agents/llama.cpp .agents/ollama
	$(BIN)/python -m tests.benchmarks.real_model $(ARGS)

# The Taskwarrior tests again, with the version in Debian unstable. That moves, so CI does not run this.
# One test is left out: this version takes too long to import 10,000 tasks.
taskwarrior-3: .venv/installed-dev
	tests/support/unpack-taskwarrior-3 .agents/task3
	PATH="$(CURDIR)/.agents/task3/bin:$$PATH" $(BIN)/pytest --numprocesses auto tests/conformance tests/trackers \
		-k "taskwarrior and not ten_thousand" $(ARGS)

# The committed HEAD under a live systemd, in a Debian guest with no network. CI does not run this.
# Needs QEMU, mmdebstrap, fakeroot and Python 3.11, on x86-64.
vm: .venv/installed-dev
	PATH="$$PATH:/usr/sbin" $(BIN)/pytest tests/vm $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the reference page for the commands from their --help.
docs: .venv/installed-dev
	$(BIN)/python -m tests.manual.commands_page

# Rewrites systemd/ from the templates that `dispatcher service install` uses.
units: .venv/installed-dev
	$(BIN)/python -m tests.shipped_units

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

# The size that CI runs.
short-soak: .venv/installed-dev
	$(BIN)/python -m tests.soak --items 60 --kills 20 --stride 10

# The real projects need Node.js and bubblewrap, and are cloned from GitHub unless ARGS has --from NAME=PATH.
benchmark: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m tests.benchmarks $(ARGS)

benchmark-mini: .venv/installed-dev .agents/installed
	$(BIN)/python -m tests.benchmarks.against_mini

benchmark-fleet: .venv/installed-dev .agents/temporal
	$(WITH_TEMPORAL) $(BIN)/python -m tests.benchmarks.fleet

recovery: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.finish_recovery

benchmark-clarify: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.clarify

replay: .venv/installed
	$(BIN)/python tests/benchmarks/watch_replay.py $(TRACES)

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

.agents/axe:
	npm install --prefix $@ --no-audit --no-fund --no-package-lock axe-core@4.14.1

.agents/temporal:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge temporalio-cli=1.7.0

.agents/gitea:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge gitea=1.25.5

.agents/llama.cpp:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge 'llama.cpp=9222=cpu*'

.agents/ollama:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge 'ollama=0.24.0=cpu*'
