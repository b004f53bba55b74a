package generate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/generate"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac"
)

// base returns a base CSV with further fields in its spec.
func base(annotations, spec string) string {
	return `{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: doo.v0.0.0, annotations: {` + annotations + `}},
spec: {displayName: Doo, installModes: [{type: AllNamespaces, supported: true}], ` + spec + `}}`
}

// operator returns the Deployment with further fields in its container and pod.
func operator(container, pod string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: doo, namespace: built}, spec: {selector: {matchLabels: {app: doo}},
template: {metadata: {labels: {app: doo}}, spec: {serviceAccountName: doo, containers: [{name: manager, image: "r.example/doo:1", ` + container + `}], ` + pod + `}}}}`
}

func crd(plural, more string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.example.com},
spec: {group: example.com, scope: Namespaced, names: {plural: %[1]ss, kind: %s}, %s
versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}, {name: v0, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}`,
		plural, strings.ToUpper(plural), more)
}

func role(kind, name, metadata, resource string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s, %s}, rules: [{apiGroups: [""], resources: [%s], verbs: [get]}]}`,
		kind, name, metadata, resource)
}

func binding(kind, roleKind, name string, accounts ...string) string {
	subjects := ""
	for _, account := range accounts {
		subjects += "{kind: ServiceAccount, namespace: built, name: " + account + "},"
	}
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: "%[3]s"}, roleRef: {kind: %[2]s, name: "%[3]s"}, subjects: [%s]}`,
		kind, roleKind, name, subjects)
}

const service = `{apiVersion: v1, kind: Service, metadata: {name: hooks, namespace: built}, spec: {selector: {app: doo}, ports: [{port: 443, targetPort: 9443}]}}`

func webhook(fields string) string {
	return `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hooks}, webhooks: [{name: v.example.com, ` + fields + `}]}`
}

const viaService = "clientConfig: {service: {name: hooks, path: /v}}"

func parse(t *testing.T, documents ...string) []manifest.Object {
	t.Helper()
	objects, err := manifest.Parse("in.yaml", []byte(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

// run generates a bundle, which must be valid and the same on a second run. It returns the warnings as text.
func run(t *testing.T, options generate.Options, documents ...string) (*bundle.Bundle, string) {
	t.Helper()
	options.Package, options.Version = "doo", "1.0.0"
	objects := parse(t, documents...)
	b, notices, err := generate.Generate(objects, options)
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Bundle(b).Err(); err != nil {
		t.Errorf("the bundle is not valid: %v", err)
	}
	again, _, _ := generate.Generate(objects, options)
	first, _ := b.Files()
	second, _ := again.Files()
	equal(t, first, second)
	var warnings strings.Builder
	for _, notice := range notices {
		if !notice.Routine {
			fmt.Fprintln(&warnings, notice)
		}
	}
	return b, warnings.String()
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func shipped(b *bundle.Bundle) (names []string) {
	for _, object := range b.Objects {
		names = append(names, object.String())
	}
	return names
}

func granted(permissions []v1alpha1.StrategyDeploymentPermissions) (grants []string) {
	for _, permission := range permissions {
		for _, rule := range permission.Rules {
			grants = append(grants, permission.ServiceAccountName+": "+rbac.Explain(rule))
		}
	}
	return grants
}

func TestAggregatedRolesReachTheCSV(t *testing.T) {
	b, _ := run(t, generate.Options{}, base("", ""), operator("", ""), binding("ClusterRoleBinding", "ClusterRole", "all", "doo"),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: all}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: doo}}]}}`,
		role("ClusterRole", "a", "labels: {part: doo}", "configmaps"),
		role("ClusterRole", "b", `labels: {part: doo, rbac.authorization.k8s.io/aggregate-to-view: "true"}`, "pods"),
		role("ClusterRole", "c", "labels: {part: other}", "secrets"))
	equal(t, []string{"doo: get configmaps", "doo: get pods"}, granted(b.CSV.Spec.InstallStrategy.StrategySpec.ClusterPermissions))
	equal(t, []string{"ClusterRole b", "ClusterRole c"}, shipped(b))
}

func TestRBACWorksInAnyNamespace(t *testing.T) {
	b, warnings := run(t, generate.Options{ExtraServiceAccounts: []string{"worker", "idle"}}, base("", ""), operator("", ""),
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: doo}, imagePullSecrets: [{name: pull}]}`,
		role("Role", "own", "", "leases"), binding("RoleBinding", "Role", "own", "doo", "worker"),
		role("ClusterRole", "shared", "", "pods"), binding("RoleBinding", "ClusterRole", "shared", "doo", "stranger"),
		binding("RoleBinding", "ClusterRole", "view", "doo"),
		binding("ClusterRoleBinding", "ClusterRole", "system:auth-delegator", "doo"))
	strategy := b.CSV.Spec.InstallStrategy.StrategySpec
	equal(t, true, strings.Count(warnings, "\n") == 1 && strings.Contains(warnings, "to stranger in namespace built"))
	equal(t, []string{"doo: get leases", "doo: get pods", "worker: get leases"}, granted(strategy.Permissions))
	equal(t, 2, len(granted(strategy.ClusterPermissions)))
	equal(t, "idle", strategy.Permissions[1].ServiceAccountName) // or OLM would not create it
	equal(t, "pull", strategy.DeploymentSpecs[0].Spec.Template.Spec.ImagePullSecrets[0].Name)
	equal(t, []string{"ClusterRole shared", "RoleBinding shared", "RoleBinding view"}, shipped(b))
	equal(t, "[map[kind:ServiceAccount name:stranger namespace:built]]", fmt.Sprint(b.Objects[1].Object["subjects"]))
	equal(t, "[map[kind:ServiceAccount name:doo]]", fmt.Sprint(b.Objects[2].Object["subjects"]))

	b, _ = run(t, generate.Options{}, base("", ""), operator("", ""), strings.Replace(binding("RoleBinding", "ClusterRole", "view", "doo"), "built", "system", 1))
	equal(t, "[map[kind:ServiceAccount name:doo]]", fmt.Sprint(b.Objects[0].Object["subjects"]))
}

