package scenarios

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/testenv"
)

// causes sorts the messages of bundles that do not reach Succeeded. One that fits none fails the test.
var causes = []struct{ verdict, pattern string }{
	{"removed API", `was removed in Kubernetes|does not serve \w+ of [\w.]+/v1beta1`},
	{"missing dependency", `requires an operator|does not serve|CRD is not present|Native API does not exist`},
	{"kind that no bundle may hold", `a bundle cannot install this kind`},
	{"refused by the API server", `is invalid: `},
	{"unanswered API service", `waiting for APIService`},
}

// specimen is what the run needs to know of a bundle of the corpus.
type specimen struct {
	dir, pkg, name, channel string
	modes                   []v1alpha1.InstallMode
	// groups are those of its CRDs. Versions of one operator, and some rivals, would overwrite each other's.
	groups   []string
	webhooks bool
	// outdated is true if it has a CRD of a version that Kubernetes has removed.
	outdated bool
	// intrusive is true if it may install other operators, or get in the way of their requests.
	intrusive bool
}

// publishCorpus pushes bundles as they lie on disk, and serves a global catalog with a channel for each.
func publishCorpus(t *testing.T, env *managertest.Env, dirs []string) []specimen {
	global := env.In(t, manifests.Namespace)
	specimens, records := make([]specimen, len(dirs)), make([]*catalog.Bundle, len(dirs))
	images := image.NewClient(image.Options{})
	global.Must(owned.Parallel(len(dirs), func(i int) error {
		b, err := bundle.ReadDir(dirs[i])
		if err != nil {
			return err
		}
		files, err := b.FilesAsRead()
		if err != nil {
			return err
		}
		img, err := image.FromFiles(files, b.Labels())
		if err != nil {
			return err
		}
		ref, err := images.Push(t.Context(), fmt.Sprint(env.Registry, "/corpus:", i), img)
		if err != nil {
			return err
		}
		addition, err := catalog.Describe(b, ref)
		records[i], specimens[i] = addition.Bundle, describe(dirs[i], b)
		return err
	}))
	c := global.Catalog("corpus")
	for i, record := range records {
		if c.Package(record.Package).Bundle(record.Name) != nil {
			t.Fatalf("%s repeats the name %s", dirs[i], record.Name)
		}
		c.Put(record)
		c.Package(record.Package).Implied, c.Package(record.Package).DefaultChannel = false, specimens[i].channel
		c.PutEntry(record.Package, specimens[i].channel, catalog.Entry{Name: record.Name})
	}
	c.Serve()
	return specimens
}

func describe(dir string, b *bundle.Bundle) specimen {
	spec := b.CSV.Spec
	s := specimen{dir: dir, pkg: b.Package, name: b.Name(), channel: filepath.Base(dir), modes: spec.InstallModes, webhooks: len(spec.WebhookDefinitions) > 0}
	for _, crd := range b.OfKind(bundle.CRDKind) {
		if crd.GroupVersionKind() != install.CRDKind {
			s.groups, s.outdated = nil, true
			return s
		}
		_, group, _ := strings.Cut(crd.GetName(), ".")
		s.groups = append(s.groups, group)
	}
	s.groups = slices.Compact(slices.Sorted(slices.Values(s.groups)))
	s.intrusive = len(b.Dependencies)+len(spec.CustomResourceDefinitions.Required)+len(spec.APIServiceDefinitions.Owned) > 0
	for _, webhook := range spec.WebhookDefinitions {
		for _, rule := range webhook.Rules {
			s.intrusive = s.intrusive || slices.ContainsFunc(rule.APIGroups, func(group string) bool { return !slices.Contains(s.groups, group) })
		}
	}
	return s
}

// suit gives the namespace's group the narrowest targets that an operator supports.
func (n space) suit(modes []v1alpha1.InstallMode) {
	spec := everywhere
	if supported, _ := v1alpha1.NewInstallModeSet(modes); supported[v1alpha1.InstallModeTypeOwnNamespace] {
		spec = targeting(n)
	} else if !supported[v1alpha1.InstallModeTypeAllNamespaces] {
		spec.TargetNamespaces = []string{"default"}
	}
	n.retarget(spec)
}

