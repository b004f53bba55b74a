package registry

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry/api"
)

// service answers api.Registry. Its errors have opm's texts and its status
// code, Unknown, because clients match on them.
type service struct {
	api.UnimplementedRegistryServer
	catalog *catalog.Catalog
	// summaries holds what is said of a bundle in any channel.
	summaries  map[*catalog.Bundle]func() (*summary, error)
	deprecated map[*catalog.Package]map[catalog.Reference]string
}

func newService(c *catalog.Catalog) *service {
	s := &service{catalog: c, summaries: map[*catalog.Bundle]func() (*summary, error){}, deprecated: map[*catalog.Package]map[catalog.Reference]string{}}
	for _, p := range c.Packages {
		s.deprecated[p] = p.Deprecated()
	}
	for b := range c.Bundles() {
		s.summaries[b] = sync.OnceValues(func() (*summary, error) { return summarize(b) })
	}
	return s
}

// place is an entry of a channel of a package.
type place struct {
	pkg     *catalog.Package
	channel *catalog.Channel
	catalog.Entry
}

func (s *service) entries(of func(*catalog.Channel) []catalog.Entry) iter.Seq[place] {
	return func(yield func(place) bool) {
		for _, p := range s.catalog.Packages {
			for _, ch := range p.Channels {
				for _, e := range of(ch) {
					if !yield(place{p, ch, e}) {
						return
					}
				}
			}
		}
	}
}

func all(ch *catalog.Channel) []catalog.Entry { return ch.Entries }

