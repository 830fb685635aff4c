# Each target sets up what it needs. Node 22 and npm come from PATH.
BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json

.PHONY: build generate lint pack test

build: $(INSTALLED) ## Compile the client to dist/, and the tests and conformance runner to build/
	$(BIN)/tsc
	$(BIN)/tsc --project tsconfig.test.json

$(INSTALLED): package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund

generate: $(INSTALLED) ## Write src/gen/ from the protos
	$(BIN)/buf generate

lint: build ## Run tsc and Biome
	$(BIN)/biome ci --error-on-warnings

pack: $(INSTALLED) ## Write callprep-client-VERSION.tgz, for npm install
	npm pack --silent

test: build ../../.venv/bin/callprep ## Test against a real server, the README's example included
	node --test --test-concurrency=1 --test-reporter=spec 'build/test/*.test.js'

../../.venv/bin/callprep:
	$(MAKE) -C ../.. .venv/ready
