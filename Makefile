# Operator images are compiled with these settings. Using them here too lets both share Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath $(shell go env GOFLAGS)

.PHONY: build example test test-cluster lint

build:
	go mod download
	go build -ldflags='-s -w' -o bin/ ./cmd/...

example: build
	bin/operon up examples/memcached

# go vet belongs to the lint target.
test: build
	go test -vet=off -timeout 40m $(TESTFLAGS) ./...

# Needs OPERON_TEST_KUBECONFIG and OPERON_TEST_REGISTRY, and a cluster that can be thrown away.
test-cluster: build
	go test -vet=off -timeout 40m -tags realcluster -run '^Test(Any|Real)Cluster' $(TESTFLAGS) ./e2e

lint:
	go vet -tags realcluster,peers ./...
	golangci-lint run
