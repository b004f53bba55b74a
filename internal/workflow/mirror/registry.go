package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/progress"
)

// mirrorOf returns where a registry's repositories go. The host stays in the path, so that two registries' never collide.
func mirrorOf(destination, host string) string {
	return destination + "/" + strings.Trim(strings.NewReplacer(":", "-", "[", "", "]", "").Replace(strings.ToLower(host)), "-")
}

// digestTag keeps an image that is known only by its digest from a registry's garbage collection.
func digestTag(digest string) string {
	_, hex, _ := strings.Cut(digest, ":")
	return ":digest-" + hex[:min(len(hex), 64)]
}

// place sets where an image goes, and reports whether it is known to be there without asking its source.
func (o Options) place(ctx context.Context, item *Image) (present bool, _ error) {
	ref, malformed := image.ParseReference(item.Source)
	if malformed != nil || IsArchive(o.Destination) {
		return false, nil // Fetching it reports a malformed one along with the others that are missing.
	}
	host, repository, _ := strings.Cut(image.FullName(ref), "/")
	item.Destination = mirrorOf(o.Destination, host) + "/" + repository
	if _, pinned := ref.(name.Digest); !pinned {
		item.Destination += image.Suffix(ref)
		return false, nil
	}
	item.Destination += digestTag(ref.Identifier())
	digest, err := o.Client.Published(ctx, item.Destination)
	if errors.Is(err, image.ErrUnreachable) {
		return false, err
	}
	// Some registries deny a look at a repository that does not exist yet. The push will tell.
	return err == nil && digest.String() == ref.Identifier(), nil
}

func (o Options) toRegistry(ctx context.Context, load *cargo, result *Result) error {
	hosts := map[string]bool{}
	for _, item := range result.Images {
		ref, err := image.ParseReference(item.Source)
		if err != nil {
			return err
		}
		host, _, _ := strings.Cut(image.FullName(ref), "/")
		hosts[host] = true
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		result.Rules = append(result.Rules, image.Mirror{Source: host, Mirrors: []string{mirrorOf(o.Destination, host)}})
	}
	digest, err := load.catalog.Digest()
	if err != nil {
		return err
	}
	repository := o.Destination + "/" + load.Name
	result.Catalog = image.Pin(repository, digest)
	if result.extractDir, err = extractDir(load.catalog); err != nil || o.DryRun {
		return err
	}
	return o.Progress.Run("Copy images", func(step *progress.Step) error {
		err := forEach(ctx, step, result.Images, func(item *Image) (err error) {
			if item.artifact != nil {
				_, err = o.Client.Push(ctx, item.Destination, item.artifact)
			}
			return err
		})
		if err == nil {
			_, err = o.Client.Push(ctx, repository+digestTag(digest.String()), load.catalog)
		}
		return resumable(err)
	})
}

func resumable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nRun the same command again to go on from here", err)
}

func extractDir(artifact image.Artifact) (string, error) {
	img, err := image.ForPlatform(artifact, v1.Platform{})
	if err != nil {
		return "", err
	}
	file, err := img.ConfigFile()
	if err != nil || len(file.Config.Entrypoint)+len(file.Config.Cmd) > 0 {
		return "", err
	}
	return file.Config.Labels[catalog.ConfigsLabel], nil
}
