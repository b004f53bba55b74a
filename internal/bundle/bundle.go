// Package bundle is the model of a registry+v1 bundle: one release of an operator.
// Directories, images and package manifests are read into it and written from it.
package bundle

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/manifest"
)

// Keys of metadata/annotations.yaml, which are also the labels of a bundle image.
const (
	MediaTypeKey        = "operators.operatorframework.io.bundle.mediatype.v1"
	ManifestsKey        = "operators.operatorframework.io.bundle.manifests.v1"
	MetadataKey         = "operators.operatorframework.io.bundle.metadata.v1"
	PackageKey          = "operators.operatorframework.io.bundle.package.v1"
	ChannelsKey         = "operators.operatorframework.io.bundle.channels.v1"
	DefaultChannelKey   = "operators.operatorframework.io.bundle.channel.default.v1"
	BuilderKey          = "operators.operatorframework.io.metrics.builder"
	MetricsMediaTypeKey = "operators.operatorframework.io.metrics.mediatype.v1"
	ProjectLayoutKey    = "operators.operatorframework.io.metrics.project_layout"
	TestMediaTypeKey    = "operators.operatorframework.io.test.mediatype.v1"
	TestConfigKey       = "operators.operatorframework.io.test.config.v1"
)

// The format's name and its paths.
const (
	MediaType        = "registry+v1"
	MetricsMediaType = "metrics+v1"
	ManifestsDir     = "manifests"
	MetadataDir      = "metadata"
	TestsDir         = "tests/scorecard"
	AnnotationsFile  = MetadataDir + "/annotations.yaml"
	DependenciesFile = MetadataDir + "/dependencies.yaml"
	PropertiesFile   = MetadataDir + "/properties.yaml"
	ScorecardFile    = TestsDir + "/config.yaml"
)

// Bundle is one release of an operator.
type Bundle struct {
	Package        string
	Channels       []string
	DefaultChannel string

	// RawCSV is the ClusterServiceVersion as written, with fields that Operon does not know.
	RawCSV manifest.Object
	// CSV is a typed view of RawCSV. Change the two together, with EditCSV.
	CSV *v1alpha1.ClusterServiceVersion
	// Objects are all manifests but the CSV, in the order of their files.
	Objects []manifest.Object

	// Annotations is metadata/annotations.yaml as read. Package, Channels and DefaultChannel override it.
	Annotations  map[string]string
	Dependencies []Property
	Properties   []Property
	// Extras are the other files under metadata/ and the scorecard directory, by their path in the bundle.
	Extras map[string][]byte

	// Origin tells where the bundle was read from. It is not part of the content.
	Origin Origin
}

// Origin is what a reader saw besides the content.
type Origin struct {
	// Location is the directory or image reference, and the start of the file name in every Source.
	Location string
	// AnnotationsFile is empty for a version directory of package manifests.
	AnnotationsFile string
	// Files holds what was parsed, by the file name in each Source.
	Files map[string][]byte
	// Ignored lists what stood among the manifests and is none: subdirectories, hidden files and other text.
	Ignored []string
	// ImageLabels is nil unless the bundle came from an image.
	ImageLabels map[string]string
}

// Property is an entry of properties.yaml or dependencies.yaml.
type Property struct {
	Type   string          `json:"type"`
	Value  json.RawMessage `json:"value"`
	Source manifest.Source `json:"-"`
}

// FromObjects makes a bundle, in no channel, from one CSV and the objects that go with it.
func FromObjects(pkg string, objects []manifest.Object) (*Bundle, error) {
	b := &Bundle{Package: pkg}
	for _, object := range objects {
		switch {
		case object.GetKind() != CSVKind:
			b.Objects = append(b.Objects, object)
		case b.CSV != nil:
			return nil, object.Errorf("a bundle holds one ClusterServiceVersion, and this one already has %s; remove one of them", b.CSV.Name)
		default:
			if err := b.SetCSV(object); err != nil {
				return nil, err
			}
		}
	}
	if b.CSV == nil {
		return nil, errNoCSV
	}
	return b, nil
}

var errNoCSV = errors.New("the manifests hold no ClusterServiceVersion; add one, or make the bundle with `operon generate bundle`")

// Name returns the CSV's name, by which catalogs and clusters know this release.
func (b *Bundle) Name() string { return b.CSV.Name }

// Version returns the CSV's version.
func (b *Bundle) Version() semver.Version { return b.CSV.Spec.Version.Version }

// SkipRange returns the range of versions that may upgrade straight to this one, or "".
func (b *Bundle) SkipRange() string { return b.CSV.Annotations[v1alpha1.SkipRangeAnnotationKey] }

// Manifests returns the CSV as written, then every other object.
func (b *Bundle) Manifests() []manifest.Object {
	return append([]manifest.Object{b.RawCSV}, b.Objects...)
}

// OfKind returns the objects of one kind.
func (b *Bundle) OfKind(kind string) []manifest.Object {
	return slices.DeleteFunc(slices.Clone(b.Objects), func(o manifest.Object) bool { return o.GetKind() != kind })
}

// Labels returns the annotations to write, which are also the image's labels.
func (b *Bundle) Labels() map[string]string {
	labels := maps.Clone(b.Annotations)
	if labels == nil {
		labels = map[string]string{}
	}
	labels[MediaTypeKey] = MediaType
	labels[ManifestsKey] = ManifestsDir + "/"
	labels[MetadataKey] = MetadataDir + "/"
	labels[PackageKey] = b.Package
	for key, value := range map[string]string{ChannelsKey: strings.Join(b.Channels, ","), DefaultChannelKey: b.DefaultChannel} {
		labels[key] = value
		if value == "" {
			delete(labels, key)
		}
	}
	if _, tested := b.Extras[ScorecardFile]; tested && labels[TestConfigKey] == "" {
		labels[TestMediaTypeKey], labels[TestConfigKey] = "scorecard+v1", TestsDir+"/"
	}
	return labels
}

// SplitChannels splits a comma-separated list of channels.
func SplitChannels(list string) []string {
	var channels []string
	for channel := range strings.SplitSeq(list, ",") {
		if channel = strings.TrimSpace(channel); channel != "" && !slices.Contains(channels, channel) {
			channels = append(channels, channel)
		}
	}
	return channels
}
