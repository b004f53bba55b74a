package release_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/tools/txtar"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/testenv"
	"operon.dev/operon/internal/workflow/release"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// team has a project under git, and a registry that clusters know as pull.example/team.
type team struct {
	*testing.T
	project  *project.Project
	registry string
	client   *image.Client
	operand  string
	// writes counts the manifests pushed. The one numbered failAt is refused.
	writes, failAt atomic.Int32
	// unreadable is the end of a path that the registry refuses.
	unreadable atomic.Value
}

func newTeam(t *testing.T) *team {
	t.Parallel()
	m := &team{T: t, client: image.NewClient(image.Options{Home: home.At(t.TempDir())})}
	registry := imagetest.Start(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if end, set := m.unreadable.Load().(string); set && strings.HasSuffix(r.URL.Path, end) ||
				r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") && m.writes.Add(1) == m.failAt.Load() {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	m.registry = registry.Host + "/team"
	m.operand = registry.Push(t, "team/operand:v1", must(image.FromFiles(map[string][]byte{"bin/opm": nil}, nil)))
	dir := t.TempDir()
	must(0, os.CopyFS(dir, must(txtar.FS(must(txtar.ParseFile("testdata/project.txtar"))))))
	m.project = must(project.Load(dir))
	m.git("init")
	m.commit()
	m.writes.Store(0)
	return m
}

func (m *team) git(args ...string) {
	m.Helper()
	settings := []string{"-C", m.project.Dir, "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}
	if out, err := exec.Command(testenv.Tool(m, "git"), append(settings, args...)...).CombinedOutput(); err != nil {
		m.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (m *team) commit() {
	m.git("add", "--all")
	m.git("commit", "--allow-empty", "-m", "Change")
}

func (m *team) edit(file, old, replacement string) {
	path := m.project.Path(file)
	must(0, os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), old, replacement, 1)), 0o644))
}

func (m *team) try(o release.Options) (*release.Result, error) {
	o.Registry, o.PullRegistry, o.CatalogBase = m.registry, "pull.example/team", m.operand
	o.Build.Client, o.Build.Platforms = m.client, must(image.ParsePlatforms([]string{"linux/amd64"}))
	return release.Run(m.Context(), m.project, o)
}

func (m *team) release(o release.Options) *release.Result {
	m.Helper()
	result, err := m.try(o)
	if err != nil {
		m.Fatal(err)
	}
	return result
}

func (m *team) refuses(o release.Options, words ...string) {
	m.Helper()
	before := m.writes.Load()
	_, err := m.try(o)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			m.Errorf("got %v, want an error with %q", err, word)
		}
	}
	if m.writes.Load() != before {
		m.Error("a refused release pushed something")
	}
}

// wantGraph checks the directory and the published image. The default channel has a star, and "<" means replaces.
func (m *team) wantGraph(want string) {
	m.Helper()
	for where, c := range map[string]*catalog.Catalog{
		"directory": must(catalog.ReadPath(m.project.Path("catalog"))),
		"image":     must(catalog.FromImage(must(m.client.Pull(m.Context(), m.registry+"/doo-catalog:latest")))),
	} {
		var channels []string
		for _, channel := range c.Package("doo").Channels {
			text := channel.Name
			if text == c.Package("doo").DefaultChannel {
				text += "*"
			}
			for _, entry := range must(channel.Order()) {
				text += " < " + strings.TrimPrefix(entry.Name, "doo.v")
			}
			channels = append(channels, strings.Replace(text, " <", ":", 1))
		}
		if got := strings.Join(channels, "; "); got != want || c.Validate() != nil {
			m.Errorf("the %s has %q, want %q (%v)", where, got, want, c.Validate())
		}
	}
}

