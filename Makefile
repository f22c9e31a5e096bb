# build, demo and test need only Go. The other targets install what they need under $(TOOLS).
export CGO_ENABLED := 0
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice
export SLUICE_TOOLS := $(TOOLS)

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(TOOLS)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
VENV := $(TOOLS)/venv
FUZZ_TIME ?= 30s
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

.PHONY: build demo kafka kafka-stop demo-kafka test lint integration fuzz bench clean

build:
	go build -ldflags '-s -w -X github.com/sluice/sluice/internal/cli.version=$(VERSION)' -o bin/sluice ./cmd/sluice

demo: build
	rm -rf build/demo
	examples/demo.sh bin/sluice build/demo

kafka:
	integration/servers/kafka.sh start

kafka-stop:
	integration/servers/kafka.sh stop

demo-kafka: build kafka
	rm -rf build/demo-kafka
	examples/kafka/demo.sh bin/sluice build/demo-kafka

test:
	go test -timeout 30m ./...

lint: $(GOLANGCI) $(VENV)/installed
	$(GOLANGCI) run
	$(VENV)/bin/ruff check --no-cache integration/python
	$(VENV)/bin/ruff format --no-cache --check integration/python
	$(VENV)/bin/mypy --cache-dir build/mypy --config-file integration/python/pyproject.toml integration/python
	$(VENV)/bin/shellcheck $$(find examples integration -name '*.sh') .ci/run

integration: $(VENV)/installed
	go test -tags integration -count 1 -timeout 30m -run '^TestWith' ./integration

fuzz:
	go test -run '^$$' -fuzz FuzzScan -fuzztime $(FUZZ_TIME) ./internal/jsonscan
	go test -run '^$$' -fuzz FuzzReader -fuzztime $(FUZZ_TIME) ./internal/framing
	go test -run '^$$' -fuzz FuzzParse -fuzztime $(FUZZ_TIME) ./transforms/parse
	go test -run '^$$' -fuzz FuzzDatum -fuzztime $(FUZZ_TIME) ./internal/avro

bench: build $(VENV)/installed
	go run ./integration/bench -sluice bin/sluice -tools $(TOOLS) -work build/bench $(BENCH)

clean:
	rm -rf bin build

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(VENV)/installed: integration/python/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@
