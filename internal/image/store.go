package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
)

const (
	// keepPushed is how long the store remembers an image after its push. One that waits is kept for good.
	keepPushed = 14 * 24 * time.Hour
	// sweepInterval is also the age below which a blob may belong to a save that is still running.
	sweepInterval = 10 * time.Minute
	// lookupTimeout bounds the question whether a registry has something newer, so that working offline stays quick.
	lookupTimeout = 5 * time.Second
)

// store keeps blobs/sha256/HEX, as an OCI layout does, and one file under tags/ for each tag.
type store struct{ dir string }

type tagRecord struct {
	Tag string `json:"tag"`
	// Saved is the digest built here, and Pushed the one last pushed from here. If they differ, Saved waits.
	Saved  string `json:"saved,omitempty"`
	Pushed string `json:"pushed,omitempty"`
}

func (r tagRecord) waits() bool { return r.Saved != "" && r.Saved != r.Pushed }

func newStore(h home.Home) store {
	if h.Data == "" {
		return store{}
	}
	return store{filepath.Join(h.Data, "images")}
}

// Save keeps a in the local store under the tag ref, where the client's other methods find it.
func (c *Client) Save(ref string, a Artifact) error {
	parsed, err := c.parse(ref)
	if err = cmp.Or(err, CheckTag(ref)); err != nil {
		return err
	}
	if c.store.dir == "" {
		return fmt.Errorf("there is no local store to keep %s in", ref)
	}
	digest, err := a.Digest()
	if err != nil {
		return err
	}
	if err := WalkBlobs(a, func(blob Blob) error { return writeBlob(c.store.blobDir(), blob) }); err != nil {
		return fmt.Errorf("store %s: %w", ref, err)
	}
	return c.store.edit(parsed, func(record *tagRecord) { record.Saved = digest.String() })
}

// Stored returns the digest that was last saved or pushed from this home under the tag ref. It asks no registry.
func Stored(h home.Home, ref string) (digest string, ok bool) {
	parsed, err := ParseReference(ref)
	if err != nil {
		return "", false
	}
	record, _ := newStore(h).record(parsed) // An unreadable record names nothing.
	if record.Saved != "" {
		return record.Saved, true
	}
	return record.Pushed, record.Pushed != ""
}

// PushStored pushes the image that [Client.Save] kept under the tag from, to the tag to.
func (c *Client) PushStored(ctx context.Context, from, to string) (pinned string, err error) {
	parsed, err := c.parse(from)
	if err != nil {
		return "", err
	}
	record, err := c.store.record(parsed)
	if err != nil {
		return "", err
	}
	if from == to && record.Pushed != "" && !record.waits() {
		published, err := c.Published(ctx, to)
		switch {
		case err == nil && published.String() == record.Pushed:
			return Pin(to, published), nil
		case err == nil:
			return "", fmt.Errorf("%s was pushed from here before, and the registry has since been given a newer image (%s); build again to replace that", to, published)
		case !errors.Is(err, ErrNotFound):
			return "", err
		}
	}
	if record.Saved == "" {
		return "", fmt.Errorf("%s is not in the local store: build it first, with --tag %[1]s", from)
	}
	artifact, err := c.store.artifact(record.Saved)
	if err != nil {
		return "", fmt.Errorf("%s is damaged in the local store; build it again: %w", from, err)
	}
	return c.Push(ctx, to, artifact)
}

// waiting returns what the store holds for ref, or nil if the registry is to be asked instead.
func (c *Client) waiting(ctx context.Context, ref string) (Artifact, error) {
	parsed, err := c.parse(ref)
	if err != nil || c.store.dir == "" {
		return nil, err
	}
	if _, pinned := parsed.(name.Digest); pinned {
		artifact, err := c.store.artifact(parsed.Identifier())
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return artifact, err
	}
	record, err := c.store.record(parsed)
	if err != nil || record.Saved == "" {
		return nil, err
	}
	lookup := ctx
	if record.waits() {
		var cancel context.CancelFunc
		lookup, cancel = context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
	}
	published, err := c.Published(lookup, ref)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil && published.String() == record.Saved:
	case !record.waits():
		return nil, err
	case errors.Is(err, ErrNotFound), err == nil && published.String() == record.Pushed:
		c.options.Progress.Infof("Using %s from the local store; it is not pushed yet.", ref)
	case err != nil:
		c.options.Progress.Infof("Using %s from the local store; it is not pushed yet, and its registry could not be asked for a newer one.", ref)
	case c.sameContent(ctx, record.Saved, Pin(ref, published)):
		return nil, nil
	default:
		return nil, fmt.Errorf("%s names two images, and either may be the newer: one built here and never pushed, and another in the registry. "+
			"Run 'operon push %[1]s' to publish the local one, or choose by digest:\n  local:    %[2]s@%[3]s\n  registry: %[2]s@%[4]s",
			ref, Repository(ref), record.Saved, published)
	}
	return c.store.artifact(record.Saved)
}

