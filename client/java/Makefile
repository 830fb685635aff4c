# The Java client. Each target sets up what it needs; `test` starts the root's server.
ROOT := ../..
MVN := mvn --batch-mode --no-transfer-progress
CLASSPATH_GOAL := org.apache.maven.plugins:maven-dependency-plugin:3.11.0:build-classpath \
	-Dmdep.outputFile=target/classpath

.PHONY: generate build lint format test

generate: ## Write src/generated from the protos, and copy the adapters' rules
	mkdir -p src/main/resources/callprep
	cp $(ROOT)/client/python/callprep/_adapter/rules.json src/main/resources/callprep/rules.json
	rm -rf src/generated
	$(MVN) --quiet protobuf:generate

# The README's example and the SDK examples take the client from the local Maven repository.
build: ## Install the client, and make bin/conformance and bin/loop
	$(MVN) --quiet -DskipTests install $(CLASSPATH_GOAL)
	cd example && $(MVN) --quiet compile $(CLASSPATH_GOAL)
	mkdir -p bin
	printf '#!/bin/sh\nexec java -cp "%s" callprep.conformance.Runner\n' \
		"$(CURDIR)/target/classes:$(CURDIR)/target/test-classes:$$(cat target/classpath)" > bin/conformance
	printf '#!/bin/sh\nexec java -cp "%s" example.Loop "$$@"\n' \
		"$(CURDIR)/example/target/classes:$$(cat example/target/classpath)" > bin/loop
	chmod +x bin/conformance bin/loop

lint: ## Compile with warnings as errors, and run google-java-format and Checkstyle
	$(MVN) test-compile spotless:check checkstyle:check

format: ## Rewrite the sources as `lint` wants them
	$(MVN) --quiet spotless:apply

test: build $(ROOT)/.venv/bin/callprep ## Run the tests, the SDK example and the README's example
	$(MVN) surefire:test -Dinstalled=true

$(ROOT)/.venv/bin/callprep:
	$(MAKE) -C $(ROOT) .venv/ready
