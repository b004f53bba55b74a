package suites

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	validationerrors "github.com/operator-framework/api/pkg/validation/errors"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/validate"
)

// External runs a program with a bundle's directory as its argument. It must print one ManifestResult as JSON.
func External(program string, stderr io.Writer) validate.Suite {
	return func(ctx context.Context, b *bundle.Bundle) (validate.Findings, error) {
		dir := b.Origin.Location
		if inBundleDir := b.Origin.ImageLabels == nil && b.Origin.AnnotationsFile != ""; !inBundleDir {
			var err error
			if dir, err = os.MkdirTemp("", "operon-bundle-"); err != nil {
				return nil, err
			}
			defer os.RemoveAll(dir)
			files, err := b.FilesAsRead()
			if err != nil {
				return nil, err
			}
			if _, err := atomicfs.WriteFiles(dir, files); err != nil {
				return nil, err
			}
		}
		cmd := exec.CommandContext(ctx, program, dir)
		cmd.Stderr = stderr
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("run the validator %s: %w", program, err)
		}
		var result validationerrors.ManifestResult
		if err := json.Unmarshal(out, &result); err != nil {
			return nil, fmt.Errorf("the validator %s must print one ManifestResult as JSON: %w", program, err)
		}
		return Optional{Name: filepath.Base(program)}.findings(b, result), nil
	}
}
