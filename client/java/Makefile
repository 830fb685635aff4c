# The Java client. Each target sets up what it needs; `test` starts the root's server.
ROOT := ../..
MVN := mvn --batch-mode --no-transfer-progress

.PHONY: generate build lint format test

generate: ## Write src/generated from the protos
	rm -rf src/generated
	$(MVN) --quiet protobuf:generate

build: ## Pack the client, and make bin/conformance
	$(MVN) --quiet -DskipTests package dependency:build-classpath -Dmdep.outputFile=target/classpath
	mkdir -p bin
	printf '#!/bin/sh\nexec java -cp "%s" callprep.conformance.Runner\n' \
		"$(CURDIR)/target/classes:$(CURDIR)/target/test-classes:$$(cat target/classpath)" > bin/conformance
	chmod +x bin/conformance

lint: ## Compile with warnings as errors, and run google-java-format and Checkstyle
	$(MVN) test-compile spotless:check checkstyle:check

format: ## Rewrite the sources as `lint` wants them
	$(MVN) --quiet spotless:apply

# The README's example and the SDK example take the client from the local Maven repository.
test: $(ROOT)/.venv/bin/callprep ## Run the tests, the SDK example and the README's example
	$(MVN) --quiet -DskipTests install
	$(MVN) surefire:test -Dinstalled=true

$(ROOT)/.venv/bin/callprep:
	$(MAKE) -C $(ROOT) .venv/ready
