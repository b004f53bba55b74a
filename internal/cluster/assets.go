package cluster

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"operon.dev/operon/internal/home"
)

// ControllersVariable, when "true", makes the kube-apiserver in Assets run the embedded cluster's controllers too.
const ControllersVariable = "OPERON_CONTROLLERS"

// Assets returns a directory for KUBEBUILDER_ASSETS, in which operon-cluster answers to etcd and kube-apiserver.
// It holds kubectl too if that is on PATH.
func Assets(h home.Home, options Options) (string, error) {
	if errUnsupported != nil {
		return "", errUnsupported
	}
	program, err := options.program()
	if err != nil {
		return "", err
	}
	links := map[string]string{"etcd": program, "kube-apiserver": program}
	if kubectl, err := exec.LookPath("kubectl"); err == nil {
		links["kubectl"] = kubectl
	}
	// Named for its targets, the directory never changes under a test that uses it.
	sum := sha256.Sum256([]byte(program + "\x00" + links["kubectl"]))
	dir := filepath.Join(h.Cache, "envtest", fmt.Sprintf("%x", sum[:6]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}
