package install

import (
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/bundle"
)

// The kinds that an install is made of, besides what a bundle ships.
var (
	CSVKind                = v1alpha1.SchemeGroupVersion.WithKind(bundle.CSVKind)
	CRDKind                = apiextensionsv1.SchemeGroupVersion.WithKind(bundle.CRDKind)
	DeploymentKind         = appsv1.SchemeGroupVersion.WithKind("Deployment")
	ServiceKind            = corev1.SchemeGroupVersion.WithKind("Service")
	SecretKind             = corev1.SchemeGroupVersion.WithKind("Secret")
	ServiceAccountKind     = corev1.SchemeGroupVersion.WithKind("ServiceAccount")
	RoleKind               = rbacv1.SchemeGroupVersion.WithKind("Role")
	RoleBindingKind        = rbacv1.SchemeGroupVersion.WithKind("RoleBinding")
	ClusterRoleKind        = rbacv1.SchemeGroupVersion.WithKind("ClusterRole")
	ClusterRoleBindingKind = rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding")
	ValidatingWebhookKind  = admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration")
	MutatingWebhookKind    = admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration")
	APIServiceKind         = schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
)
