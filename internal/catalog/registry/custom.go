package registry

import (
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry/api"
)

// customSchemas answers api.ExperimentalRegistry.
type customSchemas struct {
	api.UnimplementedExperimentalRegistryServer
	catalog *catalog.Catalog
}

func (s customSchemas) ExperimentalListPackageCustomSchemas(
	req *api.ExperimentalListPackageCustomSchemasRequest, stream grpc.ServerStreamingServer[structpb.Struct],
) error {
	if !slices.Contains(metadata.ValueFromIncomingContext(stream.Context(), "x-acknowledge-experimental"), "true") {
		return nil
	}
	if !catalog.IsServableName(req.Schema) || req.PackageName != "" && !catalog.IsServableName(req.PackageName) {
		return status.Errorf(codes.InvalidArgument, "schema %q or package %q is not a valid name", req.Schema, req.PackageName)
	}
	for _, blob := range s.catalog.Others {
		if blob.Schema != req.Schema || blob.Package != req.PackageName {
			continue
		}
		answer := &structpb.Struct{}
		if err := blob.Value.Decode(answer); err != nil {
			return err
		}
		if err := stream.Send(answer); err != nil {
			return err
		}
	}
	return nil
}
