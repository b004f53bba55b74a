package live

import (
	"bytes"
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/deploy"
)

// supports tells whether an object is one that the operator needs when it runs outside the cluster.
func supports(object manifest.Object) bool {
	return object.GroupVersionKind().Group == rbacv1.GroupName ||
		slices.Contains([]string{"CustomResourceDefinition", "Namespace", "ServiceAccount", "ConfigMap", "Secret"}, object.GetKind())
}

// prunes tells which kinds this command removes once they have left the manifests. The rest may belong to a deployment that was scaled to zero.
func prunes(kind schema.GroupKind) bool {
	return kind.Group == rbacv1.GroupName || kind.Group == admissionv1.GroupName && strings.HasSuffix(kind.Kind, "WebhookConfiguration")
}

// callers returns the webhooks that the operator serves.
func (o Options) callers(m *deploy.Manifests) []deploy.Caller {
	return slices.DeleteFunc(m.Callers(), func(c deploy.Caller) bool {
		return o.NoWebhooks || c.Object.GetKind() == "APIService" || !deploy.Selects(c.Service, m.Operator)
	})
}

func keepNeeded(m *deploy.Manifests, callers []deploy.Caller) {
	m.Keep(func(object manifest.Object) bool {
		return supports(object) || slices.ContainsFunc(callers, func(c deploy.Caller) bool { return c.Object.Unstructured == object.Unstructured })
	})
}

// Plan returns what Run would apply, by the manifests as they are. It changes neither the cluster nor a file.
func Plan(ctx context.Context, p *project.Project, o Options) ([]kube.Change, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	m, err := deploy.Load(p, "")
	if err != nil {
		return nil, err
	}
	target, err := deploy.Locate(ctx, o.Cluster, m, o.Namespace)
	if err != nil {
		return nil, err
	}
	if err := deploy.RefuseRival(ctx, o.Cluster, m, deploy.AsProcess); err != nil {
		return nil, err
	}
	keepNeeded(m, o.callers(m))
	return install(ctx, target, m, true)
}

func install(ctx context.Context, target *deploy.Target, m *deploy.Manifests, dryRun bool) ([]kube.Change, error) {
	changes, err := target.Apply(ctx, m, dryRun)
	if err != nil {
		return changes, err
	}
	pruned, err := target.Prune(ctx, m, prunes, dryRun)
	return append(changes, pruned...), err
}

// prepare puts on the cluster what the operator needs there, and works out how to start it.
func (s *session) prepare(ctx, serving context.Context, b *built) (next recipe, changes []kube.Change, err error) {
	m := b.manifests
	target, err := deploy.Locate(ctx, s.Cluster, m, s.Namespace)
	if err != nil {
		return next, nil, err
	}
	if s.leave == nil {
		if err := deploy.RefuseRival(ctx, s.Cluster, m, deploy.AsProcess); err != nil {
			return next, nil, err
		}
	}
	certificates := m.TakeCertificates()
	callers := s.callers(m)
	// This is what stays on the cluster afterwards: nothing in it leads to this machine.
	lasting := *m
	lasting.Objects = nil
	for _, object := range m.Objects {
		if supports(object) {
			lasting.Objects = append(lasting.Objects, object.Clone())
		}
	}
	if len(callers) > 0 && s.webhooks == nil {
		if s.webhooks, err = s.openWebhooks(ctx); err != nil {
			return next, nil, err
		}
		s.keys = s.webhooks.keys
	}
	pod, err := podOf(m)
	if err != nil {
		return next, nil, err
	}
	for _, caller := range callers {
		if err := s.webhooks.receive(serving, caller, pod); err != nil {
			return next, nil, err
		}
	}
	keepNeeded(m, callers)

	wanted, err := manifest.Marshal(slices.Concat(m.Objects, m.ExternalCRDs)...)
	if err != nil {
		return next, nil, err
	}
	if !bytes.Equal(wanted, s.applied) {
		if err := s.createExternalCRDs(ctx, m); err != nil {
			return next, nil, err
		}
		s.applied, s.leave = nil, func(ctx context.Context) error {
			_, err := install(ctx, target, &lasting, false)
			return err
		}
		if changes, err = install(ctx, target, m, false); err != nil {
			return next, changes, err
		}
		s.applied = wanted
	}
	if s.account == nil {
		if s.account, err = s.openAccount(serving, b.project); err != nil {
			return next, changes, err
		}
	}
	if err := s.account.become(ctx, pod); err != nil {
		return next, changes, err
	}
	next, err = s.recipe(ctx, b, pod, certificates)
	return next, changes, err
}

// createExternalCRDs stands in for other operators on the embedded cluster. On a real one, their CRDs are theirs to install.
func (s *session) createExternalCRDs(ctx context.Context, m *deploy.Manifests) error {
	if !s.embedded {
		return nil
	}
	absent, err := deploy.Absent(ctx, s.Cluster, m.ExternalCRDs)
	if err == nil {
		_, err = s.Cluster.ApplyAll(ctx, absent, false)
	}
	return err
}
