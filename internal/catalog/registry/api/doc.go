// Package api is the code for registry.proto. To change it, edit that file and
// run 'go generate' with protoc, protoc-gen-go and protoc-gen-go-grpc on PATH.
package api

//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. registry.proto
