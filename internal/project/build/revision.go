package build

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// RevisionLabel names the commit that an image was built from. It ends in "-dirty" if the tree had changes.
const RevisionLabel = "org.opencontainers.image.revision"

// ErrNoRevision means that a directory is not under git, has no commit yet, or that git is not installed.
var ErrNoRevision = errors.New("no git commit")

// Revision is the state of a source directory in git.
type Revision struct {
	Commit string
	// Changes are the files that differ from the commit or are new, as `git status --short` shows them.
	Changes []string
}

// ReadRevision asks git about the repository that dir is in, leaving out changes to the paths, relative to dir, that are given.
func ReadRevision(ctx context.Context, dir string, except ...string) (Revision, error) {
	git := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-C", dir}, args...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
		}
		return strings.TrimRight(string(out), "\n"), nil
	}
	commit, err := git("rev-parse", "--verify", "HEAD")
	if err != nil {
		return Revision{}, fmt.Errorf("%w in %s (%w)", ErrNoRevision, dir, err)
	}
	prefix, err := git("rev-parse", "--show-prefix")
	if err != nil {
		return Revision{}, err
	}
	args := []string{"status", "--porcelain", "--untracked-files=normal", "--", ":/"}
	for _, path := range except {
		if path = filepath.Join(prefix, path); filepath.IsLocal(path) {
			args = append(args, ":(top,exclude,literal)"+path)
		}
	}
	status, err := git(args...)
	return Revision{Commit: commit, Changes: strings.FieldsFunc(status, func(r rune) bool { return r == '\n' })}, err
}

func (r Revision) String() string {
	if len(r.Changes) > 0 {
		return r.Commit + "-dirty"
	}
	return r.Commit
}
