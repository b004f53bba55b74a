package console_test

import (
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/console"
	"operon.dev/operon/internal/console/browsertest"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/testenv"
)

// network stands between a console and its cluster, and can be cut.
type network struct {
	next http.RoundTripper
	cut  *atomic.Bool
}

func (n network) RoundTrip(r *http.Request) (*http.Response, error) {
	if n.cut.Load() {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: net.ErrClosed}
	}
	return n.next.RoundTrip(r)
}

func TestAReaderIsRefusedClearly(t *testing.T) {
	t.Parallel()
	env := managertest.Shared(t)
	ns := env.Namespace(t)
	group := ns.Name + ".example"
	ns.Publish(cacheBundle(t, "shared", group, "1.0.0"), bundletest.New(t, "other", "1.0.0"))
	ns.Subscribe("shared")
	ns.AwaitCSV("shared.v1.0.0", v1alpha1.CSVPhaseSucceeded)
	ns.Create(&rbacv1.RoleBinding{
		Name:     "reader",
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "view"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "reader"}},
	})
	env.Packages(t)
	var cut atomic.Bool
	config := rest.CopyConfig(env.Embedded.Config)
	config.Impersonate.UserName = "reader"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return network{next, &cut} })
	cluster, err := kube.New(config)
	must(t, err)
	cluster.Namespace = ns.Name
	b := browsertest.Open(t, start(t, console.Options{Cluster: cluster}).URL())

	b.Sees("Cache Operator", "Installed")
	b.Go("catalog/" + ns.Name + "/catalog/other/install")
	b.Sees("You do not have permission", "subscriptions (operators.coreos.com) in namespace "+ns.Name)
	b.Finds("#confirm:disabled")
	inspect(b, "forbidden-install")
	operator := "operators/" + ns.Name + "/shared"
	for _, page := range []string{"/uninstall", "/upgrade?version=1.0.0"} {
		b.Go(operator + page)
		b.Sees("You do not have permission")
		b.Finds("#confirm:disabled")
	}
	b.Go(operator + "/apis/caches.v1." + group + "/new")
	b.Type("/spec/motd", "kept\t") // The schema is known to one who may not read CRDs.
	b.Click("Create")
	if b.Sees("You do not have permission", "create caches ("+group+")"); b.Value("/spec/motd") != "kept" {
		t.Error("the refusal lost what was entered")
	}
	b.Go("operators/kube-system/shared")
	b.Sees("You do not have permission", "in namespace kube-system")
	inspect(b, "forbidden")

	b.Go(operator)
	b.Sees("Running")
	cut.Store(true)
	managertest.Edit(ns, "shared", func(sub *v1alpha1.Subscription) { sub.Spec.Channel = "no-such-channel" })
	b.Sees("The cluster does not answer", "Running")
	inspect(b, "disconnected")
	cut.Store(false)
	b.Sees("Why it is stuck", "no-such-channel")
	b.Finds("#connection:empty")
	inspect(b, "stuck")
}

func TestAReaderOfOneWatchedNamespaceSeesThatOne(t *testing.T) {
	t.Parallel()
	env := managertest.Shared(t)
	ns, other := env.BareNamespace(t), env.BareNamespace(t)
	ns.Create(&operatorsv1.OperatorGroup{Name: "both", Spec: operatorsv1.OperatorGroupSpec{TargetNamespaces: []string{ns.Name, other.Name}}})
	group := ns.Name + ".example"
	ns.Publish(cacheBundle(t, "split", group, "1.0.0", bundletest.InstallModes(v1alpha1.InstallModeTypeOwnNamespace, v1alpha1.InstallModeTypeMultiNamespace)))
	ns.Subscribe("split")
	ns.AwaitCSV("split.v1.0.0", v1alpha1.CSVPhaseSucceeded)
	// Each namespace has its turn, as either may come first in the operator's list.
	for _, own := range []*managertest.Namespace{ns, other} {
		user := "reader-of-" + own.Name
		grant := func(in *managertest.Namespace, group string) {
			name := user + "-" + group
			in.Create(&rbacv1.Role{Name: name, Rules: []rbacv1.PolicyRule{bundletest.Rule(group, "*", "list")}})
			in.Create(&rbacv1.RoleBinding{
				Name:     name,
				RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
				Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
			})
		}
		grant(ns, v1alpha1.GroupName)
		grant(own, group)
		config := rest.CopyConfig(env.Embedded.Config)
		config.Impersonate.UserName = user
		cluster, err := kube.New(config)
		must(t, err)
		cluster.Namespace = own.Name
		testenv.Eventually(t, func() error {
			return errors.Join(cluster.List(t.Context(), &v1alpha1.SubscriptionList{}, client.InNamespace(ns.Name)),
				cluster.List(t.Context(), kube.ListOf(schema.GroupVersionKind{Group: group, Version: "v1", Kind: "Cache"}), client.InNamespace(own.Name)))
		})
		page := "operators/" + ns.Name + "/split/apis/caches.v1." + group
		if text := signIn(t, start(t, console.Options{Cluster: cluster})).get(page); !strings.Contains(text, "only namespace "+own.Name+" is shown") {
			t.Errorf("%s sees:\n%s", user, text)
		}
	}
}

func TestOnlyTheReviewedPlanIsApplied(t *testing.T) {
	t.Parallel()
	env := managertest.Shared(t)
	ns := env.Namespace(t)
	ns.Publish(bundletest.New(t, "moving", "1.0.0"))
	env.Packages(t)
	v := signIn(t, start(t, console.Options{Cluster: env.Client}))
	page := "catalog/" + ns.Name + "/catalog/moving/install"
	reviewed := regexp.MustCompile(`name="reviewed" value="(\w+)"`).FindStringSubmatch(v.get(page))[1]

	ns.Publish(bundletest.New(t, "moving", "2.0.0", bundletest.Replaces("1.0.0")))
	answer := v.post(page, url.Values{"reviewed": {reviewed}})
	if !strings.Contains(answer, "The plan has changed") || !strings.Contains(answer, "moving.v2.0.0") {
		t.Errorf("the answer does not show the new plan:\n%s", answer)
	}
	if found, err := env.Client.Find(t.Context(), ns.Key("moving"), &v1alpha1.Subscription{}); found || err != nil {
		t.Errorf("a plan that nobody has seen was applied (%v)", err)
	}
}
