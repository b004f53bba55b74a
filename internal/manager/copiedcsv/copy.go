package copiedcsv

import (
	"context"
	"fmt"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
)

// copyOf returns what readers show of a CSV. It leaves out all that tells how the operator runs.
func copyOf(original *v1alpha1.ClusterServiceVersion) *v1alpha1.ClusterServiceVersion {
	copied := &v1alpha1.ClusterServiceVersion{
		Name:        original.Name,
		Labels:      install.Merged(original.Labels, map[string]string{install.CopiedFromLabel: original.Namespace}),
		Annotations: install.Merged(original.Annotations),
		Spec:        original.Spec,
		Status: v1alpha1.ClusterServiceVersionStatus{
			Phase: original.Status.Phase, Reason: v1alpha1.CSVReasonCopied, LastTransitionTime: original.Status.LastTransitionTime,
			Message: fmt.Sprintf("The operator is running in %s but is managing this namespace", original.Namespace),
		},
	}
	for _, component := range install.ComponentLabels(original) {
		delete(copied.Labels, component)
	}
	for _, key := range []string{install.TargetNamespacesAnnotation, install.PropertiesAnnotation, corev1.LastAppliedConfigAnnotation} {
		delete(copied.Annotations, key)
	}
	copied.Spec.InstallStrategy.StrategySpec = v1alpha1.StrategyDetailsDeployment{DeploymentSpecs: []v1alpha1.StrategyDeploymentSpec{}}
	copied.Spec.WebhookDefinitions, copied.Spec.RelatedImages = nil, nil
	return copied
}

// sync brings the copies in some namespaces up to date, and stamps them.
func (r *reconciler) sync(ctx context.Context, key types.NamespacedName, namespaces []string, stamps map[string]stamp) error {
	if len(namespaces) == 0 {
		return nil
	}
	original := &v1alpha1.ClusterServiceVersion{} // The cache lacks its description and icon.
	if err := r.Direct.Get(ctx, key, original); err != nil {
		return client.IgnoreNotFound(err)
	}
	want := copyOf(original)
	versions := make([]string, len(namespaces))
	err := owned.Parallel(len(namespaces), func(i int) (err error) {
		if versions[i], err = r.write(ctx, namespaces[i], want); err != nil {
			return fmt.Errorf("copy %s to namespace %s: %w", key, namespaces[i], err)
		}
		return nil
	})
	for i, version := range versions {
		if version != "" {
			stamps[namespaces[i]] = stamp{version, original.ResourceVersion}
		}
	}
	return err
}

// write returns the copy's resource version, or "" if another CSV has its name.
func (r *reconciler) write(ctx context.Context, namespace string, want *v1alpha1.ClusterServiceVersion) (string, error) {
	live := &v1alpha1.ClusterServiceVersion{}
	err := r.Direct.Get(ctx, types.NamespacedName{Namespace: namespace, Name: want.Name}, live)
	switch {
	case apierrors.IsNotFound(err):
		live = want.DeepCopy()
		live.Namespace, live.Status = namespace, v1alpha1.ClusterServiceVersionStatus{}
		err = r.Direct.Create(ctx, live)
	case err != nil, originalOf(live) != originalOf(want):
		return "", err
	case install.Hash([]any{live.Labels, live.Annotations, live.Spec}) != install.Hash([]any{want.Labels, want.Annotations, want.Spec}):
		fresh := want.DeepCopy()
		live.Labels, live.Annotations, live.Spec = fresh.Labels, fresh.Annotations, fresh.Spec
		err = r.Direct.Update(ctx, live)
	}
	if err == nil && !equality.Semantic.DeepEqual(live.Status, want.Status) {
		live.Status = *want.Status.DeepCopy()
		err = r.Direct.Status().Update(ctx, live)
	}
	if err != nil {
		return "", err
	}
	return live.ResourceVersion, nil
}
