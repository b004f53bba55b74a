package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/manifests"
)

// ManagerSetup says how to install the manager. Without an Image, Operon's own runtime is pushed to Registry.
type ManagerSetup struct {
	manifests.Options
	// Registry is a HOST[:PORT][/PATH]. It defaults to the embedded cluster's, in that cluster.
	Registry string
	// Platforms default to those of the cluster's nodes.
	Platforms []string
	Images    image.Options
}

// Prepare pushes the manager's image if need be, and returns the options that use it. The cluster may be nil.
func (s ManagerSetup) Prepare(ctx context.Context, target *kube.Cluster, dryRun bool) (manifests.Options, error) {
	options := s.Options
	if options.Image != "" {
		_, err := image.ParseReference(options.Image)
		return options, err
	}
	own := embeddedRegistry(s.Images.Home, target)
	if s.Registry = cmp.Or(s.Registry, own); s.Registry == "" {
		return options, errors.New("the manager needs an image: name a registry to push it to with --registry, or a published one with --image")
	}
	platforms, err := image.ParsePlatforms(s.Platforms)
	if err == nil && len(platforms) == 0 {
		platforms, err = Platforms(ctx, target, own != "")
	}
	if err != nil {
		return options, err
	}
	runtime, err := gobuild.Runtime(ctx, s.Images.Home, platforms...)
	if err != nil {
		return options, err
	}
	options.InsecureRegistries = append(options.InsecureRegistries, InsecureHosts(s.Images, s.Registry)...)
	options.Image, err = PushByContent(ctx, image.NewClient(s.Images), strings.TrimSuffix(s.Registry, "/")+"/operon-runtime", runtime, dryRun)
	return options, err
}

// embeddedRegistry returns the embedded cluster's registry if that is the target, and otherwise "".
func embeddedRegistry(h home.Home, target *kube.Cluster) string {
	if info, _ := cluster.Status(h); target != nil && info != nil && info.Server == target.Config.Host {
		return info.Registry
	}
	return ""
}

// InsecureHosts returns the host of a registry or image if the user has allowed it plain HTTP or any certificate.
func InsecureHosts(options image.Options, reference string) []string {
	if !options.UseHTTP && !options.SkipTLSVerify {
		return nil
	}
	host, _, _ := strings.Cut(reference, "/")
	return []string{host}
}

// Platforms returns those of a cluster's Linux nodes. The embedded cluster's node is this machine, whatever its system.
func Platforms(ctx context.Context, target *kube.Cluster, embedded bool) ([]v1.Platform, error) {
	if embedded {
		return []v1.Platform{gobuild.HostPlatform()}, nil
	}
	var nodes corev1.NodeList
	if target != nil {
		if err := target.List(ctx, &nodes); err != nil {
			return nil, fmt.Errorf("list the nodes of context %s: %w", target.Context, err)
		}
	}
	var names []string
	for _, node := range nodes.Items {
		if info := node.Status.NodeInfo; info.OperatingSystem == "linux" {
			names = append(names, "linux/"+info.Architecture)
		}
	}
	if names == nil {
		return []v1.Platform{image.DefaultPlatform()}, nil
	}
	slices.Sort(names)
	return image.ParsePlatforms(names)
}

// PushByContent pushes an image under a tag made from its digest, which replaces nobody's tag and keeps
// registries from collecting it. It returns the image by digest, also in a dry run.
func PushByContent(ctx context.Context, images *image.Client, repository string, artifact image.Artifact, dryRun bool) (string, error) {
	digest, err := artifact.Digest()
	if err != nil || dryRun {
		return image.Pin(repository, digest), err
	}
	return images.Push(ctx, fmt.Sprintf("%s:operon-%.12s", repository, digest.Hex), artifact)
}
