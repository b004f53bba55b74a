package catalog

import (
	_ "crypto/sha256" // digests are only valid if their algorithm is linked
	_ "crypto/sha512"
	"net/netip"
	"net/url"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
)

// repository is the verdict on an image reference without its tag and digest.
type repository struct {
	err error
	// trouble says why a cluster may be unable to pull from it.
	trouble string
}

const maxTagLength = 128

// checkImage parses a reference piece by piece, as most of a package's images
// share a few repositories.
func (k *checker) checkImage(image string) (repository, error) {
	name, sum, pinned := strings.Cut(image, "@")
	if pinned {
		if err := digest.Digest(sum).Validate(); err != nil {
			return repository{}, err
		}
	}
	if i := strings.LastIndexByte(name, ':'); i > strings.LastIndexByte(name, '/') {
		tag := name[i+1:]
		if name = name[:i]; len(tag) > maxTagLength || !IsServableName(strings.Replace(tag, "_", "0", 1)) {
			return repository{}, reference.ErrTagInvalidFormat
		}
	}
	repo, ok := k.repositories[name]
	if !ok {
		if k.repositories == nil {
			k.repositories = map[string]repository{}
		}
		repo = checkRepository(name)
		k.repositories[name] = repo
	}
	return repo, repo.err
}

func checkRepository(name string) repository {
	parsed, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return repository{err: err}
	}
	if !reference.IsNameOnly(parsed) {
		return repository{err: reference.ErrReferenceInvalidFormat}
	}
	host := (&url.URL{Host: reference.Domain(parsed)}).Hostname()
	address, _ := netip.ParseAddr(host)
	switch {
	case host == "docker.io" && !strings.Contains(name, "docker.io/"):
		return repository{trouble: "names no registry, so it is looked for on Docker Hub or refused; write the host before it"}
	case host == "localhost" || address.IsLoopback():
		return repository{trouble: "is on a loopback address, which a cluster takes to mean each node itself; use a registry that nodes can reach"}
	case host == "example.com":
		return repository{trouble: "is on example.com, a placeholder; name the registry that holds it"}
	}
	return repository{}
}