// outcome waits until a Subscription's CSV has succeeded, or returns what its status, or the CSV's, says instead.
func (n space) outcome(subscription, name string) (message string) {
	n.T.Helper()
	testenv.Eventually(n.T, func() error {
		status := get[v1alpha1.Subscription](n, subscription).Status
		for _, kind := range []v1alpha1.SubscriptionConditionType{v1alpha1.SubscriptionResolutionFailed, v1alpha1.SubscriptionBundleUnpackFailed, v1alpha1.SubscriptionInstallPlanFailed} {
			// A busy cluster may take over a minute to establish many CRDs.
			if condition := status.GetCondition(kind); condition.Status == corev1.ConditionTrue && !strings.Contains(condition.Message, "not established yet") {
				message = condition.Message
				return nil
			}
		}
		if status.InstalledCSV != name || status.GetCondition(v1alpha1.SubscriptionInstallPlanPending).Status == corev1.ConditionTrue {
			return fmt.Errorf("%s is not installed: %+v", name, status.Conditions)
		}
		c := get[csv](n, name).Status
		switch {
		case c.Phase == v1alpha1.CSVPhaseSucceeded:
		case strings.Contains(c.Message, "not established yet"):
			return errors.New(c.Message)
		case c.Phase == v1alpha1.CSVPhaseFailed, c.Reason == v1alpha1.CSVReasonRequirementsNotMet, strings.Contains(c.Message, "APIService"), strings.Contains(c.Message, "Error creating"), strings.Contains(c.Message, "forbidden"):
			message = c.Message
		default:
			return fmt.Errorf("%s is %s: %s", name, c.Phase, c.Message)
		}
		return nil
	})
	return message
}

// clear removes a namespace's operators with their CRDs.
func (n space) clear() {
	ctx, here := n.T.Context(), client.InNamespace(n.Name)
	n.Must(n.Client.DeleteAllOf(ctx, &v1alpha1.Subscription{}, here))
	n.Must(n.Client.DeleteAllOf(ctx, &v1alpha1.InstallPlan{}, here))
	crds := &metav1.PartialObjectMetadataList{}
	crds.SetGroupVersionKind(install.CRDKind)
	n.Must(n.Client.List(ctx, crds, client.MatchingLabels{install.ManagedLabel: "true"}))
	n.Must(n.Client.DeleteAllOf(ctx, &csv{}, here))
	n.eventually("what is left", func() any {
		var left []string
		for _, kind := range append([]schema.GroupVersionKind{install.DeploymentKind}, owned.InterceptingKinds...) {
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(kind)
			n.Must(n.Client.List(ctx, list, client.MatchingLabels{install.OwnerNamespaceLabel: n.Name}))
			for _, item := range list.Items {
				left = append(left, item.Name)
			}
		}
		return left
	}, "[]")
	var mine []client.Object
	for _, crd := range crds.Items {
		if slices.ContainsFunc(install.Alongside(&crd), func(key client.ObjectKey) bool { return key.Namespace == n.Name }) {
			mine = append(mine, owned.NewRef(install.CRDKind, "", crd.Name).Metadata())
			n.Delete(mine[len(mine)-1])
		}
	}
	for _, crd := range mine {
		gone[install.CRD](n, crd.GetName())
	}
}

var corpusShare = flag.Int("corpus-share", 16, "TestCorpus installs one in so many bundles; all of them take a quarter of an hour")

func TestCorpus(t *testing.T) {
	dirs, _ := filepath.Glob(testenv.Corpus(t, "bundles", "*", "*"))
	env := managertest.Start(t)
	t.Run("bundles", func(t *testing.T) { installEach(t, env, dirs) })
	t.Run("recent", func(t *testing.T) {
		for pkg, trouble := range map[string]string{
			"argocd-operator": "", "cryostat-operator": "", "opentelemetry-operator": "", "kuadrant-operator": "requires an operator of package",
		} {
			t.Run(pkg, func(t *testing.T) { upgradeThrough(space{env.Namespace(t)}, pkg, trouble) })
		}
	})
}

