# `make help` lists the targets. Each one sets up what it needs under .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
GENERATORS := .tools/generate/bin
PROTOS := $(wildcard protos/callprep/v1/*.proto)

.PHONY: help demo run test lint generate generate-python

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

.venv/ready: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

.tools/generate/ready: requirements/generate.txt
	$(PYTHON) -m venv .tools/generate
	$(GENERATORS)/pip install --quiet --requirement $<
	touch $@

run: .venv/ready ## Serve on 127.0.0.1:50051
	$(BIN)/callprep serve

test: .venv/ready ## Run the tests that need only Python
	$(BIN)/pytest

lint: .venv/ready .tools/generate/ready ## Run ruff, mypy and buf
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(GENERATORS)/buf lint protos
	$(GENERATORS)/buf format --diff --exit-code protos

generate-python: .tools/generate/ready
	PATH="$(CURDIR)/$(GENERATORS):$$PATH" python -m grpc_tools.protoc --proto_path=protos \
		--python_out=client/python --grpc_python_out=client/python \
		--mypy_out=quiet:client/python --mypy_grpc_out=quiet:client/python $(PROTOS)
	find client/python/callprep/v1 -name '*_pb2_grpc.py*' ! -name 'service_*' -delete
