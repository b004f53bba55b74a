package bench_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/console/browsertest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/testenv"
)

// timeSearch is the time from a key press until the browser has put in and laid out its answer.
const timeSearch = `new Promise(done => {
	const input = document.getElementById("q"), started = performance.now();
	new MutationObserver((_, observer) => {
		if (document.body.hasAttribute("aria-busy")) return;
		observer.disconnect();
		document.body.offsetHeight;
		done(performance.now() - started);
	}).observe(document.body, {attributes: true});
	input.value = %s;
	input.dispatchEvent(new Event("input", {bubbles: true}));
})`

// timePaint is the time from the start of the navigation to the first paint, which has the tiles.
const timePaint = `new Promise(done => new PerformanceObserver(list => {
	const paint = list.getEntriesByName("first-contentful-paint")[0];
	if (paint) done(paint.startTime);
}).observe({type: "paint", buffered: true}))`

const timeSight = `window.sighted = new Promise(done => new MutationObserver(() => document.body.textContent.includes(%s) && done(Date.now()))
	.observe(document.body, {subtree: true, childList: true, characterData: true})), true`

// BenchmarkConsole times the console of a cluster in Chromium. Its figures are medians:
//
//	start-ms   from starting the command to a page with tiles; until then the page shows that it is loading
//	page-ms    from opening the catalog to its first paint
//	search-ms  from a key press to the new tiles
//	change-ms  from sending a change to the API server to seeing it on an operator's page
func BenchmarkConsole(b *testing.B) {
	for _, copies := range []int{1, 10} {
		b.Run(fmt.Sprintf("reference-x%d", copies), func(b *testing.B) {
			reference := multiplied(catalogtest.Read(b, testenv.Corpus(b, "reference", "catalog-meta")), copies)
			env := managertest.Start(b)
			ns := env.Namespace(b)
			ns.Catalog("reference").Merge(reference)
			ns.Catalog("reference").Serve()
			ns.Publish(bundletest.New(b, "watched", "1.0.0"))
			subscription := ns.Subscribe("watched")
			ns.AwaitCSV("watched.v1.0.0", v1alpha1.CSVPhaseSucceeded)
			env.Packages(b)

			user, browser := harness.NewUser(b), browsertest.Start(b)
			started := time.Now()
			process := user.Start("operon", "console", "--kubeconfig", env.Embedded.Kubeconfig).Prints("token=")
			browser.SignIn(strings.TrimSpace(process.Stdout()))
			browser.Sees(fmt.Sprintf("%d packages", len(reference.Packages)+1))
			times := map[string][]float64{"start-ms": {time.Since(started).Seconds() * 1000}}
			record := func(unit, script string, args ...string) {
				ms, err := browsertest.Evaluate[float64](browser, script, args...)
				user.Must(err)
				times[unit] = append(times[unit], ms)
			}
			for round := 0; b.Loop(); round++ {
				browser.Go("")
				record("page-ms", timePaint)
				for _, typed := range []string{"p", "po", "pos", "post", "postg", "postgr", "postgre", "postgres"} {
					record("search-ms", timeSearch, typed)
				}
				browser.Go("operators/" + ns.Name + "/watched")
				for change := range 3 {
					pin := fmt.Sprintf("<2.%d.%d", round, change)
					_, err := browsertest.Evaluate[bool](browser, timeSight, pin)
					user.Must(err)
					sent := strconv.FormatInt(time.Now().UnixMilli(), 10)
					patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, install.VersionAnnotation, pin)
					user.Must(env.Client.Patch(b.Context(), subscription, client.RawPatch(types.MergePatchType, []byte(patch))))
					record("change-ms", `sighted.then(at => at - Number(%s))`, sent)
				}
			}
			for unit, all := range times {
				slices.Sort(all)
				b.ReportMetric(all[len(all)/2], unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
