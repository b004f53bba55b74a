package live

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/cluster/podspec"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/rbac"
)

// accountVolume has a name that no volume of a pod can have.
const accountVolume = "service_account"

// account is the operator's way to the cluster: its service account's token, through a relay that sees each refusal,
// also one that the operator would not log. The relay adds no credentials.
type account struct {
	project    *project.Project
	cluster    *kube.Cluster
	report     *progress.Reporter
	dir        string
	kubeconfig string
	relay      *rest.Config
	shown      sync.Map

	mu              sync.Mutex
	namespace, name string
	renewAt         time.Time
}

// openAccount starts the relay, and keeps the token fresh, until ctx ends.
func (s *session) openAccount(ctx context.Context, p *project.Project) (*account, error) {
	a := &account{project: p, cluster: s.Cluster, report: s.Progress, dir: podspec.VolumeDir(s.dir, accountVolume), kubeconfig: filepath.Join(s.dir, "kubeconfig")}
	proxy, err := cluster.Proxy(rest.AnonymousClientConfig(s.Cluster.Config))
	if err != nil {
		return nil, err
	}
	proxy.ModifyResponse = a.inspect
	if a.relay, err = cluster.Relay(ctx, proxy); err != nil {
		return nil, err
	}
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.name != "" && time.Now().After(a.renewAt) {
			if err := a.renew(ctx); err != nil && ctx.Err() == nil {
				a.report.Warnf("%v", err)
			}
		}
	}, 30*time.Second)
	return a, nil
}

// become switches to the pod's service account.
func (a *account) become(ctx context.Context, pod *corev1.Pod) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.namespace == pod.Namespace && a.name == pod.Spec.ServiceAccountName && time.Now().Before(a.renewAt) {
		return nil
	}
	a.namespace, a.name, a.renewAt = pod.Namespace, pod.Spec.ServiceAccountName, time.Time{}
	if err := a.renew(ctx); err != nil {
		return err
	}
	return cluster.WriteKubeconfig(a.kubeconfig, a.name, a.namespace, a.relay, &api.AuthInfo{TokenFile: filepath.Join(a.dir, "token")})
}

func (a *account) renew(ctx context.Context) error {
	token, err := a.cluster.Core.ServiceAccounts(a.namespace).CreateToken(ctx, a.name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("get a token for service account %s/%s: %w", a.namespace, a.name, err)
	}
	if _, err := atomicfs.WriteFiles(a.dir, map[string][]byte{"token": []byte(token.Status.Token), "namespace": []byte(a.namespace)}); err != nil {
		return err
	}
	expiry := token.Status.ExpirationTimestamp.Time
	a.renewAt = expiry.Add(-time.Until(expiry) / 2)
	return nil
}

// inspect shows each refusal once, with what would allow the request.
func (a *account) inspect(response *http.Response) error {
	if response.StatusCode != http.StatusForbidden {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	var status metav1.Status
	// The answer is in JSON or protobuf, as the operator asked.
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, &status); err != nil {
		return nil
	}
	if denial, ok := rbac.ParseDenial(status.Message); ok {
		if _, seen := a.shown.LoadOrStore(denial.String(), true); !seen {
			a.report.Infof("Denied: %s%s", denial, advice(a.project, denial))
		}
	}
	return nil
}

func advice(p *project.Project, denial rbac.Denial) string {
	if p.Language() != "go" {
		return "\nTo allow it, add a rule to " + plugin.RoleFile(p) + "."
	}
	if markers := denial.Markers(); len(markers) > 0 {
		return "\nTo allow it, add this to the controller:\n  " + strings.Join(markers, "\n  ")
	}
	return ""
}

func (a *account) forgetDenials() { a.shown.Clear() }
