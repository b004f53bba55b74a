package resolve

import (
	"fmt"
	"strings"

	ranges "github.com/Masterminds/semver/v3"
	"github.com/blang/semver/v4"
)

// Range is a version, or a range of versions, at which a user holds a package. The zero value holds any.
type Range struct {
	text        string
	constraints *ranges.Constraints
}

// ParseRange reads "1.2.3", "1.2.x", "~1.2", "^1", ">=1.2.0 <2.0.0" or alternatives joined by "||".
// A pre-release is in range only if the range names one. Empty text is any version.
func ParseRange(text string) (Range, error) {
	if text = strings.TrimSpace(text); text == "" {
		return Range{}, nil
	}
	constraints, err := ranges.NewConstraint(text)
	if err != nil {
		return Range{}, fmt.Errorf(`%q is not a version or range; write it as 1.2.3, 1.2.x or ">=1.2.0 <2.0.0"`, text)
	}
	return Range{text, constraints}, nil
}

// IsZero reports whether the range holds any version.
func (r Range) IsZero() bool { return r.constraints == nil }

// Contains reports whether the version is in range.
func (r Range) Contains(v semver.Version) bool {
	if r.IsZero() {
		return true
	}
	parsed, err := ranges.NewVersion(v.String())
	return err == nil && r.constraints.Check(parsed)
}

func (r Range) String() string { return r.text }
