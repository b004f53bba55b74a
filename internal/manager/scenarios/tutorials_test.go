package scenarios

import (
	"net"
	"slices"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/owned"
)

// These are the manifests that published tutorials have people apply to OLM.

func TestTutorialWithTheStockNamespace(t *testing.T) {
	t.Parallel()
	n := space{managertest.Shared(t).In(t, "operators")}
	doo := bundletest.New(t, "doo", "0.0.1", bundletest.Channels("alpha"), bundletest.CRD("cache.example.com", "Doo", "v1"),
		bundletest.YAML("{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: ClusterRole, metadata: {name: doo-metrics-reader}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}"))
	c := n.Catalog("doo").Add(doo)
	c.Push()
	n.kubectlApply(`
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: doo-operator, namespace: operators}
spec: {sourceType: grpc, image: "` + c.Tag() + `"}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: doo-subscription, namespace: operators}
spec: {channel: alpha, name: doo, source: doo-operator, sourceNamespace: operators}`)
	equal(t, "targets", n.succeeded("doo.v0.0.1").Annotations[install.TargetNamespacesAnnotation], "")
	n.kubectlApply("{apiVersion: cache.example.com/v1, kind: Doo, metadata: {name: doo-sample, namespace: default}, spec: {foo: bar}}")

	own := n.another()
	own.kubectlApply(`{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: mine}, status: {lastUpdated: "2020-10-07T13:44:54Z", namespaces: [""]}}`)
	await(own, "mine", func(g *operatorsv1.OperatorGroup) bool { return slices.Equal(g.Status.Namespaces, []string{""}) })
}

func TestTutorialWithAnAddressAndAnOldGroup(t *testing.T) {
	t.Parallel()
	n := space{managertest.Shared(t).BareNamespace(t)}
	c := n.Catalog("served")
	for _, version := range []string{"0.0.7", "0.0.8"} {
		c.Add(bundletest.New(t, "svt-app-operator", version, bundletest.Channels("alpha"), bundletest.CRD("app.test.com", "SVT", "v1alpha1")))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	n.Must(err)
	go func() { _ = registry.Serve(t.Context(), listener, c.Catalog) }()
	n.kubectlApply(`
apiVersion: operators.coreos.com/v1alpha2
kind: OperatorGroup
metadata: {name: myog, generation: 2, annotations: {olm.providedAPIs: SVT.v1alpha1.app.test.com}}
spec: {selector: {}, targetNamespaces: [` + n.Name + `]}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: installed-custom, labels: {csc-owner-name: installed-custom, csc-owner-namespace: openshift-marketplace}}
spec: {address: "` + listener.Addr().String() + `", displayName: Custom Operators, icon: {base64data: "", mediatype: ""}, publisher: Custom, sourceType: grpc}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: svt-app-operator}
spec: {channel: alpha, installPlanApproval: Automatic, name: svt-app-operator, source: installed-custom, sourceNamespace: ` + n.Name + `, startingCSV: svt-app-operator.v0.0.8}`)
	equal(t, "targets", n.succeeded("svt-app-operator.v0.0.8").Annotations[install.TargetNamespacesAnnotation], n.Name)
	await(n, "myog", func(g *operatorsv1.OperatorGroup) bool {
		return g.Annotations[install.ProvidedAPIsAnnotation] == "SVT.v1alpha1.app.test.com"
	})
}

// The playbook subscribes before there is a group, waits for the CRD, and later deletes three objects with no pause.
func TestTutorialWithAnotherGlobalNamespace(t *testing.T) {
	n := alone(t)
	marketplace := n.another()
	n.Options.GlobalCatalogNamespace = marketplace.Name
	n.restart(nil)
	defer func() {
		n.Options.GlobalCatalogNamespace = ""
		n.restart(nil)
	}()
	marketplace.Publish(bundletest.New(t, "example-operator", "0.1.13", bundletest.Channels("alpha"),
		bundletest.InstallModes(v1alpha1.InstallModeTypeOwnNamespace), bundletest.CRD("test.example.com", "ExampleConfig", "v1beta1")))
	n.kubectlApply(`
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: example-operator}
spec: {channel: alpha, installPlanApproval: Automatic, name: example-operator, source: catalog, sourceNamespace: ` + marketplace.Name + `}`)
	n.kubectlApply("{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: example-operator}, spec: {targetNamespaces: [" + n.Name + "]}}")
	const name = "example-operator.v0.1.13"
	crd := await(n, "exampleconfigs.test.example.com", owned.Established)
	n.succeeded(name)

	n.uninstall(name)
	n.Delete(crd)
	n.nothingLeft(name)
	gone[install.CRD](n, crd.Name)
	absent[csv](n, name)
}
