package content

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/resolve"
)

// inlineDigestType is the property that pins a bundle which has no image to the manifests that were planned.
const inlineDigestType = "operon.dev/manifests-digest"

const bundleTimeout = 10 * time.Minute

// bundleLimits leave room for ten times the largest bundles known.
var bundleLimits = image.Limits{Bytes: 64 << 20, Scanned: 2 << 30, Entries: 100_000}

// Pin fetches a catalog's bundle and returns the lookup by which Bundle gives that very content, whatever happens to
// the catalog or the tag.
func (s *Store) Pin(ctx context.Context, source *Source, operator *resolve.Operator) (v1alpha1.BundleLookup, *bundle.Bundle, error) {
	ctx, cancel := context.WithTimeout(ctx, bundleTimeout)
	defer cancel()
	lookup := v1alpha1.BundleLookup{Identifier: operator.Name, CatalogSourceRef: source.Reference()}
	properties := operator.Properties
	var b *bundle.Bundle
	var err error
	if ref := operator.Record.Image; ref != "" {
		b, lookup.Path, err = s.pullBundle(ctx, source.Object.Namespace, source.Object, ref)
	} else {
		var digest string
		b, digest, err = s.inlineBundle(source.Object.Namespace, operator.Record)
		properties = append(slices.Clip(properties), catalog.NewProperty(inlineDigestType, digest))
	}
	if err != nil {
		return lookup, nil, fmt.Errorf("bundle %s: %w", operator.Name, err)
	}
	if b.Name() != operator.Name {
		return lookup, nil, fmt.Errorf("catalog %s lists bundle %s, but what it points to holds %s; the catalog's author must mend that", source.Key(), operator.Name, b.Name())
	}
	lookup.Properties, err = FormatProperties(properties)
	return lookup, b, err
}

// Bundle returns the bundle that a plan in planNamespace names. The result is shared and must not be changed.
func (s *Store) Bundle(ctx context.Context, planNamespace string, lookup v1alpha1.BundleLookup) (*bundle.Bundle, error) {
	ctx, cancel := context.WithTimeout(ctx, bundleTimeout)
	defer cancel()
	key := types.NamespacedName{Namespace: planNamespace}
	if ref := lookup.CatalogSourceRef; ref != nil {
		key = types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
	}
	if key.Namespace != planNamespace && key.Namespace != s.options.GlobalNamespace {
		return nil, fmt.Errorf("namespace %s cannot use catalog %s; a catalog must be in the same namespace or in %s", planNamespace, key, s.options.GlobalNamespace)
	}
	pin, err := pinOf(lookup)
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", lookup.Identifier, err)
	}
	if b := s.bundles.get(key.Namespace, pin); b != nil {
		return b, nil
	}
	// An operator outlives its catalog, so its image is tried without the catalog's secrets too.
	owner, err := GetCatalogSource(ctx, s.options.Cached, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if lookup.Path != "" {
		b, _, err := s.pullBundle(ctx, key.Namespace, owner, pin)
		return b, err
	}
	if owner == nil || s.Source(owner).Content == nil {
		return nil, fmt.Errorf("bundle %s has no image, and its catalog %s is not available", lookup.Identifier, key)
	}
	for record := range s.Source(owner).Content.Catalog.Bundles() {
		if record.Name == lookup.Identifier && record.Image == "" {
			if b, digest, err := s.inlineBundle(key.Namespace, record); err != nil || digest == pin {
				return b, err
			}
		}
	}
	return nil, fmt.Errorf("catalog %s no longer holds bundle %s as it was planned; publish changes as a new version", key, lookup.Identifier)
}

func pinOf(lookup v1alpha1.BundleLookup) (digest string, err error) {
	if strings.Contains(lookup.Path, "@") {
		return lookup.Path, nil
	}
	properties, _ := ParseProperties(lookup.Properties)
	// Pin puts its own last, after any that the catalog claims.
	if last := len(properties) - 1; lookup.Path == "" && last >= 0 && properties[last].Type == inlineDigestType {
		err := properties[last].Value.Decode(&digest)
		return digest, err
	}
	return "", errors.New("the plan does not name it by digest")
}

func (s *Store) pullBundle(ctx context.Context, namespace string, owner *v1alpha1.CatalogSource, ref string) (*bundle.Bundle, string, error) {
	if b := s.bundles.get(namespace, ref); b != nil {
		return b, ref, nil
	}
	img, pinned, err := s.pull(ctx, owner, ref)
	if err != nil {
		return nil, "", err
	}
	if b := s.bundles.get(namespace, pinned); b != nil {
		return b, pinned, nil
	}
	files, err := bundleLimits.Files(img, bundle.ManifestsDir, bundle.MetadataDir)
	if err != nil {
		return nil, "", fmt.Errorf("unpack %s: %w", ref, err)
	}
	b, err := bundle.ReadAt(files, ref)
	if err != nil {
		return nil, "", err
	}
	return b, pinned, s.bundles.put(namespace, pinned, b)
}

func (s *Store) inlineBundle(namespace string, record *catalog.Bundle) (*bundle.Bundle, string, error) {
	documents, err := record.Objects()
	if err != nil {
		return nil, "", err
	}
	hash := sha256.New()
	for _, document := range documents {
		hash.Write(document)
	}
	b, err := record.Unpack()
	if err != nil {
		return nil, "", err
	}
	digest := fmt.Sprintf("sha256:%x", hash.Sum(nil))
	return b, digest, s.bundles.put(namespace, digest, b)
}

type propertyList struct {
	Properties []catalog.Property `json:"properties"`
}

// FormatProperties writes properties as a lookup and a CSV's annotation hold them.
func FormatProperties(properties []catalog.Property) (string, error) {
	text, err := json.Marshal(propertyList{properties})
	return string(text), err
}

// ParseProperties undoes FormatProperties.
func ParseProperties(text string) ([]catalog.Property, error) {
	var list propertyList
	err := json.Unmarshal([]byte(text), &list)
	return list.Properties, err
}
