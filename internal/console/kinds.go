package console

import (
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// The kinds that pages depend on.
var (
	catalogSourceKind = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.CatalogSourceKind)
	subscriptionKind  = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.SubscriptionKind)
	installPlanKind   = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.InstallPlanKind)
	csvKind           = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.ClusterServiceVersionKind)
	operatorGroupKind = operatorsv1.GroupVersion.WithKind(operatorsv1.OperatorGroupKind)
	deploymentKind    = appsv1.SchemeGroupVersion.WithKind("Deployment")
	podKind           = corev1.SchemeGroupVersion.WithKind("Pod")
	eventKind         = corev1.SchemeGroupVersion.WithKind("Event")
)
