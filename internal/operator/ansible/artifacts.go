package ansible

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const latestArtifact = "latest"

// artifact holds what one run prints, where users of ansible-operator look for it.
type artifact struct {
	*os.File
	job string
}

func (r *reconciler) artifactDir(resource types.NamespacedName) string {
	return filepath.Join(os.TempDir(), "ansible-operator", "runner", r.watch.Group, r.watch.Version, r.watch.Kind, resource.Namespace, resource.Name)
}

// newArtifact also removes the oldest of a resource's artifacts, so that keep are left.
func (r *reconciler) newArtifact(resource types.NamespacedName, keep int) (artifact, error) {
	dir, job := filepath.Join(r.artifactDir(resource), "artifacts"), strconv.FormatInt(time.Now().UnixNano(), 10)
	// The output holds whatever tasks return, Secrets too.
	if err := os.MkdirAll(filepath.Join(dir, job), 0o700); err != nil {
		return artifact{}, err
	}
	entries, err := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() == latestArtifact || e.Name() == job })
	for _, old := range entries[:max(0, len(entries)-(keep-1))] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, old.Name())))
	}
	latest := filepath.Join(dir, latestArtifact)
	if err := errors.Join(err, os.RemoveAll(latest), os.Symlink(job, latest)); err != nil {
		return artifact{}, err
	}
	file, err := os.OpenFile(filepath.Join(dir, job, "stdout"), os.O_RDWR|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	return artifact{file, job}, err
}

func (r *reconciler) removeArtifacts(resource types.NamespacedName) {
	_ = os.RemoveAll(r.artifactDir(resource))
}

// printing keeps the outputs of runs apart.
var printing sync.Mutex

// printOutput prints all that a run has printed, if the environment asks for it.
func (r *reconciler) printOutput(a artifact) {
	debug, _ := strconv.ParseBool(os.Getenv("ANSIBLE_DEBUG_LOGS"))
	if verbosity, _ := strconv.Atoi(os.Getenv("ANSIBLE_VERBOSITY")); r.Output == nil || !debug && verbosity <= 0 {
		return
	}
	printing.Lock()
	defer printing.Unlock()
	if _, err := a.Seek(0, io.SeekStart); err == nil {
		_, _ = io.Copy(r.Output, a.File)
	}
}
