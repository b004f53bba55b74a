package validate

import (
	"compress/gzip"
	"encoding/base64"
	"maps"
	"path"
	"slices"
	"strings"

	quickgzip "github.com/klauspost/compress/gzip"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// format checks the files as such. A bundle that was made in memory has none yet.
func (c *checker) format() {
	for _, file := range c.Origin.Ignored {
		c.fail("stray-file", place{source: manifest.Source{File: file}}, "this is no manifest but stands among them; move it out of the directory")
	}
	first := map[string]manifest.Object{}
	for _, object := range c.Manifests() {
		file := object.Source.File
		if other, shared := first[file]; shared && c.Origin.Files[file] != nil {
			c.fail("several-objects", in(object, ""), "%s shares a file with %s, and OLM and opm read only one object from each; give it a file of its own", object, other)
			continue
		}
		first[file] = object
	}
	if c.Origin.AnnotationsFile != "" {
		c.annotations()
		c.imageLabels()
	}
	c.size()
}

func (c *checker) inAnnotation(key string) place {
	return place{manifest.Source{File: c.Origin.AnnotationsFile}, "annotations[" + key + "]"}
}

func (c *checker) annotations() {
	want := c.Labels()
	for _, key := range []string{bundle.MediaTypeKey, bundle.ManifestsKey, bundle.MetadataKey} {
		have := c.Annotations[key]
		if key != bundle.MediaTypeKey && have != "" {
			have = strings.TrimPrefix(path.Clean("/"+have), "/") + "/"
		}
		if have != want[key] {
			c.fail("annotation", c.inAnnotation(key), "%s is %q; set it to %s", key, c.Annotations[key], want[key])
		}
	}
	if listed := c.Annotations[bundle.ChannelsKey]; len(c.Channels) > 0 && listed != want[bundle.ChannelsKey] {
		c.warn("annotation", c.inAnnotation(bundle.ChannelsKey), "opm splits the channels %q at commas and tidies nothing; write %s", listed, want[bundle.ChannelsKey])
	}
	if _, set := c.Annotations[bundle.DefaultChannelKey]; set && c.DefaultChannel == "" {
		c.fail("annotation", c.inAnnotation(bundle.DefaultChannelKey), "the default channel is empty; name one or remove the line")
	}
	if file := c.Origin.AnnotationsFile; path.Base(file) != path.Base(bundle.AnnotationsFile) {
		c.warn("annotation", place{source: manifest.Source{File: file}}, "OLM finds annotations only in a file of one exact name; rename this to %s", bundle.AnnotationsFile)
	}
}

func (c *checker) imageLabels() {
	if c.Origin.ImageLabels == nil {
		return
	}
	for _, key := range []string{bundle.MediaTypeKey, bundle.PackageKey, bundle.ChannelsKey, bundle.DefaultChannelKey} {
		if label := c.Origin.ImageLabels[key]; label != c.Annotations[key] {
			c.warn("image-label", c.inAnnotation(key), "the image's label %s is %q, unlike this annotation; rebuild it with `operon bundle build`", key, label)
		}
	}
}

// olmSizeLimit is the size of a ConfigMap, in which OLM keeps each manifest gzipped and in base64.
const olmSizeLimit = 1 << 20

func (c *checker) size() {
	const warnAt = olmSizeLimit * 85 / 100
	files := slices.Collect(maps.Values(c.Origin.Files))
	// Compressing as OLM does is slow, and most bundles are small enough with none or with the quickest.
	if packedSize(files, func(data []byte) int { return len(data) }) <= warnAt || packedSize(files, quickSize) <= warnAt {
		return
	}
	const remedy = "; shorten the CRDs' descriptions or the icon (Operon's manager has no such limit)"
	switch size := packedSize(files, gzippedSize); {
	case size > olmSizeLimit:
		c.fail("size", c.inCSV(""), "the bundle takes %d KiB compressed, and OLM can unpack 1024"+remedy, size>>10)
	case size > warnAt:
		c.warn("size", c.inCSV(""), "the bundle takes %d KiB compressed, close to the 1024 that OLM can unpack"+remedy, size>>10)
	}
}

func packedSize(files [][]byte, sizeOf func([]byte) int) (total int) {
	for _, data := range files {
		total += base64.StdEncoding.EncodedLen(sizeOf(data))
	}
	return total
}

func quickSize(data []byte) int {
	var size byteCounter
	writer, _ := quickgzip.NewWriterLevel(&size, quickgzip.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return int(size)
}

func gzippedSize(data []byte) int {
	var size byteCounter
	writer := gzip.NewWriter(&size)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return int(size)
}

type byteCounter int

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}
