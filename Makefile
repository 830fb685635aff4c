# `make help` lists the targets. Each one installs the packages that it needs, under .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
GENERATORS := .tools/generate/bin
PEERS := .tools/peers/bin
PROTOS := $(wildcard protos/callprep/v1/*.proto)
OVER_HTTP := tests/conformance/test_over_http.py
AGENTS ?= claude codex gemini opencode
CLIENTS := typescript go java
each_client = set -e; for client in $(CLIENTS); do $(MAKE) -C client/$$client $(1); done

.PHONY: help demo run test lint test-parity test-peers test-programs test-llama test-agents test-litellm \
	test-clients lint-clients clients node-22 generate generate-python check-generated catalog bench bench-fitting stress

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

# These need only Python 3.11 or later.

demo: .venv/ready ## Start a server, show an adapter, a pruning, an alias and a replay
	@$(BIN)/python examples/demo.py

run: .venv/ready ## Serve on 127.0.0.1:50051; ARGS go to `callprep serve`
	$(BIN)/callprep serve $(ARGS)

test: .venv/ready ## Run the tests that need only Python
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=8 --dist=worksteal $(ARGS)

lint: .venv/ready .tools/generate/ready ## Run ruff, mypy and buf
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(GENERATORS)/buf lint protos
	$(GENERATORS)/buf format --diff --exit-code protos

test-peers: .tools/peers/ready ## Check against tokenizers, vendors' validators and agent frameworks
	$(PEERS)/python -m pytest -q -m peers

bench-fitting: .tools/peers/ready ## Compare budgets and cache costs with LangChain and LiteLLM
	$(PEERS)/python -m benchmarks.fitting $(ARGS)
	$(PEERS)/python -m benchmarks.calibration

test-litellm: .venv/ready .tools/litellm/ready ## Run the recipe for LiteLLM's proxy against the real one, offline (unshare)
	unshare --net --map-root-user sh -c 'ip link set lo up && $(BIN)/pytest -q -m litellm'

catalog: .venv/ready ## Rebuild the model catalog from the LiteLLM that requirements/peers.txt pins
	rm -rf .tools/wheel
	$(BIN)/pip download --quiet --no-deps --dest .tools/wheel $$(grep '^litellm==' requirements/peers.txt)
	$(BIN)/python scripts/build_catalog.py .tools/wheel/litellm-*.whl

# The baseline is the contract as last generated, so a change that would break a caller stops here.
generate-python: .venv/ready .tools/generate/ready ## Rebuild the Python stubs and docs/reference
	$(GENERATORS)/buf breaking protos --against protos/baseline.binpb
	$(GENERATORS)/buf build protos --exclude-source-info --output protos/baseline.binpb
	PATH="$(CURDIR)/$(GENERATORS):$$PATH" python -m grpc_tools.protoc --proto_path=protos \
		--python_out=client/python --grpc_python_out=client/python \
		--mypy_out=quiet:client/python --mypy_grpc_out=quiet:client/python $(PROTOS)
	find client/python/callprep/v1 -name '*_pb2_grpc.py*' ! -name 'service_*' -delete
	$(BIN)/python scripts/reference.py $(CURDIR)/$(GENERATORS)/python
	$(BIN)/python scripts/config_reference.py

# These need other programs on PATH: Node 22, Go, a JDK with Maven, haproxy, grpcurl, h2load, Chromium
# or micromamba.

test-parity: .venv/ready tests/oracle/node_modules ## Compare with the AI SDK (Node)
	$(BIN)/pytest -q -m node

test-programs: .venv/ready ## Test packages, guides, balancing and replay's page (all of the above)
	$(BIN)/pytest -q -m programs

test-llama: .venv/ready .tools/llama-tests/ready ## Run tool loops against llama.cpp's server (micromamba)
	$(BIN)/pytest -q -m llama $(ARGS)

test-agents: node-22 .venv/ready $(AGENTS:%=.tools/agents/%/ready) ## Run AGENTS under `callprep run`, offline (Node, unshare)
	$(BIN)/pytest -q -m agents $(AGENTS:%='tests/proxy/test_agents.py::test_a_long_task_fits[%]')

node-22:
	@$(MAKE) --silent -C client/typescript node-22

clients: node-22 .venv/ready .tools/generate/ready ## Build the TypeScript, Go and Java clients
	$(call each_client,build)

lint-clients: clients ## Run each client's linter and type checker
	$(call each_client,lint)

test-clients: clients ## Run each client's tests, and the conformance suite through all of them
	$(call each_client,test)
	@# The cases over HTTP mostly wait for outages to pass, so they run beside the others.
	printf '%s\n' $(OVER_HTTP) --ignore=$(OVER_HTTP) | xargs -P2 -n1 $(BIN)/pytest -q -m clients

generate: generate-python ## Rebuild all generated code and docs (Node, Go, Java)
	$(call each_client,generate)

check-generated: generate ## Fail if what is committed is not what `make generate` makes
	git diff --exit-code
	test -z "$$(git status --porcelain)"

.PHONY: dist
dist: .venv/ready ## Build every package into dist/; NPM_SCOPE, JAVA_GROUP and GO_MODULE rename them
	@$(MAKE) --silent -C client/typescript node-22 node_modules/.package-lock.json
	rm -rf dist
	$(BIN)/python -m scripts.dist dist $(NPM_SCOPE:%=--npm-scope=%) $(JAVA_GROUP:%=--java-group=%) \
		$(GO_MODULE:%=--go-module=%)

bench: .tools/peers/ready benchmarks/node/node_modules clients ## Time callprep beside its peers (h2load, the clients' tools)
	$(PEERS)/python -m benchmarks.speed $(ARGS)

stress: .venv/ready ## Run the load, fuzz and memory checks on loopback (haproxy)
	$(BIN)/python -m tests.stress $(ARGS)

.venv/ready: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@

.tools/generate/ready: requirements/generate.txt
	$(PYTHON) -m venv .tools/generate
	$(GENERATORS)/pip install --quiet --requirement $<
	@touch $@

.tools/peers/ready: pyproject.toml requirements/dev.txt requirements/peers.txt requirements/validators.txt
	$(PYTHON) -m venv .tools/peers
	$(PEERS)/pip install --quiet --requirement requirements/dev.txt
	$(PEERS)/pip install --quiet --requirement requirements/peers.txt
	$(PEERS)/pip install --quiet --no-deps --requirement requirements/validators.txt
	$(PEERS)/pip install --quiet --no-build-isolation --editable .
	@touch $@

.tools/llama-tests/ready: requirements/llama.txt scripts/build_test_model.py | .venv/ready
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D)/server --channel conda-forge 'llama.cpp=9222=cpu*'
	$(BIN)/pip install --quiet --no-deps --target $(@D)/packages --requirement $<
	PYTHONPATH=$(@D)/packages $(BIN)/python scripts/build_test_model.py $(@D)
	@touch $@

.tools/agents/%/ready: requirements/agents.txt
	npm install --silent --prefix $(@D) $$(grep $* $<)
	@touch $@

.tools/litellm/ready: requirements/litellm.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --no-deps --requirement $<
	@touch $@

%/node_modules: %/package-lock.json
	cd $* && npm ci --silent
	@touch $@
