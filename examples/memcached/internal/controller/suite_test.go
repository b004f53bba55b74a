package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	cachev1alpha1 "example.com/memcached/api/v1alpha1"
	// +kubebuilder:scaffold:imports
)

const configDir = "../../config"

var (
	// admin may do anything. Tests use it to set things up and to look.
	admin client.Client
	// operatorConfig may do only what config/rbac/role.yaml allows in every namespace.
	operatorConfig *rest.Config
)

func TestMain(m *testing.M) {
	utilruntime.Must(cachev1alpha1.AddToScheme(scheme.Scheme))
	// +kubebuilder:scaffold:scheme
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	// Under `operon test` this turns on garbage collection, namespace deletion and workloads with simulated pods.
	utilruntime.Must(os.Setenv("OPERON_CONTROLLERS", "true"))
	env := &envtest.Environment{
		CRDDirectoryPaths:        []string{configDir + "/crd/bases", configDir + "/crd/external"},
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: time.Minute,
	}
	defer func() { _ = env.Stop() }()
	adminConfig, err := env.Start()
	if err != nil {
		panic(fmt.Errorf("no API server; run the tests with `operon test`: %w", err))
	}
	admin, err = client.New(adminConfig, client.Options{})
	utilruntime.Must(err)
	utilruntime.Must(grantRole("operator"))
	user, err := env.AddUser(envtest.User{Name: "operator"}, adminConfig)
	utilruntime.Must(err)
	operatorConfig = user.Config()
	m.Run()
}

func grantRole(user string) error {
	file, err := os.ReadFile(configDir + "/rbac/role.yaml")
	if err != nil {
		return err
	}
	role := &rbacv1.ClusterRole{}
	if err := yaml.Unmarshal(file, role); err != nil {
		return err
	}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
	}
	return errors.Join(admin.Create(context.Background(), role), admin.Create(context.Background(), binding))
}

// operator is a manager that watches one test's own namespace. A request that it is denied fails the test.
type operator struct {
	ctrl.Manager
	t         *testing.T
	ctx       context.Context
	namespace string
}

func newOperator(t *testing.T) *operator {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	if err := admin.Create(t.Context(), namespace); err != nil {
		t.Fatal(err)
	}
	ctx, fail := context.WithCancelCause(t.Context())
	restConfig := rest.CopyConfig(operatorConfig)
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper { return denials{next, fail} })
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace.Name: {}}},
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		t.Fatal(err)
	}
	return &operator{mgr, t, ctx, namespace.Name}
}

// start runs controllers until the test ends.
func (op *operator) start(setups ...func(ctrl.Manager) error) {
	for _, setup := range setups {
		if err := setup(op.Manager); err != nil {
			op.t.Fatal(err)
		}
	}
	stopped := make(chan error)
	go func() { stopped <- op.Start(op.ctx) }()
	op.t.Cleanup(func() {
		if err := <-stopped; err != nil {
			op.t.Error(err)
		}
		if cause := context.Cause(op.ctx); cause != context.Canceled {
			op.t.Error(cause)
		}
	})
}

// eventually waits until check returns nil.
func (op *operator) eventually(check func() error) {
	op.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if op.ctx.Err() != nil || time.Now().After(deadline) {
			op.t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

type denials struct {
	next http.RoundTripper
	fail context.CancelCauseFunc
}

func (d denials) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusForbidden {
		body, _ := io.ReadAll(response.Body)
		d.fail(fmt.Errorf("the operator was denied %s %s: %q", request.Method, request.URL.Path, body))
	}
	return response, err
}
