package servable

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
)

// OpmImage is the image of upstream's opm, on which a Dockerfile builds unless told otherwise.
const OpmImage = "quay.io/operator-framework/opm:latest"

// Dockerfile describes a catalog image for a container tool to build.
type Dockerfile struct {
	// Dir is the catalog's directory within the build context.
	Dir string
	// Base may be "scratch", for an image with no server. Builder fills opm's cache.
	Base, Builder string
	Labels        map[string]string
}

// Text returns the Dockerfile.
func (d Dockerfile) Text() ([]byte, error) {
	base, builder := cmp.Or(d.Base, OpmImage), cmp.Or(d.Builder, OpmImage)
	for _, ref := range []string{base, builder} {
		if _, err := image.ParseReference(ref); err != nil {
			return nil, err
		}
	}
	text := fmt.Appendf(nil, `FROM %s AS builder
COPY [%s, "/configs"]
RUN ["/bin/opm", "serve", "/configs", "--cache-dir=/tmp/cache", "--cache-only"]

FROM %s
COPY --from=builder /configs /configs
COPY --from=builder /tmp/cache /tmp/cache
LABEL %s=/configs
`, builder, literal(d.Dir), base, catalog.ConfigsLabel)
	for _, key := range slices.Sorted(maps.Keys(d.Labels)) {
		text = fmt.Appendf(text, "LABEL %s=%s\n", literal(key), literal(d.Labels[key]))
	}
	if base == "scratch" {
		return append(text, "# With no server in the image, a CatalogSource needs spec.grpcPodConfig.extractContent: {catalogDir: /configs, cacheDir: /tmp/cache}\n"...), nil
	}
	return append(text, `ENTRYPOINT ["/bin/opm"]
CMD ["serve", "/configs", "--cache-dir=/tmp/cache"]
`...), nil
}

func literal(text string) string { return strings.ReplaceAll(strconv.Quote(text), "$", `\$`) }
