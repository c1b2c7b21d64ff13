PYTHON ?= python3
VENV := .venv/installed
INTEGRATIONS := .cache/integrations/installed
CLUSTER := PYTHONPATH=tests .venv/bin/python -m cluster
GENERATE := WITNESSBOX_DESCRIBE_FIELDS=1 .venv/bin/python tools/generate.py
PIP := .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --annotation-style line pyproject.toml

# Without cached bytecode, each of the tests' many command lines takes three times as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help .venv tools cluster cluster-down demo test test-slow test-environments chaos bench bench-failover lint generate lock clean

help: ## List the targets
	@awk -F ':.*## ' '/^[.a-z-]+:.*## / { printf "  %-20s%s\n", $$1, $$2 }' Makefile

.venv: $(VENV) ## Install the project and its development tools

$(VENV): requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed. Name one with: make PYTHON=python3.11"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { apt-get update -qq && apt-get install -qqy $(notdir $(PYTHON))-venv; } || \
		{ echo "$(PYTHON) cannot make virtual environments. Install its venv package."; exit 1; }
	$(PYTHON) -m venv .venv
	$(PIP) --requirement requirements/dev.txt
	$(PIP) --no-build-isolation --editable .
	@touch $@

$(INTEGRATIONS): requirements/integrations.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(subst .venv,$(@D),$(PIP)) --requirement requirements/integrations.txt
	$(subst .venv,$(@D),$(PIP)) --no-build-isolation --editable .
	@touch $@

tools: $(VENV) ## Put kubectl and helm in .cluster/bin
	@$(CLUSTER) tools

cluster: $(VENV) ## Build the images, start the local cluster and install the chart
	@$(CLUSTER) up

cluster-down: $(VENV) ## Remove the local cluster
	@$(CLUSTER) down

demo: $(VENV) ## Run the example witnesses; builds none of the images that only tests need
	@$(CLUSTER) up-for-demo
	@KUBECONFIG="$(CURDIR)/.cluster/kubeconfig" PATH="$(CURDIR)/.venv/bin:$(CURDIR)/.cluster/bin:$$PATH" \
		manifests/examples/demo.sh

test: cluster ## Run every test but the slow ones
	.venv/bin/pytest -n 4 --dist worksteal -m "not slow and not disruptive"
	.venv/bin/pytest -m "not slow and disruptive"

test-slow: cluster $(INTEGRATIONS) ## Run the slow ones
	.venv/bin/pytest -n 4 --dist worksteal -m "slow and not disruptive"
	.venv/bin/pytest -m "slow and disruptive"

test-environments: cluster ## Test on other versions and runtimes; choose one with ARGS="-k gvisor"
	.venv/bin/pytest -m environment --verbose --durations=10 tests/environments $(ARGS)

chaos: cluster ## Break things under 200 runs and sandboxes; --seed and --count go in ARGS
	PYTHONPATH=tests .venv/bin/python -m chaos $(ARGS)

bench: cluster ## Measure against a plain Job; options go in ARGS
	PYTHONPATH=tests .venv/bin/python -m bench $(ARGS)

bench-failover: cluster ## Measure how long a standby operator takes to lead
	PYTHONPATH=tests .venv/bin/python -m bench.failover

lint: tools ## Check style, types, layers and generated files
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
	$(GENERATE) --check

generate: tools ## Rewrite the generated files
	$(GENERATE)

lock: ## Pin the dependencies in requirements/ (needs uv)
	$(LOCK) --extra server --output-file requirements/server.txt
	$(LOCK) --extra server --extra mcp --group dev --constraint requirements/server.txt --output-file requirements/dev.txt
	$(LOCK) --extra deepagents --extra inspect --extra pydantic-ai --group integrations --output-file requirements/integrations.txt

clean: cluster-down ## Remove the cluster, the caches and .venv
	rm -rf .cache .venv
