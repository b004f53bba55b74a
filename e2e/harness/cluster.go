package harness

import (
	"os"
	"strings"
	"sync"
	"testing"

	"operon.dev/operon/internal/kube"
)

const (
	kubeconfigVariable = "OPERON_TEST_KUBECONFIG"
	registryVariable   = "OPERON_TEST_REGISTRY"
)

// Real tells whether the tests run against a real cluster.
func Real() bool { return os.Getenv(kubeconfigVariable) != "" }

var shared struct {
	sync.Mutex
	user   *User
	remove func()
}

// Main runs a package's tests and then stops the cluster that they shared.
func Main(m *testing.M) {
	m.Run()
	if shared.remove != nil {
		shared.remove()
	}
}

// SharedUser returns a user in an empty directory whose current context is a running cluster that the package's
// tests share. Tests keep apart by using their own project names, API groups and namespaces.
func SharedUser(t testing.TB) *User {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.user == nil {
		shared.user, shared.remove = newUser(t)
	}
	user := shared.user.in(t)
	if !Real() {
		user.Operon("cluster", "up")
	}
	return user
}

// Cluster returns a client for the user's current context.
func (u *User) Cluster() *kube.Cluster {
	u.T.Helper()
	kube.Quiet()
	cluster, err := kube.Connect(kube.Options{Kubeconfig: u.Kubeconfig})
	u.Must(err)
	return cluster
}

// Registry returns the host of the cluster's registry. Commands that use it need --use-http.
func (u *User) Registry() string {
	u.T.Helper()
	if Real() {
		return os.Getenv(registryVariable)
	}
	return strings.TrimSpace(u.Run("sh", "-c", `eval "$(operon cluster env)" && echo "$REGISTRY"`))
}

// Up starts 'operon up' on the cluster under test.
func (u *User) Up(args ...string) *Process {
	u.T.Helper()
	if Real() {
		args = append([]string{"--context", u.Cluster().Context, "--registry", u.Registry(), "--use-http"}, args...)
	}
	return u.Start("operon", append([]string{"up"}, args...)...)
}

// Down starts 'operon down' on the cluster under test.
func (u *User) Down(args ...string) *Process {
	u.T.Helper()
	if Real() {
		args = append([]string{"--context", u.Cluster().Context}, args...)
	}
	return u.Start("operon", append([]string{"down"}, args...)...)
}

// InstallManager makes sure that the lifecycle manager runs on the user's current context.
func (u *User) InstallManager() {
	u.T.Helper()
	shared.Lock()
	defer shared.Unlock()
	u.Operon("olm", "install", "--registry", u.Registry(), "--use-http")
}
