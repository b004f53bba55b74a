package descriptors

import (
	"fmt"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/manifest"
)

func TestDisplayName(t *testing.T) {
	for name, want := range map[string]string{"ReadyReplicas": "Ready Replicas", "BaseURLs": "Base URLs", "IPv6": "IPv6", "OAuth2Proxy": "OAuth2 Proxy"} {
		if got := displayName(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestMergeKeepsHandWrittenEntriesInPlace(t *testing.T) {
	base, err := manifest.Parse("base", []byte(`{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: a},
  spec: {customresourcedefinitions: {owned: [{name: first}, {name: b, version: v1, kind: Old}, {name: third}]}}}`))
	if err != nil {
		t.Fatal(err)
	}
	if err := Merge(base[0], []v1alpha1.CRDDescription{{Name: "b", Version: "v1", Kind: "B"}, {Name: "c", Version: "v1", Kind: "C"}}, true); err != nil {
		t.Fatal(err)
	}
	owned, _, _ := unstructured.NestedSlice(base[0].Object, OwnedPath...)
	const want = "[map[name:first] map[kind:B name:b version:v1] map[name:third] map[kind:C name:c version:v1]]"
	if got := fmt.Sprint(owned); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
