# Operator images are compiled with these settings. Using them here too lets both share Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath $(shell go env GOFLAGS)

.PHONY: build example test test-cluster test-race fuzz lint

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

test-race: build
	CGO_ENABLED=1 go test -vet=off -race -timeout 40m $(TESTFLAGS) ./internal/manager/... ./internal/operator/... ./internal/console/... \
		./internal/catalog/... ./internal/bundle/... ./internal/image ./internal/progress ./internal/workflow/mirror

# Shrinking each new input at length would take all of the time.
FUZZTIME ?= 30s
fuzz:
	for file in $$(git ls-files '*/fuzz_test.go'); do go test -vet=off -run '^$$' -fuzz . -fuzztime $(FUZZTIME) -fuzzminimizetime 3x ./$$(dirname $$file) || exit; done

lint:
	go vet -tags realcluster,peers ./...
	golangci-lint run
