# Operator images are compiled with these settings. Using them here too lets both share Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath $(shell go env GOFLAGS)

.PHONY: build example test lint

build:
	go build -ldflags='-s -w' -o bin/ ./cmd/...

example: build
	bin/operon up examples/memcached

test: build
	go test -timeout 30m $(TESTFLAGS) ./...

lint:
	go vet -tags realcluster,peers ./...
	golangci-lint run