func installEach(t *testing.T, env *managertest.Env, dirs []string) {
	specimens := publishCorpus(t, env, dirs)
	var mu sync.Mutex
	counts := map[string]int{}
	var groups sync.Map
	try := func(name string, s specimen) {
		t.Run(s.pkg+"/"+s.channel, func(t *testing.T) {
			for _, group := range s.groups {
				lock, _ := groups.LoadOrStore(group, &sync.Mutex{})
				lock.(*sync.Mutex).Lock()
				defer lock.(*sync.Mutex).Unlock()
			}
			n := space{env.In(t, name)}
			if !s.outdated {
				n.suit(s.modes)
			}
			sub := n.Subscribe(s.pkg, func(sub *v1alpha1.Subscription) {
				sub.Name, sub.Spec.Channel, sub.Spec.CatalogSource, sub.Spec.CatalogSourceNamespace = "specimen", s.channel, "corpus", manifests.Namespace
			})
			message, verdict := "", "succeeded"
			defer func() {
				if s.outdated && message != "" {
					n.Delete(sub) // Nothing was made.
				} else {
					n.clear()
				}
			}()
			if message = n.outcome(sub.Name, s.name); message != "" {
				at := slices.IndexFunc(causes, func(cause struct{ verdict, pattern string }) bool {
					return regexp.MustCompile(cause.pattern).MatchString(message)
				})
				if at < 0 {
					t.Fatal(message)
				}
				verdict = causes[at].verdict
				t.Log(verdict+":", message)
			} else if s.webhooks {
				verdict = "succeeded, with unanswered webhooks"
			}
			mu.Lock()
			defer mu.Unlock()
			counts[verdict]++
		})
	}

	rand.New(rand.NewPCG(2, 2)).Shuffle(len(specimens), func(i, j int) { specimens[i], specimens[j] = specimens[j], specimens[i] })
	specimens = specimens[:len(specimens) / *corpusShare]
	queue := make(chan specimen)
	var workers sync.WaitGroup
	for range 8 {
		name := env.Namespace(t).Name
		workers.Go(func() {
			for s := range queue {
				try(name, s)
			}
		})
	}
	for _, s := range specimens {
		if !s.intrusive {
			queue <- s
		}
	}
	close(queue)
	workers.Wait()
	name := env.Namespace(t).Name
	for _, s := range specimens {
		if s.intrusive {
			try(name, s)
		}
	}
	t.Logf("of %d bundles: %v", len(specimens), counts)
}

// upgradeThrough takes a package through its versions one at a time, unless its first has the given trouble.
func upgradeThrough(n space, pkg, trouble string) {
	dirs, _ := filepath.Glob(testenv.Corpus(n.T, "recent", pkg, "*"))
	var bundles []*bundle.Bundle
	for _, dir := range dirs {
		b, err := bundle.ReadDir(dir)
		n.Must(err)
		bundles = append(bundles, b)
	}
	slices.SortFunc(bundles, func(a, b *bundle.Bundle) int { return a.Version().Compare(b.Version()) })
	defer n.clear()
	for i, b := range bundles {
		// A version that drops an install mode needs the group changed first, which its predecessor may not support.
		n.suit(b.CSV.Spec.InstallModes)
		addition, err := catalog.Describe(b, n.PushBundle(b))
		n.Must(err)
		c := n.Catalog(managertest.CatalogName)
		addition.Channels, addition.DefaultChannel = []string{"chain"}, "chain"
		// One of them names an image by a mistyped digest.
		_, err = c.AddWith(catalog.AddOptions{Mode: catalog.ModeSemver, Unchecked: true}, addition)
		n.Must(err)
		if c.Serve(); i == 0 {
			n.Subscribe(pkg)
		}
		if message := n.outcome(pkg, b.Name()); !strings.Contains(message, trouble) || trouble == "" && message != "" {
			n.T.Fatalf("%s: %s", b.Name(), message)
		}
		if i > 0 {
			gone[csv](n, bundles[i-1].Name())
			n.nothingLeft(bundles[i-1].Name())
		}
	}
}