func TestEverythingIsNamedByDigestInThePullRegistry(t *testing.T) {
	m := newTeam(t)
	dry := m.release(release.Options{Version: "1.0.0", DryRun: true})
	if m.writes.Load() != 0 || m.project.Has("catalog") {
		t.Fatal("a dry run changed something")
	}
	result := m.release(release.Options{Version: "v1.0.0"})
	if dry.Catalog != result.Catalog {
		t.Errorf("the dry run foretold %s, not %s", dry.Catalog, result.Catalog)
	}
	m.wantGraph("stable*: 1.0.0")

	pulled := func(ref string) string {
		return strings.Replace(must(m.client.Digest(t.Context(), m.registry+ref)), m.registry, "pull.example/team", 1)
	}
	record := must(catalog.ReadPath(m.project.Path("catalog"))).Package("doo").Bundle("doo.v1.0.0")
	b := must(bundle.Load(t.Context(), m.client, m.registry+"/doo-bundle:v1.0.0"))
	got := fmt.Sprint(record.Images(), b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0].Image, result.Catalog)
	want := fmt.Sprint([]string{pulled("/doo-bundle:v1.0.0"), pulled("/doo:v1.0.0"), pulled("/operand:v1")}, pulled("/doo:v1.0.0"), pulled("/doo-catalog:v1.0.0"))
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEveryImageHasTheChosenFormat(t *testing.T) {
	m := newTeam(t)
	m.release(release.Options{Version: "1.0.0", Build: build.Options{Format: image.Docker}})
	for _, ref := range []string{"/doo:v1.0.0", "/doo-bundle:v1.0.0", "/doo-catalog:latest"} {
		if format := must(image.FormatOf(must(m.client.Fetch(t.Context(), m.registry+ref)))); format != image.Docker {
			t.Errorf("%s is in the format %s", ref, format)
		}
	}
	m.wantGraph("stable*: 1.0.0")
}

func TestChannelsPromotionAndBackports(t *testing.T) {
	m := newTeam(t)
	m.release(release.Options{Version: "1.0.0", Channels: []string{"stable", "fast"}, DefaultChannel: "stable"})
	m.refuses(release.Options{Version: "1.1.0-rc.1"}, "pre-release", "--channels")
	if result := m.release(release.Options{Version: "1.1.0", Channels: []string{"fast"}}); result.Channels["fast"] != "doo.v1.0.0" {
		t.Errorf("channels: %v", result.Channels)
	}
	m.edit("cmd/main.go", "one", "two")
	m.commit()
	m.release(release.Options{Version: "1.1.0", Channels: []string{"stable"}, Action: release.Promote})
	backport := m.release(release.Options{Version: "1.0.1"})
	m.wantGraph("fast: 1.1.0 < 1.0.0; stable*: 1.1.0 < 1.0.1 < 1.0.0")
	if len(backport.Upgrades) != 2 {
		t.Errorf("a backport has an upgrade on each side, but the gate judged %+v", backport.Upgrades)
	}
	m.refuses(release.Options{Version: "9.0.0", Channels: []string{"stable"}, Action: release.Promote}, "not released")
	m.refuses(release.Options{Version: "2.0.0", DefaultChannel: "none"}, "none")
}

func TestAPublishedVersionNeverChanges(t *testing.T) {
	m := newTeam(t)
	first := m.release(release.Options{Version: "1.0.0"})
	m.commit()
	m.writes.Store(0)
	m.client = image.NewClient(image.Options{Home: home.At(t.TempDir())})
	if again := m.release(release.Options{Version: "1.0.0"}); again.Catalog != first.Catalog || m.writes.Load() != 0 {
		t.Errorf("repeated from a later commit, it gave %s for %s and pushed %d times", again.Catalog, first.Catalog, m.writes.Load())
	}

	m.edit("config/default/manager.yaml", "name: manager", "name: other")
	m.refuses(release.Options{Version: "1.1.0"}, "not committed", "config/default/manager.yaml")
	m.commit()
	m.refuses(release.Options{Version: "1.0.0"}, "doo-bundle:v1.0.0 is already published with other content")
	m.edit("cmd/main.go", "one", "two")
	m.commit()
	m.refuses(release.Options{Version: "1.0.0"}, "doo:v1.0.0 is already published with other content")
	m.refuses(release.Options{Version: "1.0"}, "not semantic")
}

func TestTheGateStopsAnUnsafeUpgrade(t *testing.T) {
	m := newTeam(t)
	m.release(release.Options{Version: "1.0.0"})
	m.edit("config/default/crd.yaml", "color: {type: string}", "")
	m.commit()
	m.refuses(release.Options{Version: "2.0.0"}, "from doo.v1.0.0 to doo.v2.0.0", "color", "--allow-breaking")
	m.refuses(release.Options{Version: "2.0.0", Channels: []string{"next"}}, "color")
	m.release(release.Options{Version: "2.0.0", Channels: []string{"next"}, AllowBreaking: true})
	m.refuses(release.Options{Version: "2.0.0", Channels: []string{"stable"}, Action: release.Promote}, "color")
	m.wantGraph("next: 2.0.0; stable*: 1.0.0")
}

