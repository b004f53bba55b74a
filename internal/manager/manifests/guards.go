package manifests

import (
	"fmt"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// guards keep people from using the manager's rights as their own. The manager builds pods and webhooks from a live CSV
// and a Subscription's config, so whoever writes those must be allowed to make the same things directly.
func guards() []client.Object {
	const deployments = `authorizer.group('apps').resource('deployments').namespace(request.namespace).check('create').allowed()`
	unchanged := func(path string) string {
		return fmt.Sprintf("(oldObject != null && dyn(object).%[1]s == dyn(oldObject).%[1]s)", path)
	}
	webhooks := func(kind v1alpha1.WebhookAdmissionType, verb, group, resource string) admissionv1.Validation {
		return needs("a ClusterServiceVersion with a "+string(kind), verb+" "+resource,
			fmt.Sprintf("!dyn(object).?spec.?webhookdefinitions.orValue([]).exists(w, w.type == '%s')", kind),
			unchanged("?spec.?webhookdefinitions"), may(verb, group, resource))
	}
	return append(
		guard("clusterserviceversions",
			// Annotations are copied to the pods, where injectors act on them.
			needs("a ClusterServiceVersion", "create deployments in its namespace", deployments,
				"("+unchanged("?spec")+" && "+unchanged("metadata.?annotations")+")"),
			webhooks(v1alpha1.ValidatingAdmissionWebhook, "create", admissionv1.GroupName, "validatingwebhookconfigurations"),
			webhooks(v1alpha1.MutatingAdmissionWebhook, "create", admissionv1.GroupName, "mutatingwebhookconfigurations"),
			webhooks(v1alpha1.ConversionWebhook, "update", "apiextensions.k8s.io", "customresourcedefinitions"),
			needs("a ClusterServiceVersion that owns API services", "create apiservices",
				"size(dyn(object).?spec.?apiservicedefinitions.?owned.orValue([])) == 0",
				unchanged("?spec.?apiservicedefinitions"), may("create", "apiregistration.k8s.io", "apiservices")),
		),
		guard("subscriptions",
			needs("a Subscription with spec.config", "create deployments in its namespace",
				"!dyn(object).?spec.?config.hasValue()", "("+unchanged("?spec.?config")+" && "+unchanged("?spec.?name")+")", deployments),
		)...)
}

func may(verb, group, resource string) string {
	return fmt.Sprintf("authorizer.group('%s').resource('%s').check('%s').allowed()", group, resource, verb)
}

// needs lets a write pass if any of the CEL expressions holds.
func needs(what, right string, anyOf ...string) admissionv1.Validation {
	return admissionv1.Validation{
		Expression: strings.Join(anyOf, " || "), Reason: new(metav1.StatusReasonForbidden),
		Message: "to write " + what + " you need the right to " + right + ", since the lifecycle manager would do so for you",
	}
}

func guard(resource string, validations ...admissionv1.Validation) []client.Object {
	meta := metav1.ObjectMeta{Name: resource + ".operon.dev"}
	return []client.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail), Validations: validations,
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				APIGroups:  []string{v1alpha1.GroupName}, APIVersions: []string{"*"}, Resources: []string{resource},
			}}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}
