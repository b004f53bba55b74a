package generate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// WriteOptions says which parts of a bundle directory to write. Metadata includes bundle.Dockerfile.
type WriteOptions struct {
	Manifests, Metadata bool
	// KeepMetadata leaves annotations and a Dockerfile that exist as they are.
	KeepMetadata bool
}

// Written lists the files that changed.
type Written struct {
	Changed []string `json:"written,omitempty"`
	Removed []string `json:"removed,omitempty"`
	Notices []Notice `json:"-"`
}

// Write brings the directory up to date with a bundle that was generated over it.
// Files that people wrote stay as they are; so do the comments and other keys of annotations.yaml.
func (e *Existing) Write(b *bundle.Bundle, options WriteOptions) (Written, error) {
	var written Written
	files, err := e.files(b, options)
	if err != nil {
		return written, err
	}
	changed, err := atomicfs.WriteFiles(e.dir, files)
	if err != nil {
		return written, err
	}
	for _, name := range changed {
		written.Changed = append(written.Changed, filepath.Join(e.dir, name))
	}
	if options.Manifests {
		for _, name := range e.stale(files) {
			if err := os.Remove(filepath.Join(e.dir, name)); err != nil {
				return written, err
			}
			written.Removed = append(written.Removed, filepath.Join(e.dir, name))
		}
	}
	if options.Metadata {
		err = e.writeDockerfile(b, options, &written)
	}
	return written, err
}

func (e *Existing) files(b *bundle.Bundle, options WriteOptions) (map[string][]byte, error) {
	generated := *b
	generated.Objects = slices.DeleteFunc(slices.Clone(b.Objects), e.holds)
	generated.Dependencies, generated.Properties = nil, nil // these only ever come from the directory itself
	render := generated.Files
	if !options.Manifests {
		render = generated.MetadataFiles
	}
	files, err := render()
	if err != nil {
		return nil, err
	}
	if !options.Metadata {
		delete(files, bundle.AnnotationsFile)
	}
	current := e.metadata.Origin.AnnotationsFile
	if !options.Metadata || current == "" {
		return files, nil
	}
	delete(files, bundle.AnnotationsFile)
	if options.KeepMetadata {
		return files, nil
	}
	name := bundle.MetadataDir + "/" + filepath.Base(current)
	if files[name], err = updateAnnotations(e.metadata.Origin.Files[current], e.metadata.Annotations, b.Labels()); err != nil {
		return nil, manifest.Source{File: current}.Errorf("%w", err)
	}
	return files, nil
}

// updateAnnotations edits an annotations file in place, keeping its order and comments.
func updateAnnotations(data []byte, have, want map[string]string) ([]byte, error) {
	text, err := manifest.Text(data)
	if err != nil {
		return nil, err
	}
	root, mapping, err := annotationsNode(text)
	if err != nil {
		return nil, err
	}
	// A key stands twice once a Makefile has appended it again to a file that kept it.
	if maps.Equal(have, want) && len(mapping.Content) == 2*len(want) {
		return data, nil
	}
	missing := maps.Clone(want)
	var pairs []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if value, wanted := missing[pair[0].Value]; wanted {
			if pair[1].Value != value {
				pair[1].SetString(value)
			}
			pairs = append(pairs, pair...)
			delete(missing, pair[0].Value)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(missing)) {
		var name, value yaml.Node
		name.SetString(key)
		value.SetString(missing[key])
		pairs = append(pairs, &name, &value)
	}
	mapping.Content = pairs
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

func annotationsNode(text []byte) (root, mapping *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		root = &yaml.Node{}
		if err := decoder.Decode(root); err != nil {
			return nil, nil, fmt.Errorf("find the key annotations: %w", err)
		}
		for pair := range slices.Chunk(root.Content[0].Content, 2) {
			if strings.EqualFold(pair[0].Value, "annotations") {
				return root, pair[1], nil
			}
		}
	}
}

func (e *Existing) writeDockerfile(b *bundle.Bundle, options WriteOptions, written *Written) error {
	context, dir, err := bundle.BuildContext(e.dir)
	if err != nil {
		return err
	}
	file := filepath.Join(context, bundle.DockerfileName)
	current, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if current != nil && options.KeepMetadata {
		return nil
	}
	if options.KeepMetadata && e.metadata.Annotations != nil {
		b = e.metadata
	}
	next, err := b.Dockerfile(bundle.Dockerfile{Dir: dir})
	if err != nil || bytes.Equal(current, next) {
		return err
	}
	number := 0
	for line := range strings.Lines(string(current)) {
		number++
		line = strings.TrimSpace(line)
		instruction, _, _ := strings.Cut(strings.Replace(line, "COPY ./", "COPY ", 1), "=")
		if line != "" && line[0] != '#' && !strings.Contains(line, "operators.operatorframework.io.") && !bytes.Contains(next, []byte(instruction)) {
			written.Notices = append(written.Notices, Notice{
				Source:  manifest.Source{File: file, Line: number},
				Message: fmt.Sprintf("dropped %q; put labels in %s, or keep the file with --overwrite=false", line, bundle.AnnotationsFile),
			})
		}
	}
	written.Changed = append(written.Changed, file)
	return atomicfs.WriteFile(file, next, 0o644)
}
