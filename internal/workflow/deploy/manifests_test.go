package deploy_test

import (
	"slices"
	"strings"
	"testing"

	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/workflow/deploy"
)

const (
	hookFiles = `-- config/default/hooks.yaml --
apiVersion: v1
kind: Service
metadata: {name: hooks, namespace: system}
spec: {selector: {control-plane: controller-manager}, ports: [{port: 443, targetPort: 9443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: hooks
  annotations: {}
webhooks:
- name: v.example.org
  clientConfig: {service: {name: hooks, namespace: system}}
-- config/default/manager_args_patch.yaml --
- {op: add, path: /spec/template/spec/volumes, value: [{name: v, secret: {secretName: serving}}]}
- {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: [{name: v, mountPath: /tmp/k8s-webhook-server/serving-certs}]}
`
	certificate = `---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: cert, namespace: system}
spec: {secretName: issued, dnsNames: [SERVICE_NAME.SERVICE_NAMESPACE.svc, other.widgets-system.svc]}
`
)

func withWebhook(t *testing.T) projecttest.Project {
	p := projecttest.Existing(t, "go/v4")
	p.Unpack(hookFiles)
	p.Edit("config/default/kustomization.yaml", "- ../crd\n- ../rbac\n", "- hooks.yaml\n")
	return p
}

func TestTakeCertificates(t *testing.T) {
	const hooks, hosts = "config/default/hooks.yaml", "widgets-hooks.moved widgets-hooks.moved.svc widgets-hooks.moved.svc.cluster.local"
	for _, test := range []struct {
		name string
		edit func(projecttest.Project)
		want string
	}{
		{"the mounted Secret", func(projecttest.Project) {}, "moved/serving " + hosts},
		{"cert-manager's", func(p projecttest.Project) {
			p.Write(hooks, p.Read(hooks)+certificate)
			p.Edit(hooks, "annotations: {}", "annotations: {cert-manager.io/inject-ca-from: widgets-system/widgets-cert}")
		}, "moved/issued other.moved.svc " + hosts},
		{"OpenShift makes it", func(p projecttest.Project) {
			p.Edit(hooks, "annotations: {}", `annotations: {service.beta.openshift.io/inject-cabundle: "true"}`)
		}, ""},
		{"the manifests have their own authority", func(p projecttest.Project) {
			p.Edit(hooks, "clientConfig: {", "clientConfig: {caBundle: b3du, ")
		}, ""},
		{"the Secret holds something else", func(p projecttest.Project) {
			p.Edit("config/default/manager_args_patch.yaml", "/tmp/k8s-webhook-server/serving-certs", "/etc/database")
		}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := withWebhook(t)
			test.edit(p)
			m, err := deploy.Load(p.Project, "")
			if err != nil {
				t.Fatal(err)
			}
			m.MoveTo("moved")
			var got []string
			for _, c := range m.TakeCertificates() {
				got = append(append(got, c.Namespace+"/"+c.Secret), c.Hosts...)
				if len(c.Callers) != 1 || len(c.Callers[0].Object.GetAnnotations()) > 0 {
					t.Errorf("callers: %v", c.Callers)
				}
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestInstallerHoldsNoKeyUnlessAsked(t *testing.T) {
	p := withWebhook(t)
	for embed, want := range map[bool][2]string{false: {"inject-ca-from: widgets-system/widgets-serving", "tls.key"}, true: {"tls.key", "cert-manager"}} {
		data, err := deploy.Installer(p.Project, deploy.InstallerOptions{EmbedCertificates: embed})
		if err != nil || !strings.Contains(string(data), want[0]) || strings.Contains(string(data), want[1]) {
			t.Errorf("embed %v: want %q and no %q, got %v:\n%s", embed, want[0], want[1], err, data)
		}
	}
}

func TestChartTouchesOnlyItsOwnFiles(t *testing.T) {
	p := withWebhook(t)
	p.Edit("config/default/hooks.yaml", "annotations: {}", `annotations: {note: "{{ .Values.image }}"}`)
	write := func() (*deploy.Chart, error) {
		return deploy.WriteChart(p.Project, deploy.ChartOptions{Version: "v1.0.0"})
	}
	if _, err := write(); err != nil {
		t.Fatal(err)
	}
	const hooks = "templates/validatingwebhookconfiguration-widgets-hooks.yaml"
	p.Holds("dist/chart/"+hooks, `{{ "{{" }} .Values.image }}`)
	if chart, err := write(); err != nil || len(chart.Written)+len(chart.Removed) > 0 {
		t.Errorf("a second run: %v, %v", chart, err)
	}

	p.Write("dist/chart/templates/mine.yaml", "mine")
	p.Edit("config/default/kustomization.yaml", "- hooks.yaml\n", "")
	if chart, err := write(); err != nil || !slices.Contains(chart.Removed, hooks) || p.Has("dist/chart/"+hooks) {
		t.Errorf("without the webhook: %v, %v", chart, err)
	}
	p.Holds("dist/chart/templates/mine.yaml", "mine")

	p.Write("dist/chart/values.yaml", "mine")
	if _, err := write(); err == nil || !strings.Contains(err.Error(), "values.yaml was not generated") {
		t.Errorf("with the user's values: %v", err)
	}
	p.Holds("dist/chart/values.yaml", "mine")
}
