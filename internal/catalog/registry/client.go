package registry

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry/api"
)

const (
	packagesAtOnce = 8
	// maxEntries stops a server that never ends its list. The largest public catalogs have under a fiftieth of it.
	maxEntries = 1_000_000
)

var largeMessages = grpc.MaxCallRecvMsgSize(bundle.MaxSize)

// Dial returns a connection to a catalog server at HOST:PORT. The protocol has no TLS.
func Dial(address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
}

// ReadAddress is Read on a connection of its own.
func ReadAddress(ctx context.Context, address string, options ...grpc.DialOption) (*catalog.Catalog, error) {
	conn, err := Dial(address, options...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	c, err := Read(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("catalog server %s: %w", address, err)
	}
	return c, nil
}

// Probe returns an error unless the server says that it is healthy.
func Probe(ctx context.Context, conn grpc.ClientConnInterface, service string) error {
	answer, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err == nil && answer.Status != grpc_health_v1.HealthCheckResponse_SERVING {
		err = fmt.Errorf("the server is %s", answer.Status)
	}
	return err
}

// Read asks a server for its whole catalog, and does not validate it. Bundles
// that have no image come with their manifests. Of the others, each channel's
// head gets olm.csv.metadata and related images, as listings need no more.
func Read(ctx context.Context, conn grpc.ClientConnInterface) (*catalog.Catalog, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &reader{client: api.NewRegistryClient(conn), catalog: catalog.New(), spool: new(catalog.Spool)}
	if err := r.listBundles(ctx); err != nil {
		return nil, fmt.Errorf("list bundles: %w", err)
	}
	r.catalog.SortEntries()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(packagesAtOnce)
	for _, p := range r.catalog.Packages {
		group.Go(func() error {
			if err := r.completePackage(ctx, p); err != nil {
				return fmt.Errorf("get package %s: %w", p.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return r.catalog, nil
}

type reader struct {
	client  api.RegistryClient
	catalog *catalog.Catalog
	spool   *catalog.Spool
}

func (r *reader) listBundles(ctx context.Context) error {
	stream, err := r.client.ListBundles(ctx, &api.ListBundlesRequest{}, largeMessages)
	if err != nil {
		return err
	}
	for range maxEntries {
		m, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r.catalog.Package(m.PackageName).Bundle(m.CsvName) == nil {
			b, err := recordOf(m).Bundle(r.spool)
			if err != nil {
				return err
			}
			r.catalog.Put(b)
			deprecate(r.catalog.Package(b.Package), catalog.SchemaBundle, b.Name, m.Deprecation)
		}
		r.catalog.PutEntry(m.PackageName, m.ChannelName, catalog.Entry{Name: m.CsvName, Replaces: m.Replaces, Skips: m.Skips, SkipRange: m.SkipRange})
	}
	return fmt.Errorf("the server lists more than %d", maxEntries)
}

func recordOf(m *api.Bundle) catalog.Record {
	record := catalog.Record{Name: m.CsvName, Package: m.PackageName, Image: m.BundlePath, Version: m.Version}
	for _, p := range m.Properties {
		record.Properties = append(record.Properties, catalog.RecordProperty{Type: p.Type, Value: p.Value})
	}
	for _, d := range m.Dependencies {
		record.Dependencies = append(record.Dependencies, catalog.RecordProperty{Type: d.Type, Value: d.Value})
	}
	for _, g := range m.ProvidedApis {
		record.Provides = append(record.Provides, gvkOf(g))
	}
	for _, g := range m.RequiredApis {
		record.Requires = append(record.Requires, gvkOf(g))
	}
	for _, object := range m.Object {
		record.Objects = append(record.Objects, []byte(object))
	}
	return record
}

func (r *reader) completePackage(ctx context.Context, p *catalog.Package) error {
	answer, err := r.client.GetPackage(ctx, &api.GetPackageRequest{Name: p.Name})
	if err != nil {
		return err
	}
	p.Implied, p.DefaultChannel = false, answer.DefaultChannelName
	deprecate(p, catalog.SchemaPackage, "", answer.Deprecation)
	described := map[string]bool{}
	for _, ch := range answer.Channels {
		b := p.Bundle(ch.CsvName)
		if b == nil || p.Channel(ch.Name) == nil {
			continue
		}
		deprecate(p, catalog.SchemaChannel, ch.Name, ch.Deprecation)
		head, err := r.client.GetBundleForChannel(ctx, &api.GetBundleInChannelRequest{PkgName: p.Name, ChannelName: ch.Name}, largeMessages)
		if err != nil && status.Code(err) != codes.Unknown {
			return err
		}
		// As under OLM, a head without a usable CSV can be installed, but has no description.
		csv, err := catalog.ParseCSV([]byte(head.GetCsvJson()))
		if err != nil {
			continue
		}
		if ch.Name == p.DefaultChannel {
			p.Icon = catalog.IconOf(csv)
		}
		if !described[b.Name] && !b.HasObjects() {
			described[b.Name] = true
			b.Properties = append(b.Properties, catalog.NewProperty(catalog.TypeCSVMetadata, catalog.MetadataOf(csv)))
			b.RelatedImages = catalog.RelatedImagesOf(csv, b.Image)
			if err := r.spool.Keep(b.Properties); err != nil {
				return err
			}
		}
	}
	return r.spool.KeepIcon(p)
}

func deprecate(p *catalog.Package, schema, name string, d *api.Deprecation) {
	if d.GetMessage() == "" {
		return
	}
	if len(p.Deprecations) == 0 {
		p.Deprecations = []*catalog.Deprecations{{Package: p.Name}}
	}
	blob := p.Deprecations[0]
	blob.Entries = append(blob.Entries, catalog.Deprecation{Reference: catalog.Reference{Schema: schema, Name: name}, Message: d.Message})
}
