package image

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ParseReference checks that ref has the form [HOST[:PORT]/]NAME[:TAG][@DIGEST].
func ParseReference(ref string, options ...name.Option) (name.Reference, error) {
	parsed, err := name.ParseReference(ref, options...)
	if err != nil || strings.Contains(ref, "//") {
		return nil, fmt.Errorf("%q is not an image reference: write HOST/NAME:TAG or HOST/NAME@sha256:DIGEST, with NAME in lower case and no scheme", withoutLogin(ref))
	}
	return parsed, nil
}

// loginPattern matches USER:PASSWORD@ before a host. After a tag, an @ is followed by a digest instead.
var loginPattern = regexp.MustCompile(`^((?:\w+://)?[^/:@]*):.*@`)

// withoutLogin keeps a password that was written into an address out of messages.
func withoutLogin(address string) string {
	name, digest, pinned := strings.Cut(address, "@sha256:")
	if pinned {
		digest = "@sha256:" + digest
	}
	return loginPattern.ReplaceAllString(name, "$1:***@") + digest
}

// CheckTag returns an error unless ref can name a new image.
func CheckTag(ref string) error {
	parsed, err := ParseReference(ref)
	if _, pinned := parsed.(name.Digest); pinned {
		return fmt.Errorf("cannot name a new image %s: give a tag in place of the digest", ref)
	}
	return err
}

// ParseNamespace checks a place for repositories, HOST[:PORT][/PATH], and returns it without a final slash.
func ParseNamespace(namespace string) (string, error) {
	namespace = strings.TrimSuffix(namespace, "/")
	host, _, _ := strings.Cut(namespace, "/")
	_, err := ParseReference(namespace + "/name:tag")
	// Without a host it would mean Docker Hub, where a slip of the hand should not publish anything.
	if err != nil || strings.HasPrefix(host, ".") || !strings.ContainsAny(host, ".:") && host != "localhost" {
		return "", fmt.Errorf("%q is not a registry: write HOST[:PORT][/PATH] in lower case, such as quay.io/team", withoutLogin(namespace))
	}
	return namespace, nil
}

// Repository returns ref without its tag and digest, spelled as it was.
func Repository(ref string) string {
	ref, _, _ = strings.Cut(ref, "@")
	if colon := strings.LastIndex(ref, ":"); colon > strings.LastIndex(ref, "/") {
		return ref[:colon]
	}
	return ref
}

// Pin returns the reference to digest in ref's repository.
func Pin(ref string, digest v1.Hash) string {
	return Repository(ref) + "@" + digest.String()
}

// Mirror says that the images under Source, a registry, namespace or repository, are also found under each
// of Mirrors. It is an entry of an ImageDigestMirrorSet, and applies to tags as well.
type Mirror struct {
	Source  string   `json:"source"`
	Mirrors []string `json:"mirrors"`
}

// FullName returns ref's repository as container runtimes spell it, such as docker.io/library/busybox.
func FullName(ref name.Reference) string {
	registry := ref.Context().RegistryStr()
	if registry == name.DefaultRegistry {
		registry = "docker.io"
	}
	return registry + "/" + ref.Context().RepositoryStr()
}

// Suffix returns ref's "@digest" or ":tag".
func Suffix(ref name.Reference) string {
	if _, ok := ref.(name.Digest); ok {
		return "@" + ref.Identifier()
	}
	return ":" + ref.Identifier()
}

// locations lists where to look for ref: the mirrors, of the most specific rule first, and then ref itself.
func locations(ref name.Reference, rules []Mirror) []string {
	var found []string
	for _, rule := range slices.SortedStableFunc(slices.Values(rules), func(a, b Mirror) int { return cmp.Compare(len(b.Source), len(a.Source)) }) {
		if rest, ok := strings.CutPrefix(FullName(ref), rule.Source); ok && (rest == "" || rest[0] == '/') {
			for _, mirror := range rule.Mirrors {
				found = append(found, mirror+rest+Suffix(ref))
			}
		}
	}
	return append(found, ref.String())
}

// Pinned returns the reference to a, by digest, in ref's repository.
func Pinned(ref string, a Artifact) (string, error) {
	digest, err := a.Digest()
	return Pin(ref, digest), err
}
