package registry

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/klog/v2"

	"operon.dev/operon/internal/atomicfs"
)

const (
	digestHeader    = "Docker-Content-Digest"
	maxManifestSize = 4 << 20
)

// manifestStore gives a disk to the manifests that the protocol handler holds only in memory.
// It records each accepted write, and repeats them all at the next start.
type manifestStore struct {
	dir      string
	protocol http.Handler
	writing  sync.Mutex
}

// record is the stored form of one tag or digest.
type record struct {
	Path      string `json:"path"`
	MediaType string `json:"mediaType"`
	Manifest  []byte `json:"manifest"`
}

func openManifests(dir string, protocol http.Handler) (*manifestStore, error) {
	s := &manifestStore{dir: dir, protocol: protocol}
	files, err := fs.Glob(os.DirFS(dir), "*.json")
	if err != nil {
		return nil, err
	}
	var pending []record
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			return nil, err
		}
		var r record
		if err := json.Unmarshal(data, &r); err != nil {
			klog.ErrorS(err, "Skipping a damaged manifest; push its image again", "file", filepath.Join(dir, file))
			continue
		}
		pending = append(pending, r)
	}
	// An index is accepted only after the manifests that it lists.
	for before := -1; len(pending) != before; {
		before = len(pending)
		pending = slices.DeleteFunc(pending, func(r record) bool {
			return s.ask(http.MethodPut, r.Path, r.MediaType, r.Manifest).Code == http.StatusCreated
		})
	}
	return s, nil
}

func (s *manifestStore) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if !isManifest(request.URL.Path) || request.Method != http.MethodPut && request.Method != http.MethodDelete {
		s.protocol.ServeHTTP(w, request)
		return
	}
	manifest, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxManifestSize))
	if err != nil {
		refuse(w, http.StatusBadRequest, "MANIFEST_INVALID", fmt.Sprintf("read a manifest of at most %d bytes: %v", maxManifestSize, err))
		return
	}
	r := record{Path: request.URL.Path, MediaType: request.Header.Get("Content-Type"), Manifest: manifest}

	s.writing.Lock()
	defer s.writing.Unlock()
	response := s.ask(request.Method, r.Path, r.MediaType, r.Manifest)
	switch response.Code {
	case http.StatusCreated:
		// The digest outlives the tag, which may move.
		byDigest := r
		byDigest.Path = path.Dir(r.Path) + "/" + response.Header().Get(digestHeader)
		if err = errors.Join(s.save(byDigest), s.save(r)); err != nil {
			// Or the next push would find the manifest here and skip it, and a restart would lose it.
			s.ask(http.MethodDelete, byDigest.Path, "", nil)
			s.ask(http.MethodDelete, r.Path, "", nil)
		}
	case http.StatusAccepted:
		err = os.Remove(s.file(r))
	}
	if err != nil {
		refuse(w, http.StatusInternalServerError, "UNKNOWN", err.Error())
		return
	}
	maps.Copy(w.Header(), response.Header())
	w.WriteHeader(response.Code)
	_, _ = response.Body.WriteTo(w)
}

func (s *manifestStore) ask(method, path, mediaType string, body []byte) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	s.protocol.ServeHTTP(response, &http.Request{
		Method: method,
		URL:    &url.URL{Path: path},
		Header: http.Header{"Content-Type": {mediaType}},
		Body:   io.NopCloser(bytes.NewReader(body)),
	})
	return response
}

func (s *manifestStore) save(r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfs.WriteFile(s.file(r), data, 0o600)
}

// file is named by a hash because tags differ by letter case, which some file systems ignore.
func (s *manifestStore) file(r record) string {
	return filepath.Join(s.dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(r.Path))))
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"errors": []map[string]string{{"code": code, "message": message}}})
}
