// Package registry is the embedded cluster's image registry. It needs a password, and keeps its content on disk.
package registry

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// User is the name that goes with either password.
const User = "operon"

// Passwords give access to the registry.
type Passwords struct {
	Push string
	// Pull can only read.
	Pull string
}

// Registry serves the OCI distribution protocol.
type Registry struct {
	passwords Passwords
	manifests *manifestStore
}

// Open returns the registry whose content is in dir.
func Open(dir string, passwords Passwords) (*Registry, error) {
	blobDir := filepath.Join(dir, "blobs")
	if err := os.MkdirAll(blobDir, 0o700); err != nil {
		return nil, err
	}
	unfinished, _ := filepath.Glob(filepath.Join(blobDir, "upload-*"))
	for _, path := range unfinished {
		_ = os.Remove(path)
	}
	protocol := registry.New(
		registry.WithBlobHandler(blobs{registry.NewDiskBlobHandler(blobDir).(diskBlobs), blobDir}),
		registry.WithReferrersSupport(true),
		registry.Logger(log.New(io.Discard, "", 0)),
	)
	manifests, err := openManifests(filepath.Join(dir, "manifests"), protocol)
	return &Registry{passwords: passwords, manifests: manifests}, err
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_, password, _ := request.BasicAuth()
	is := func(want string) bool { return subtle.ConstantTimeCompare([]byte(password), []byte(want)) == 1 }
	reads := request.Method == http.MethodGet || request.Method == http.MethodHead
	switch {
	case is(r.passwords.Push), is(r.passwords.Pull) && reads:
		r.manifests.ServeHTTP(w, request)
	case is(r.passwords.Pull):
		refuse(w, http.StatusForbidden, "DENIED", "this login can only pull")
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="operon"`)
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "the embedded registry needs its login, which operon has under the OPERON_HOME of this cluster")
	}
}

// Digest returns the digest that a repository's tag points at, or "".
func (r *Registry) Digest(repository, tag string) string {
	response := r.manifests.ask(http.MethodHead, "/v2/"+repository+"/manifests/"+tag, "", nil)
	return response.Header().Get(digestHeader)
}

type diskBlobs interface {
	registry.BlobHandler
	registry.BlobPutHandler
	registry.BlobDeleteHandler
}

// blobs answers for a blob's size without hashing it again: it was verified as it was stored.
type blobs struct {
	diskBlobs
	dir string
}

func (b blobs) Stat(_ context.Context, _ string, hash v1.Hash) (int64, error) {
	info, err := os.Stat(filepath.Join(b.dir, hash.Algorithm, hash.Hex))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, registry.ErrNotFound
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// isManifest tells whether a request's path is /v2/REPOSITORY/manifests/REFERENCE.
func isManifest(path string) bool {
	elements := strings.Split(path, "/")
	return len(elements) >= 5 && elements[len(elements)-2] == "manifests"
}
