//go:build realcluster

package e2e_test

import (
	"strings"
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/testenv"
)

const customTests = `kind: Configuration
stages:
- parallel: true
  tests:
  - image: BUSYBOX
    labels: {suite: good, test: stores}
    storage: {spec: {mountPath: {path: /out}}}
    entrypoint:
    - sh
    - -c
    - |
      mkdir /out/seen && cp /bundle/metadata/annotations.yaml /out/seen
      echo "{\"results\": [{\"name\": \"in-$SCORECARD_NAMESPACE\", \"state\": \"pass\"}]}"
  - {image: BUSYBOX, labels: {suite: bad}, entrypoint: [echo, '{"results": [{"name": "strict", "state": "fail", "errors": ["too lax"]}]}']}
  - {image: BUSYBOX, labels: {suite: bad}, entrypoint: [echo, plain words]}
  - {image: BUSYBOX-absent, labels: {suite: bad, test: absent}}
- tests:
  - {labels: {suite: good}, entrypoint: [scorecard-test, basic-check-spec]}
`

func TestRealClusterScorecardRunsCustomTests(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	namespace, busybox := namespaceForPods(u), u.Registry()+"/busybox:latest"
	u.Write("config.yaml", strings.ReplaceAll(customTests, "BUSYBOX", busybox))
	scorecard := func(selector string) *harness.Process {
		return u.Start("operon", "scorecard", bundletest.Dir(t, bundletest.New(t, "red", "1.0.0")), "--config", "config.yaml", "--selector", selector,
			"--namespace", namespace, "--untar-image", busybox, "--storage-image", busybox, "--wait-time", testenv.Patience.String())
	}
	scorecard("suite=good").Succeeds("pass   in-"+namespace, "pass   basic-check-spec")
	if stored := u.Read("test-output/good/stores/seen/annotations.yaml"); !strings.Contains(stored, "package.v1: red") {
		t.Errorf("the test stored %q", stored)
	}
	scorecard("suite=bad").Fails("error: too lax", "log: plain words", "cannot start", "3 of 3 tests did not pass")
	scorecardLeftNothing(u, namespace)
}