func TestAReleaseThatFailsAtAnyPushCanBeRepeated(t *testing.T) {
	m := newTeam(t)
	want := ""
	for push := range int32(4) {
		version := fmt.Sprintf("1.%d.0", push)
		m.failAt.Store(m.writes.Load() + push + 1)
		if _, err := m.try(release.Options{Version: version}); err == nil || !strings.Contains(err.Error(), "safe to run") {
			t.Fatalf("with push %d refused: %v", push+1, err)
		}
		m.release(release.Options{Version: version})
		want = " < " + version + want
		m.wantGraph("stable*:" + want[2:])
	}
}

func TestACheckoutThatIsBehindLosesNothing(t *testing.T) {
	m := newTeam(t)
	m.release(release.Options{Version: "1.0.0"})
	m.commit()
	if result := m.release(release.Options{Version: "1.1.0", Channels: []string{"fast"}}); result.Channels["fast"] != "doo.v1.0.0" {
		t.Errorf("a subscriber of stable cannot switch to the new channel: %v", result.Channels)
	}
	m.release(release.Options{Version: "1.1.0", Channels: []string{"stable"}, Action: release.Promote})
	m.git("checkout", "catalog")
	if result := m.release(release.Options{Version: "1.2.0"}); fmt.Sprint(result.Restored) != "[doo.v1.1.0]" {
		t.Errorf("restored: %v", result.Restored)
	}
	m.wantGraph("fast: 1.1.0; stable*: 1.2.0 < 1.1.0 < 1.0.0")
	m.commit()

	m.release(release.Options{Version: "1.2.0", Channels: []string{"fast"}, Action: release.Promote})
	m.git("checkout", "catalog")
	m.refuses(release.Options{Version: "1.3.0"}, "doo.v1.2.0 would leave channel fast", "--prune")
	m.release(release.Options{Version: "1.3.0", Prune: true})
	m.wantGraph("fast: 1.1.0; stable*: 1.3.0 < 1.2.0 < 1.1.0 < 1.0.0")
}

func TestACheckoutThatIsBehindKeepsDeprecations(t *testing.T) {
	m := newTeam(t)
	m.release(release.Options{Version: "1.0.0"})
	file := m.project.Path("catalog/deprecations.yaml")
	must(0, os.WriteFile(file, []byte("{schema: olm.deprecations, package: doo, entries: [{reference: {schema: olm.bundle, name: doo.v1.0.0}, message: old}]}"), 0o644))
	m.release(release.Options{Version: "1.0.0"})
	must(0, os.Remove(file))
	m.refuses(release.Options{Version: "1.0.0"}, "doo.v1.0.0 would no longer be deprecated", "--prune")
}

func TestAVersionsCatalogIsNeverLeftOut(t *testing.T) {
	m := newTeam(t)
	m.unreadable.Store("/doo-catalog/manifests/v1.0.0")
	m.refuses(release.Options{Version: "1.0.0"}, "doo-catalog:v1.0.0", "400")
}

func TestAWithdrawnVersionStaysOutAndHasAWayOn(t *testing.T) {
	m := newTeam(t)
	m.release(release.Options{Version: "1.0.0"})
	m.refuses(release.Options{Version: "1.0.0", Action: release.Withdraw}, "the only version")
	m.release(release.Options{Version: "1.1.0"})
	m.commit()
	m.release(release.Options{Version: "1.1.0", Action: release.Withdraw})
	m.release(release.Options{Version: "1.1.0", Action: release.Withdraw})
	m.wantGraph("stable*: 1.0.0")
	m.refuses(release.Options{Version: "1.1.0"}, "was withdrawn")

	m.release(release.Options{Version: "1.1.1"})
	m.wantGraph("stable*: 1.1.1 < 1.0.0")
	if entry := must(catalog.ReadPath(m.project.Path("catalog"))).Package("doo").Channel("stable").Entry("doo.v1.1.1"); !entry.Names("doo.v1.1.0") {
		t.Errorf("clusters that run the withdrawn version have no upgrade: %+v", entry)
	}
	m.git("checkout", "catalog")
	m.refuses(release.Options{Version: "1.2.0"}, "doo.v1.1.0 was withdrawn, and would come back")
}
