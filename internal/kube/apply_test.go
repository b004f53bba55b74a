package kube_test

import (
	"testing"

	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

func TestAnEmptySpecIsApplied(t *testing.T) {
	shared := clustertest.Shared(t)
	cluster, err := kube.New(shared.Config)
	if err != nil {
		t.Fatal(err)
	}
	cluster.Namespace = shared.Namespace(t)
	objects, err := manifest.Parse("", []byte(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: blanks.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Blank, plural: blanks}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}}]
---
apiVersion: example.com/v1
kind: Blank
metadata: {name: sample}
spec:
  # Add fields here
`))
	if err == nil {
		_, err = cluster.ApplyAll(t.Context(), objects, false)
	}
	if err != nil {
		t.Fatal(err)
	}
}
