# build, demo and test need only Go. The other targets install what they need under $(TOOLS).
export CGO_ENABLED := 0
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice
export SLUICE_TOOLS := $(TOOLS)

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(TOOLS)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
VENV := $(TOOLS)/venv
ENGINES := $(TOOLS)/engines
WEB := $(TOOLS)/web
SERVERS := $(TOOLS)/conda/bin/minio $(TOOLS)/gcs/fake-gcs-server $(TOOLS)/postgresql $(TOOLS)/mysql/bin/mysqld
HELM := $(TOOLS)/helm/bin/helm
PROMTOOL := $(TOOLS)/prometheus/bin/promtool
# The last release, which the upgrade tests and the benchmarks run beside today's binary.
RELEASE_COMMIT := 199b970
RELEASE := $(TOOLS)/release-$(RELEASE_COMMIT)
FUZZ_TIME ?= 30s
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
# A profile makes a release faster, but its build shares no compiled package with the tests'.
GUIDED := -pgo=cmd/sluice/cpu.pgo
DISTFLAGS ?= -trimpath $(GUIDED)
# Without -funcalign, where the linker happens to put a hot loop changes its speed by up to 7%.
LDFLAGS := -s -w -funcalign=64 -X github.com/sluice/sluice/internal/cli.version=$(VERSION)

.PHONY: build dist demo kafka kafka-stop demo-kafka demo-cdc flink flink-stop test tools lint lint-web integration chaos vulncheck fuzz bench clean

build:
	go build $(BUILDFLAGS) -ldflags '$(LDFLAGS)' -o bin/sluice ./cmd/sluice

# An archive for each platform, with a static binary, the docs and the examples.
dist:
	mkdir -p $(DIST) && rm -f $(DIST)/sluice_*.tar.gz
	set -e; for platform in $(PLATFORMS); do \
		name=sluice_$(VERSION)_$${platform%/*}_$${platform#*/}; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build $(DISTFLAGS) -ldflags '$(LDFLAGS)' -o $(DIST)/$$name/sluice ./cmd/sluice; \
		cp -R LICENSE README.md CHANGELOG.md contract.schema.json deploy docs examples $(DIST)/$$name; \
		tar -C $(DIST) -czf $(DIST)/$$name.tar.gz $$name; \
		rm -r $(DIST)/$$name; \
	done
	cd $(DIST) && $$(command -v sha256sum || echo shasum -a 256) sluice_*.tar.gz > SHA256SUMS

demo: build
	rm -rf build/demo
	examples/demo.sh bin/sluice build/demo

kafka:
	integration/servers/kafka.sh start

kafka-stop:
	integration/servers/kafka.sh stop

flink:
	integration/servers/flink.sh start

flink-stop:
	integration/servers/flink.sh stop

demo-kafka: build kafka
	rm -rf build/demo-kafka
	examples/kafka/demo.sh bin/sluice build/demo-kafka

demo-cdc: build kafka $(TOOLS)/postgresql $(VENV)/installed
	integration/servers/jars.sh connect >/dev/null && integration/servers/jars.sh debezium >/dev/null
	rm -rf build/demo-cdc
	examples/debezium/demo.sh bin/sluice build/demo-cdc

test:
	go test -timeout 30m ./...

