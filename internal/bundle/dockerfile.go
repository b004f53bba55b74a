package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// DockerfileName is the usual name of a bundle's Dockerfile.
const DockerfileName = "bundle.Dockerfile"

// Dockerfile says where a bundle's files are, relative to the build context.
type Dockerfile struct {
	// Dir holds metadata/ and tests/.
	Dir string
	// Manifests defaults to manifests/ in Dir, and Base to scratch.
	Manifests, Base string
}

// Dockerfile returns a Dockerfile that builds the bundle's image from its files.
func (b *Bundle) Dockerfile(layout Dockerfile) ([]byte, error) {
	var out bytes.Buffer
	fmt.Fprintf(&out, "FROM %s\n\n", dockerWord(cmp.Or(layout.Base, "scratch")))
	labels := b.Labels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if strings.ContainsAny(key+labels[key], "\r\n") {
			return nil, fmt.Errorf("annotation %q spans several lines, which a Dockerfile's label cannot; put it on one", key)
		}
		fmt.Fprintf(&out, "LABEL %s=%s\n", dockerWord(key), dockerWord(labels[key]))
	}
	out.WriteString("\n")
	copied := []string{ManifestsDir, MetadataDir}
	if _, tested := b.Extras[path.Join(b.TestsDir(), "config.yaml")]; tested {
		copied = append(copied, b.TestsDir())
	}
	for _, name := range copied {
		from, to := path.Join(filepath.ToSlash(layout.Dir), name), "/"+name+"/"
		if name == ManifestsDir {
			from = cmp.Or(filepath.ToSlash(layout.Manifests), from)
		}
		arguments := from + " " + to
		if !plainWord.MatchString(from + to) {
			list, _ := json.Marshal([]string{from, to})
			arguments = string(list)
		}
		fmt.Fprintf(&out, "COPY %s\n", arguments)
	}
	return out.Bytes(), nil
}

// BuildContext returns the directory that a bundle's Dockerfile goes in, and the bundle's directory as seen from there.
// That is the working directory if the bundle lies in it, and otherwise the bundle's parent.
func BuildContext(dir string) (context, relative string, err error) {
	working, err := os.Getwd()
	if err != nil {
		return "", "", err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", "", err
	}
	if relative, err := filepath.Rel(working, dir); err == nil && filepath.IsLocal(relative) {
		return ".", relative, nil
	}
	return filepath.Dir(dir), filepath.Base(dir), nil
}

var (
	plainWord    = regexp.MustCompile(`^[\w.,/:+@-]+$`)
	dockerEscape = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`)
)

func dockerWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + dockerEscape.Replace(text) + `"`
}
