package ansible

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/operator"
	"operon.dev/operon/internal/testenv"
)

const (
	succeeded = `"message":"Last reconciliation succeeded"`
	resting   = `"message":"Awaiting next reconciliation"`
)

func TestOperator(t *testing.T) {
	o := startOperator(t)
	for name, test := range map[string]func(space, *operatorProcess){
		"keys and braces arrive intact":                 func(s space, _ *operatorProcess) { testVariables(s, "Echo") },
		"keys and braces arrive intact with markUnsafe": func(s space, _ *operatorProcess) { testVariables(s, "MarkedEcho") },
		"a failed finalizer holds the resource":         testFinalizer,
		"own writes lead to no run but drift does":      testDependents,
		"failures and modules reach the status":         testStatus,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSpace(t), o)
		})
	}
}

func testVariables(s space, kind string) {
	const sum = "{{ 2 + 3 }}"
	resource := s.object(kind, "a", `spec:
  someText: "{{ 2 + 3 }}"
  ipv6_mode: dual
  allowedCIDRs: [10.0.0.0/8]
  annotations: {example.com/buildId: "7"}
  ansible_python_interpreter: /bin/false
  ansibleConnection: none`)
	resource.SetAnnotations(map[string]string{"note": sum})
	s.must(s.cluster.Create(s.Context(), resource))
	s.must(s.cluster.Status().Patch(s.Context(), resource, client.RawPatch(types.MergePatchType, []byte(`{"status":{"note":"`+sum+`"}}`))))
	s.patch(resource, `{"metadata":{"annotations":{"again":"yes"}}}`)
	copies := s.object("ConfigMap", "a", "")
	s.await(copies, `"status":"`+sum)
	got, _, _ := unstructured.NestedStringMap(copies.Object, "data")
	if want := map[string]string{
		"top": sum, "converted": sum, "spec": sum, "object": sum, "annotation": sum, "status": sum,
		"ipv6_mode": "dual", "allowedCIDRs": "10.0.0.0/8", "allowed_cid_rs": "10.0.0.0/8", "keys": "example.com/buildId",
	}; !maps.Equal(got, want) {
		s.Errorf("got  %v\nwant %v", got, want)
	}
	s.awaitEvent("ReservedName", "ansible_connection, ansible_python_interpreter")
}

func (s space) awaitEvent(reason, text string) {
	s.Helper()
	testenv.Eventually(s, func() error {
		var events corev1.EventList
		err := s.cluster.List(s.Context(), &events, client.InNamespace(s.name))
		for _, event := range events.Items {
			if event.Reason == reason && strings.Contains(event.Message, text) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("no event %s with %q among %v", reason, text, events.Items))
	})
}

func testFinalizer(s space, o *operatorProcess) {
	resource := s.create("Guard", "a", "")
	s.await(resource, "test.example.com/guard")
	s.must(s.cluster.Delete(s.Context(), resource))
	s.awaitEvent("Failed", `task "Wait for the marker" (playbooks/guard.yml:4)`)
	failed := o.runs(resource)
	testenv.Eventually(s, func() error {
		if o.runs(resource) == failed {
			return errors.New("the finalizer has not been tried again")
		}
		return nil
	})
	if text := s.await(resource, "deletionTimestamp"); strings.Contains(text, `"status"`) {
		s.Errorf("the status is not the operator's to write: %s", text)
	}
	s.create("ConfigMap", "marker", "")
	testenv.Eventually(s, func() error {
		if err := s.cluster.Get(s.Context(), client.ObjectKeyFromObject(resource), resource); !apierrors.IsNotFound(err) {
			return errors.Join(err, errors.New("the resource is still there"))
		}
		if _, err := os.Stat(o.artifacts(resource)); err == nil {
			return errors.New("the output of its runs is still there")
		}
		return nil
	})
}

func testDependents(s space, o *operatorProcess) {
	existing := s.create("ConfigMap", "existing", "")
	resource := s.create("Maker", "a", "")
	s.await(resource, succeeded)
	posted, applied := s.object("ConfigMap", "posted", ""), s.object("Secret", "applied", "")
	elsewhere, global := s.object("ConfigMap", s.name, ""), s.object("ClusterRole", s.name, "")
	elsewhere.SetNamespace("default")
	global.SetNamespace("")

	// Each run changes every object. Were that to call for a run, there would be more runs than causes.
	for i, drift := range []func(){
		func() { s.must(s.cluster.Delete(s.Context(), applied)) },
		func() { s.patch(elsewhere, `{"data":{"extra":"x"}}`) },
		func() { s.must(s.cluster.Delete(s.Context(), global)) },
	} {
		s.await(posted)
		before := posted.GetResourceVersion()
		drift()
		testenv.Eventually(s, func() error {
			if s.await(posted); posted.GetResourceVersion() == before {
				return errors.New("no run has followed the drift")
			}
			return nil
		})
		if s.await(resource, resting); o.runs(resource) != i+2 {
			s.Fatalf("%d runs for %d causes", o.runs(resource), i+2)
		}
	}
	reference, annotation := `"uid":"`+string(resource.GetUID()), `"`+operator.OwnerAnnotation+`":"`+s.name+`/a"`
	s.await(posted, reference)
	s.await(applied, reference)
	s.await(elsewhere, annotation)
	s.await(global, annotation)
	if s.await(existing, `"run":`); operator.OwnerOf(resource).Owns(existing) {
		s.Errorf("an object that was there before has been adopted: %v", existing)
	}
}

func testStatus(s space, o *operatorProcess) {
	resource := s.create("Reporter", "a", "spec: {size: 0}")
	s.await(resource, `"status":"True","type":"Failure"`, `"failures":1`, `task \"Check the size\" (playbooks/report.yml:9) failed: 0 is too small`)
	s.patch(resource, `{"spec":{"size":3}}`)
	// The second run is the one that the first asks for.
	s.await(resource, `"runs":["environment","environment"]`, `"size":3}`, resting, succeeded,
		`"observedGeneration":2`, `"reason":"Counted","status":"True","type":"Available"`, `"status":"False","type":"Failure"`)
	s.await(s.object("Event", "counted", ""), `"count":2`, `"uid":"`+string(resource.GetUID()))

	response, err := http.Get("http://" + o.metrics + "/metrics")
	s.must(err)
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	for _, line := range []string{"reported_size 3", `ansible_operator_reconcile_result{GVK="test.example.com/v1, Kind=Reporter",result="succeeded"} 2`} {
		if !strings.Contains(string(metrics), line) {
			s.Errorf("the metrics lack %s", line)
		}
	}
}
