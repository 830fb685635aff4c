# The Go client. Each target sets up what it needs; `test` starts the root's server.
ROOT := ../..
PROTOC := $(ROOT)/.tools/generate/bin/python -m grpc_tools.protoc
# The generators and staticcheck have their own module file, so users never download them.
TOOL := go tool -modfile=$(CURDIR)/tools.mod

.PHONY: generate build lint test

generate: $(ROOT)/.tools/generate/bin/buf ## Write v1/ from the protos, and copy the adapters' rules
	cp $(ROOT)/client/python/callprep/_adapter/rules.json rules.json
	rm -f v1/*.pb.go
	$(PROTOC) --proto_path=$(ROOT)/protos \
		--plugin=protoc-gen-go="$$($(TOOL) -n protoc-gen-go)" --go_out=module=callprep:. \
		--plugin=protoc-gen-go-grpc="$$($(TOOL) -n protoc-gen-go-grpc)" --go-grpc_out=module=callprep:. \
		$(ROOT)/protos/callprep/v1/*.proto

build: ## Compile the client, bin/conformance and bin/loop
	go build -o bin/conformance ./internal/conformance
	cd example && go build -o ../bin/loop ./loop

lint: ## Run gofmt, go vet and staticcheck, and check that the module files are tidy
	gofmt -d . | (! grep .)
	go mod tidy -diff && go vet ./... && $(TOOL) staticcheck ./...
	staticcheck="$$($(TOOL) -n staticcheck)" && cd example && \
		go mod tidy -diff && go vet ./... && "$$staticcheck" ./...

test: $(ROOT)/.venv/bin/callprep ## Run the tests, the SDK example and the README's example
	go test -race -count=1 .

$(ROOT)/.tools/generate/bin/buf:
	$(MAKE) -C $(ROOT) .tools/generate/ready

$(ROOT)/.venv/bin/callprep:
	$(MAKE) -C $(ROOT) .venv/ready