# What lint and integration download, for a CI to fetch while it tests.
tools: $(VENV)/installed $(ENGINES)/installed $(WEB)/installed $(TOOLS)/conda/bin/minio $(TOOLS)/mysql/bin/mysqld $(TOOLS)/postgresql $(TOOLS)/chromium $(PROMTOOL) $(HELM)
	for pom in integration/servers/*.pom.xml; do integration/servers/jars.sh "$$(basename $$pom .pom.xml)" || exit; done

lint: lint-web $(GOLANGCI) $(VENV)/installed $(ENGINES)/installed
	$(GOLANGCI) run
	$(VENV)/bin/ruff check --no-cache integration/python
	$(VENV)/bin/ruff format --no-cache --check integration/python
	$(VENV)/bin/mypy --cache-dir build/mypy --config-file integration/python/pyproject.toml integration/python
	$(VENV)/bin/shellcheck $$(find examples integration -name '*.sh') .ci/run
	java -cp "$$(integration/servers/jars.sh checkstyle)/*" com.puppycrawl.tools.checkstyle.Main -c /google_checks.xml \
		-p integration/servers/checkstyle.properties integration/servers/*.java
	javac -Xlint:all,-path -Werror -proc:none -cp "$$(echo $(ENGINES)/lib/python*/site-packages/pyflink/lib)/*" -d build/javac integration/servers/*.java

lint-web: $(WEB)/installed
	$(WEB)/node_modules/.bin/biome lint --error-on-warnings internal/cli/console/web
	$(WEB)/node_modules/.bin/tsc --project integration/web

integration: $(VENV)/installed $(ENGINES)/installed $(WEB)/installed $(SERVERS) $(TOOLS)/chromium $(PROMTOOL) $(HELM) $(RELEASE)/bin/sluice
	go test -tags integration -count 1 -timeout 30m -run '^TestWith' -p 1 ./integration ./io/kafkaio ./internal/parser/format/avroformat

chaos:
	go test -tags integration -count 1 -timeout 2h -v -run '^TestChaos' ./integration

vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@latest ./...

fuzz:
	go test -run '^$$' -fuzz FuzzScan -fuzztime $(FUZZ_TIME) ./internal/base/jsonscan
	go test -run '^$$' -fuzz FuzzReader -fuzztime $(FUZZ_TIME) ./internal/source/framing
	go test -run '^$$' -fuzz FuzzParse -fuzztime $(FUZZ_TIME) ./internal/parser
	go test -run '^$$' -fuzz FuzzRead -fuzztime $(FUZZ_TIME) ./internal/parser/debezium
	go test -run '^$$' -fuzz FuzzRows -fuzztime $(FUZZ_TIME) ./internal/source/framing
	go test -run '^$$' -fuzz FuzzDecoders -fuzztime $(FUZZ_TIME) ./internal/parser/format
	go test -run '^$$' -fuzz FuzzSpell -fuzztime $(FUZZ_TIME) ./internal/parser/format/protoformat
	go test -run '^$$' -fuzz FuzzProtocols -fuzztime $(FUZZ_TIME) ./internal/source/httpio
	go test -run '^$$' -fuzz FuzzDatum -fuzztime $(FUZZ_TIME) ./internal/avro

bench: BUILDFLAGS = $(GUIDED)
bench: build $(VENV)/installed $(ENGINES)/installed $(RELEASE)/bin/sluice
	go run ./integration/bench -sluice bin/sluice -release $(RELEASE)/bin/sluice -tools $(TOOLS) -work build/bench $(BENCH)

clean:
	rm -rf bin build dist

$(RELEASE)/bin/sluice:
	@git cat-file -e $(RELEASE_COMMIT) || { echo "the release is built from git's history; run git fetch --unshallow" >&2; exit 1; }
	mkdir -p $(RELEASE) && git archive $(RELEASE_COMMIT) | tar -x -C $(RELEASE)
	$(MAKE) -C $(RELEASE) build VERSION=$(RELEASE_COMMIT)

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(VENV)/installed: integration/python/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

# DuckDB's Iceberg extension needs an older DuckDB than the benchmark's.
$(ENGINES)/installed: integration/python/engines.txt
	python3 -m venv $(ENGINES)
	$(ENGINES)/bin/pip install --quiet --requirement $<
	touch $@

$(WEB)/installed: integration/web/package.json
	mkdir -p $(WEB) && cp $< $(WEB)
	npm install --prefix $(WEB) --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error
	touch $@

$(TOOLS)/conda/bin/minio:
	@command -v micromamba >/dev/null || { echo "MinIO comes from conda-forge; install micromamba" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(TOOLS)/conda --channel conda-forge minio-server

$(TOOLS)/mysql/bin/mysqld:
	@command -v micromamba >/dev/null || { echo "MySQL comes from conda-forge; install micromamba" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(TOOLS)/mysql --channel conda-forge mysql-server=8.4 mysql-client=8.4

$(HELM):
	@command -v micromamba >/dev/null || { echo "Helm comes from conda-forge; install micromamba" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(TOOLS)/helm --channel conda-forge kubernetes-helm=4

# conda-forge's prometheus has no promtool, and Debian's would start a service if it were installed.
$(PROMTOOL):
	mkdir -p $(@D)
	apt-get update -qq && cd $(@D) && apt-get download -qq prometheus
	dpkg-deb --fsys-tarfile $(@D)/prometheus_*.deb | tar -x -C $(@D) --strip-components 3 ./usr/bin/promtool
	rm $(@D)/prometheus_*.deb

$(TOOLS)/gcs/fake-gcs-server:
	GOBIN=$(@D) go install github.com/fsouza/fake-gcs-server@v1.56.1

$(TOOLS)/postgresql:
	ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || { apt-get update -qq && apt-get install -qqy postgresql; }
	mkdir -p $(@D) && ln -sfn "$$(ls -d /usr/lib/postgresql/*/bin | tail -n 1)" $@

$(TOOLS)/chromium:
	command -v chromium >/dev/null || { apt-get update -qq && apt-get install -qqy chromium; }
	mkdir -p $(@D) && ln -sfn "$$(command -v chromium)" $@