func (s *service) ListPackages(_ *api.ListPackageRequest, stream grpc.ServerStreamingServer[api.PackageName]) error {
	for _, p := range s.catalog.Packages {
		if err := stream.Send(&api.PackageName{Name: p.Name}); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) GetPackage(_ context.Context, req *api.GetPackageRequest) (*api.Package, error) {
	p, err := s.pkg(req.Name)
	if err != nil {
		return nil, err
	}
	answer := &api.Package{Name: p.Name, DefaultChannelName: p.DefaultChannel, Deprecation: s.deprecation(p, catalog.SchemaPackage, "")}
	for _, ch := range p.Channels {
		head, err := ch.Head()
		if err != nil {
			return nil, err
		}
		answer.Channels = append(answer.Channels, &api.Channel{Name: ch.Name, CsvName: head.Name, Deprecation: s.deprecation(p, catalog.SchemaChannel, ch.Name)})
	}
	return answer, nil
}

func (s *service) ListBundles(_ *api.ListBundlesRequest, stream grpc.ServerStreamingServer[api.Bundle]) error {
	for at := range s.entries(all) {
		answer, err := s.bundle(at, false)
		if err != nil {
			return err
		}
		answer.Replaces, answer.Skips = at.Replaces, at.Skips
		if err := stream.Send(answer); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) GetBundle(_ context.Context, req *api.GetBundleRequest) (*api.Bundle, error) {
	p, ch, err := s.channel(req.PkgName, req.ChannelName)
	if err != nil {
		return nil, err
	}
	e := ch.Entry(req.CsvName)
	if e == nil {
		return nil, fmt.Errorf("package %q, channel %q, bundle %q not found", p.Name, ch.Name, req.CsvName)
	}
	return s.bundle(place{p, ch, *e}, true)
}

func (s *service) GetBundleForChannel(_ context.Context, req *api.GetBundleInChannelRequest) (*api.Bundle, error) {
	p, ch, err := s.channel(req.PkgName, req.ChannelName)
	if err != nil {
		return nil, err
	}
	head, err := ch.Head()
	if err != nil {
		return nil, err
	}
	return s.bundle(place{p, ch, head}, true)
}

// GetBundleThatReplaces gives, of several, the one nearest the head.
func (s *service) GetBundleThatReplaces(_ context.Context, req *api.GetReplacementRequest) (*api.Bundle, error) {
	p, ch, err := s.channel(req.PkgName, req.ChannelName)
	if err != nil {
		return nil, err
	}
	order, err := ch.Order()
	if err != nil {
		return nil, err
	}
	for _, e := range append(order, ch.Entries...) {
		if e.Names(req.CsvName) {
			return s.bundle(place{p, ch, e}, true)
		}
	}
	return nil, fmt.Errorf("no entry found for package %q, channel %q", p.Name, ch.Name)
}

func (s *service) GetChannelEntriesThatReplace(req *api.GetAllReplacementsRequest, stream grpc.ServerStreamingServer[api.ChannelEntry]) error {
	var found []*api.ChannelEntry
	for at := range s.entries(all) {
		if at.Names(req.CsvName) {
			found = append(found, at.channelEntry(at.Replaces))
		}
	}
	return sendAll(stream, found, "replace "+req.CsvName)
}

func (s *service) GetChannelEntriesThatProvide(req *api.GetAllProvidersRequest, stream grpc.ServerStreamingServer[api.ChannelEntry]) error {
	return s.sendProviders(stream, req, all, func(at place) []string { return at.Skips })
}

func (s *service) GetLatestChannelEntriesThatProvide(req *api.GetLatestProvidersRequest, stream grpc.ServerStreamingServer[api.ChannelEntry]) error {
	return s.sendProviders(stream, req, (*catalog.Channel).Heads, func(at place) []string {
		entries := at.channel.ByName()
		return slices.DeleteFunc(slices.Clone(at.Skips), func(skip string) bool { return entries[skip] == nil })
	})
}

func (s *service) GetDefaultBundleThatProvides(_ context.Context, req *api.GetDefaultProviderRequest) (*api.Bundle, error) {
	heads, err := s.providers(req, (*catalog.Channel).Heads)
	if err != nil {
		return nil, err
	}
	if len(heads) == 0 {
		return nil, fmt.Errorf("no channel entries found that provide %s", describe(req))
	}
	for _, at := range heads {
		if at.channel.Name == at.pkg.DefaultChannel {
			return s.bundle(at, true)
		}
	}
	return nil, fmt.Errorf("no entry found that provides %s", describe(req))
}

// apiRequest is any of the requests that name an API.
type apiRequest interface {
	GetGroup() string
	GetVersion() string
	GetKind() string
}

func describe(req apiRequest) string {
	return fmt.Sprintf("group:%q version:%q kind:%q", req.GetGroup(), req.GetVersion(), req.GetKind())
}

func (s *service) providers(req apiRequest, among func(*catalog.Channel) []catalog.Entry) (found []place, _ error) {
	for at := range s.entries(among) {
		_, summary, err := s.summary(at)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(summary.provided, func(g *api.GroupVersionKind) bool { return gvkOf(g) == gvkOf(req) }) {
			found = append(found, at)
		}
	}
	return found, nil
}

func (s *service) sendProviders(stream grpc.ServerStreamingServer[api.ChannelEntry], req apiRequest,
	among func(*catalog.Channel) []catalog.Entry, skips func(place) []string,
) error {
	places, err := s.providers(req, among)
	if err != nil {
		return err
	}
	var found []*api.ChannelEntry
	for _, at := range places {
		found = append(found, at.channelEntry(at.Replaces))
		for _, skip := range skips(at) {
			if skip != at.Replaces {
				found = append(found, at.channelEntry(skip))
			}
		}
	}
	return sendAll(stream, found, "provide "+describe(req))
}

func (at place) channelEntry(replaces string) *api.ChannelEntry {
	return &api.ChannelEntry{PackageName: at.pkg.Name, ChannelName: at.channel.Name, BundleName: at.Name, Replaces: replaces}
}

func sendAll(stream grpc.ServerStreamingServer[api.ChannelEntry], entries []*api.ChannelEntry, wanted string) error {
	if len(entries) == 0 {
		return fmt.Errorf("no channel entries found that %s", wanted)
	}
	for _, e := range entries {
		if err := stream.Send(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) pkg(name string) (*catalog.Package, error) {
	if p := s.catalog.Package(name); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("package %q not found", name)
}

func (s *service) channel(pkg, name string) (*catalog.Package, *catalog.Channel, error) {
	p, err := s.pkg(pkg)
	if err != nil {
		return nil, nil, err
	}
	if ch := p.Channel(name); ch != nil {
		return p, ch, nil
	}
	return nil, nil, fmt.Errorf("package %q, channel %q not found", pkg, name)
}
