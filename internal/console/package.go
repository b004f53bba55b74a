package console

import (
	"cmp"
	"context"
	"slices"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/console/instance"
	"operon.dev/operon/internal/manager/packageapi"
)

var capabilityLevels = []string{"Basic Install", "Seamless Upgrades", "Full Lifecycle", "Deep Insights", "Auto Pilot"}

type packageView struct {
	*visit
	Offer   offer
	Preview bool
	Channel *packageapi.Channel
	// Head describes the newest version of the channel.
	Head  *packageapi.Description
	APIs  []instance.API
	Graph *drawing
	// GraphTrouble is why there is no Graph.
	GraphTrouble *trouble
	Levels       []string
	// Reached is how many of Levels the package claims.
	Reached int
}

func (c *Console) packageView(v *visit) (*packageView, error) {
	s, err := c.stockFor(v, pageTime)
	if err != nil {
		return nil, err
	}
	o, err := s.offerAt(v.Request)
	if err != nil {
		return nil, err
	}
	name, channels := cmp.Or(v.Param("channel"), o.DefaultChannel), o.Manifest.Status.Channels
	i := slices.IndexFunc(channels, func(channel packageapi.Channel) bool { return channel.Name == name })
	if i < 0 {
		return nil, missing("Package " + o.Name + " has no channel " + name + ".")
	}
	head := &channels[i].CurrentCSVDesc
	return &packageView{
		visit: v, Offer: o, Preview: c.preview != nil, Channel: &channels[i], Head: head,
		APIs:   instance.APIs(head.CustomResourceDefinitions, head.APIServiceDefinitions, head.Annotations),
		Levels: capabilityLevels, Reached: slices.Index(capabilityLevels, head.Annotations["capabilities"]) + 1,
	}, nil
}

func (c *Console) packagePage(v *visit) (*page, error) {
	view, err := c.packageView(v)
	if err != nil {
		return nil, err
	}
	// A package's content can run to megabytes, so its page changes with the stock alone.
	v.every(stockAge)
	content, err := c.contentOf(v.Context(), view.Offer)
	if err == nil {
		view.Graph, err = drawChannel(content, view.Offer.Name, view.Channel.Name)
	}
	view.GraphTrouble = troubleOf(err)
	return &page{template: "package", title: view.Offer.Title(), data: view}, nil
}

func (c *Console) contentOf(ctx context.Context, o offer) (*catalog.Catalog, error) {
	if c.preview != nil {
		return c.preview.catalog, nil
	}
	return c.opened.Load().Catalog(ctx, o.Manifest.Namespace, o.Source(), o.Name)
}
