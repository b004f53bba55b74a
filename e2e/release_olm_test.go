//go:build peers && realcluster

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/testenv"
)

// This test needs a cluster of its own, because OLM and Operon's manager cannot share one.
func TestRealClusterOLMInstallsAndUpgradesFromARelease(t *testing.T) {
	installOLM, kubectl := testenv.Tool(t, "install-olm"), testenv.Tool(t, "kubectl")
	user := harness.NewUser(t)
	registry := user.Registry()
	user.Run("env", "REGISTRY="+registry, installOLM)
	await := func(want string, args ...string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if got := user.Run(kubectl, append([]string{"get", "--ignore-not-found", "-n", "operators"}, args...)...); strings.TrimSpace(got) != want {
				return fmt.Errorf("%v is %q, not %q:\n%s", args, got, want, user.Run(kubectl, "get", "pods,subscriptions,csv", "-A"))
			}
			return nil
		})
	}
	release := func(version string) {
		user.Run("git", "add", ".")
		user.Run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", version)
		user.Operon("release", "--version", version, "--registry", registry+"/released", "--use-http")
	}

	user.CopyExample("memcached")
	user.Run("git", "init")
	release("1.0.0")
	subscription := t.TempDir() + "/subscription.yaml"
	user.Write(subscription, fmt.Sprintf(`apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: released, namespace: olm}
spec:
  sourceType: grpc
  image: %s/released/memcached-catalog:latest
  grpcPodConfig: {securityContextConfig: restricted}
  updateStrategy: {registryPoll: {interval: 10s}}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: memcached, namespace: operators}
spec: {name: memcached, source: released, sourceNamespace: olm}
`, registry))
	user.Run(kubectl, "apply", "-f", subscription)
	await("Succeeded", "csv/memcached.v1.0.0", "-o=jsonpath={.status.phase}")

	user.Write("cmd/second.go", "package main\n\nfunc init() { println(\"second release\") }\n")
	release("1.1.0")
	await("Succeeded memcached.v1.0.0", "csv/memcached.v1.1.0", "-o=jsonpath={.status.phase} {.spec.replaces}")
	await("", "csv/memcached.v1.0.0", "-o=name")
	deployment := strings.TrimSpace(user.Run(kubectl, "get", "deployments", "-n", "operators", "-o=name"))
	testenv.Eventually(t, func() error {
		if logs := user.Run(kubectl, "logs", "-n", "operators", deployment); !strings.Contains(logs, "second release") {
			return fmt.Errorf("the operator does not run the new code:\n%s", logs)
		}
		return nil
	})
}