// sameContent recognises a stored image that Docker or Podman pushed, and compressed anew on the way.
func (c *Client) sameContent(ctx context.Context, saved, published string) bool {
	configOf := func(a Artifact, err error) (config v1.Hash) {
		if img, single := a.(v1.Image); single && err == nil {
			config, _ = img.ConfigName() // The zero hash equals nothing below.
		}
		return config
	}
	local := configOf(c.store.artifact(saved))
	return local != v1.Hash{} && local == configOf(c.Fetch(ctx, published))
}

// notePush makes the registry the authority for ref: whatever waited under that tag is now out of date.
func (s store) notePush(ref name.Reference, digest v1.Hash) error {
	if _, tagged := ref.(name.Tag); !tagged || s.dir == "" {
		return nil
	}
	return s.edit(ref, func(record *tagRecord) {
		if record.Pushed = digest.String(); record.waits() {
			record.Saved = ""
		}
	})
}

func (s store) blobDir() string { return filepath.Join(s.dir, "blobs", "sha256") }

func (s store) recordPath(ref name.Reference) string {
	return filepath.Join(s.dir, "tags", fmt.Sprintf("%x.json", sha256.Sum256([]byte(ref.Name()))))
}

func (s store) artifact(digest string) (Artifact, error) {
	hash, err := v1.NewHash(digest)
	if err != nil {
		return nil, err
	}
	return blobsIn(s.blobDir()).Artifact(hash)
}

func (s store) record(ref name.Reference) (record tagRecord, err error) {
	if s.dir == "" {
		return record, nil
	}
	if err = readJSON(s.recordPath(ref), &record); errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	return record, err
}

func (s store) edit(ref name.Reference, change func(*tagRecord)) error {
	record, _ := s.record(ref) // A damaged record is replaced.
	record.Tag = ref.Name()
	change(&record)
	if err := writeJSON(s.recordPath(ref), record); err != nil {
		return err
	}
	s.sweep()
	return nil
}

// sweep drops the records of old pushes and the blobs that no record needs. It does what it can and reports nothing.
func (s store) sweep() {
	if !sweepIsDue(s.dir) {
		return
	}
	needed := map[string]bool{}
	records, _ := filepath.Glob(filepath.Join(s.dir, "tags", "*.json"))
	for _, file := range records {
		var record tagRecord
		if readJSON(file, &record) != nil {
			return
		}
		if !record.waits() && olderThan(file, keepPushed) {
			_ = os.Remove(file)
		} else if artifact, err := s.artifact(record.Saved); err == nil {
			if WalkBlobs(artifact, func(blob Blob) error { needed[blob.Digest.Hex] = true; return nil }) != nil {
				return
			}
		}
	}
	removeOldExcept(s.blobDir(), sweepInterval, needed)
}

func sweepIsDue(dir string) bool {
	stamp := filepath.Join(dir, "swept")
	return olderThan(stamp, sweepInterval) && os.WriteFile(stamp, []byte("\n"), 0o644) == nil
}

// olderThan is also true of a file that does not exist.
func olderThan(file string, age time.Duration) bool {
	info, err := os.Stat(file)
	return err != nil || time.Since(info.ModTime()) > age
}

func touch(file string) error { return os.Chtimes(file, time.Time{}, time.Now()) }

func blobsIn(dir string) Blobs {
	return func(digest v1.Hash) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, digest.Hex)) }
}

func writeBlob(dir string, blob Blob) error {
	file := filepath.Join(dir, blob.Digest.Hex)
	if info, err := os.Stat(file); err == nil && info.Size() == blob.Size {
		return touch(file)
	}
	return atomicfs.Write(file, 0o644, blob.CopyTo)
}

func removeOldExcept(dir string, age time.Duration, needed map[string]bool) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if file := filepath.Join(dir, entry.Name()); !needed[entry.Name()] && olderThan(file, age) {
			_ = os.Remove(file)
		}
	}
}

func readJSON(file string, value any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged; remove it: %w", file, err)
	}
	return nil
}

func writeJSON(file string, value any) error {
	return atomicfs.Write(file, 0o644, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}
