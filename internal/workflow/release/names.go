package release

import (
	"strings"

	"github.com/blang/semver/v4"
)

// tagOf spells a version as a tag, in which "+" cannot stand.
func tagOf(version semver.Version) string {
	return "v" + strings.ReplaceAll(version.String(), "+", "_")
}

func versionOf(tag string) (semver.Version, bool) {
	text, prefixed := strings.CutPrefix(tag, "v")
	version, err := semver.Parse(strings.ReplaceAll(text, "_", "+"))
	return version, prefixed && err == nil
}

func (r *release) operatorRef() string {
	return r.Registry + "/" + r.Package + ":" + tagOf(r.version)
}

func (r *release) bundleRef(version semver.Version) string {
	return r.Registry + "/" + r.Package + "-bundle:" + tagOf(version)
}

func (r *release) catalogRef(tag string) string {
	return r.Registry + "/" + r.Package + "-catalog:" + tag
}

// asPulled renames an image of ours for clusters, and asPushed renames it for this machine.
func (r *release) asPulled(ref string) string { return moved(ref, r.Registry, r.PullRegistry) }

func (r *release) asPushed(ref string) string { return moved(ref, r.PullRegistry, r.Registry) }

func moved(ref, from, to string) string {
	if rest, ok := strings.CutPrefix(ref, from+"/"); ok {
		return to + "/" + rest
	}
	return ref
}