func TestHandListedRelatedImagesAreKept(t *testing.T) {
	b, _ := run(t, generate.Options{}, base("", `relatedImages: [{name: a, image: "r.example/a:1"}]`), operator(`env: [
{name: RELATED_IMAGE_THE_B, value: "r.example/b:1"}, {name: RELATED_IMAGE_AGAIN, value: "r.example/a:1"}, {name: RELATED_IMAGE_A, value: "r.example/c:1"}]`, ""))
	equal(t, "[{a r.example/a:1} {the-b r.example/b:1} {doo-a r.example/c:1}]", related(b))
}

func related(b *bundle.Bundle) string {
	var entries []string
	for _, entry := range b.CSV.Spec.RelatedImages {
		entries = append(entries, "{"+entry.Name+" "+entry.Image+"}")
	}
	return fmt.Sprint(entries)
}

func TestDigestsReplaceEveryTag(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	b, _ := run(t, generate.Options{Pin: func(ref string) (string, error) { return image.Repository(ref) + digest, nil }},
		base(`containerImage: "r.example/doo:1", repository: "https://r.example/doo/tree:main"`, ""), crd("doo", ""),
		`{apiVersion: example.com/v1, kind: DOO, metadata: {name: s}, spec: {image: "r.example/operand:2"}}`,
		operator(`args: ["--helper=r.example/b:1", "--other=r.example/b:10"], env: [{name: RELATED_IMAGE_THE_B, value: "r.example/b:1"}]`, ""))
	equal(t, "[{the-b r.example/b} {manager r.example/doo} {operand-annotation r.example/operand}]", strings.ReplaceAll(related(b), digest, ""))
	container := b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0]
	equal(t, []string{"--helper=r.example/b" + digest, "--other=r.example/b:10"}, container.Args)
	equal(t, "r.example/b"+digest, container.Env[0].Value)
	equal(t, "r.example/doo"+digest, b.CSV.Annotations["containerImage"])
	equal(t, "https://r.example/doo/tree:main", b.CSV.Annotations["repository"])
	equal(t, true, strings.Contains(b.CSV.Annotations[bundle.ExamplesKey], "r.example/operand"+digest))
}

