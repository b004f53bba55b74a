package bundle

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// DockerfileName is the usual name of a bundle's Dockerfile.
const DockerfileName = "bundle.Dockerfile"

// Dockerfile returns a Dockerfile, to be saved as file, that builds the bundle from its directory dir.
// The build context is the file's own directory.
func (b *Bundle) Dockerfile(file, dir string) ([]byte, error) {
	context, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if dir, err = filepath.Rel(context, dir); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	out.WriteString("FROM scratch\n\n")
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
		from, to := path.Join(filepath.ToSlash(dir), name), "/"+name+"/"
		arguments := from + " " + to
		if !plainWord.MatchString(from + to) {
			list, _ := json.Marshal([]string{from, to})
			arguments = string(list)
		}
		fmt.Fprintf(&out, "COPY %s\n", arguments)
	}
	return out.Bytes(), nil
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
