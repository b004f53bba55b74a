// Package registry speaks OLM's gRPC protocol for catalogs, as server and as client.
package registry

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry/api"
)

// Port is where OLM expects a catalog server.
const Port = 50051

// stopGrace is how long calls may go on once the server is told to stop.
const stopGrace = 5 * time.Second

// Serve answers api.Registry, health and reflection calls from a valid
// catalog, until ctx ends. The catalog must not be edited meanwhile.
func Serve(ctx context.Context, listener net.Listener, c *catalog.Catalog, options ...grpc.ServerOption) error {
	server := grpc.NewServer(options...)
	api.RegisterRegistryServer(server, newService(c))
	api.RegisterExperimentalRegistryServer(server, customSchemas{catalog: c})
	grpc_health_v1.RegisterHealthServer(server, alwaysServing{health.NewServer()})
	reflection.Register(server)
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(stopGrace, server.Stop).Stop()
		server.GracefulStop()
	})()
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// alwaysServing passes a health check for any service name, as opm does.
type alwaysServing struct{ *health.Server }

func (s alwaysServing) Check(ctx context.Context, _ *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	return s.Server.Check(ctx, &grpc_health_v1.HealthCheckRequest{})
}