func TestWebhooksAndAPIs(t *testing.T) {
	const conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: hooks, namespace: built, port: 443}}}},"
	b, warnings := run(t, generate.Options{},
		base(`alm-examples: '[{"apiVersion": "example.com/v1", "kind": "BEE"}]'`, `customresourcedefinitions: {owned: [{name: doos.example.com, version: v1, kind: DOO, displayName: The Doo}]}`),
		operator("env: [{name: WATCH_NAMESPACE, value: built}]", ""), service, service, webhook(viaService), crd("doo", conversion), crd("bee", conversion),
		`{apiVersion: example.com/v1, kind: DOO, metadata: {name: s}}`, `{apiVersion: v1, kind: Namespace, metadata: {name: built}}`,
		`{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: self}}`)
	equal(t, "", warnings)
	var webhooks []string
	for _, w := range b.CSV.Spec.WebhookDefinitions {
		webhooks = append(webhooks, fmt.Sprint(w.GenerateName, " ", w.DeploymentName, " ", w.ContainerPort, w.TargetPort, w.ConversionCRDs))
	}
	equal(t, []string{"cbeesdoos.kb.io doo 443 9443 [bees.example.com doos.example.com]", "v.example.com doo 443 9443 []"}, webhooks)
	equal(t, []v1alpha1.CRDDescription{
		{Name: "doos.example.com", Version: "v1", Kind: "DOO", DisplayName: "The Doo"}, {Name: "bees.example.com", Version: "v1", Kind: "BEE"},
	}, b.CSV.Spec.CustomResourceDefinitions.Owned)
	examples, _ := b.Examples()
	equal(t, "[DOO s BEE ]", fmt.Sprint(examples))
	watched := b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0].Env[0]
	equal(t, "metadata.annotations['olm.targetNamespaces']", watched.ValueFrom.FieldRef.FieldPath)
	equal(t, "", b.OfKind("Service")[0].GetNamespace())
}

func TestWhatWouldNotTakeEffectIsNamed(t *testing.T) {
	plain := []string{base("", ""), operator("", "")}
	with := func(documents ...string) []string { return slices.Concat(plain, documents) }
	const certificate = `{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: c}, spec: {secretName: tls}}`
	for want, documents := range map[string][]string{
		"Issuer self: left out, as a bundle cannot carry": with(`{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: self}}`),
		"DOO s: left out, as no CRD":                      with(crd("doo", ""), `{apiVersion: example.com/v2, kind: DOO, metadata: {name: s}}`),
		"namespaceSelector of v.example.com":              with(service, webhook(viaService+", namespaceSelector: {matchLabels: {a: b}}")),
		"matchConditions of v.example.com":                with(service, webhook(viaService+", matchConditions: [{name: a, expression: b}]")),
		"which calls a URL":                               with(webhook(`clientConfig: {url: "https://example.com"}`)),
		"no Deployment is behind Service hooks":           with(webhook(viaService)),
		"annotations (example.com/role)":                  with(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: doo, annotations: {example.com/role: a}}}`),
		"only if the operator is installed in namespace":  with(binding("ClusterRoleBinding", "ClusterRole", "view", "doo")),
		"to typo in namespace built, which the bundle":    with(binding("ClusterRoleBinding", "ClusterRole", "view", "typo")),
		"and not in kube-system":                          with(role("Role", "r", "namespace: kube-system", "pods")),
		"it names hooks.built.svc":                        with(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {url: "https://hooks.built.svc"}}`),
		"containers[0].imagePullPolcy":                    {base("", ""), operator("imagePullPolcy: Always", "")},
		"Deployment doo: left out its annotations (a)":    {base("", ""), strings.Replace(operator("", ""), "namespace: built", "annotations: {a: b}", 1)},
		"cannot start without its Secret tls": {base("", ""), certificate,
			operator("volumeMounts: [{name: v, mountPath: /certs}]", "volumes: [{name: v, secret: {secretName: tls}}]")},
		"permission for doo to get pods": {operator("", ""),
			base("", `install: {spec: {permissions: [{serviceAccountName: doo, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}]}}`)},
		"its webhook old.example.com": {operator("", ""), base("", "webhookdefinitions: [{generateName: old.example.com}]")},
		"its description of gone":     {operator("", ""), base("", "customresourcedefinitions: {owned: [{name: gone}]}")},
		"its example Gone":            {operator("", ""), base(`alm-examples: '[{"kind": "Gone"}]'`, "")},
		"left out spec.minikube":      {operator("", ""), base("", "minikubeVersion: 1.30.0")},
		"there is no base CSV":        {operator("", "")},
		"hold no Deployment":          {base("", "")},
	} {
		if _, warnings := run(t, generate.Options{}, documents...); strings.Count(warnings, "\n") != 1 || !strings.Contains(warnings, want) {
			t.Errorf("want just one warning with %q, got:\n%s", want, warnings)
		}
	}
}

func TestAmbiguousInputIsRefused(t *testing.T) {
	for want, documents := range map[string][]string{
		"defined twice":   {role("Role", "r", "", "pods"), role("Role", "r", "", "secrets")},
		"would overwrite": {role("Role", "r", "namespace: a", "pods"), role("Role", "r", "namespace: b", "secrets")},
		"uses valueFrom":  {operator("env: [{name: RELATED_IMAGE_A, valueFrom: {}}]", "")},
		"not a JSON":      {base("alm-examples: '[oops'", "")},
	} {
		if _, _, err := generate.Generate(parse(t, documents...), generate.Options{Package: "doo"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
