package helm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/operator"
	helmproject "operon.dev/operon/internal/project/helm"
	"operon.dev/operon/internal/project/helm/survey"
)

// kindRuntime is the runtime for one entry of watches.yaml.
type kindRuntime struct {
	*server
	options Options
	watch   helmproject.Watch
	chart   *chart.Chart
	survey  *survey.Survey
	// chartDigest covers every file of the chart.
	chartDigest []byte
	// overrides are the entry's, expanded, and overrideValues the same as values.
	overrides      map[string]string
	overrideValues map[string]any
}

func newRuntime(s *server, w helmproject.Watch, o Options, fallbackDir string) (_ *kindRuntime, err error) {
	r := &kindRuntime{server: s, options: o, watch: w, overrides: map[string]string{}, overrideValues: map[string]any{}}
	dir := "."
	if _, err := os.Stat(w.Chart); err != nil {
		dir = fallbackDir
	}
	if r.chart, r.survey, err = w.Load(dir); err != nil {
		return nil, err
	}
	digest := sha256.New()
	for _, file := range r.chart.Raw {
		fmt.Fprintf(digest, "%s %x\n", file.Name, sha256.Sum256(file.Data))
	}
	r.chartDigest = digest.Sum(nil)
	for _, key := range slices.Sorted(maps.Keys(w.OverrideValues)) {
		if r.overrides[key], err = override(key, w.OverrideValues[key], r.overrideValues); err != nil {
			return nil, w.Source.Errorf("overrideValues: %s: %w", key, err)
		}
	}
	return r, nil
}

// override expands a value and sets it.
func override(key, text string, into map[string]any) (string, error) {
	var value strings.Builder
	expanded := os.ExpandEnv(text)
	t, err := template.New(key).Funcs(sprig.TxtFuncMap()).Parse(expanded)
	if err == nil {
		err = t.Execute(&value, nil)
	}
	if err == nil {
		err = strvals.ParseIntoString(key+"="+value.String(), into)
	}
	// The cause quotes the value, and one from the environment may be a password.
	if err != nil && (expanded != text || value.Len() > 0 && value.String() != text) {
		err = fmt.Errorf(`what %s expands to is not a valid template and --set-string value; write a comma in it as \,`, text)
	}
	return value.String(), err
}

// job is one pass over one resource.
type job struct {
	*kindRuntime
	pass  *operator.Pass
	owner operator.Owner
	*memory
	// namespace and name are the release's. The name is known once its history has been read.
	namespace, name string
	// values are the spec with the overrides, and inputs a digest of them and the chart.
	values map[string]any
	inputs string
	// secrets is the data of the Secrets that the pass has seen.
	secrets redactor
	// verified says that this pass has written or checked every object.
	verified bool
	// rendered says that it has rendered the chart.
	rendered bool
}

func (r *kindRuntime) newJob(pass *operator.Pass) *job {
	if pass.Memory == nil {
		pass.Memory = &memory{}
	}
	j := &job{kindRuntime: r, pass: pass, owner: pass.Owner(), memory: pass.Memory.(*memory)}
	j.namespace = cmp.Or(j.owner.Namespace, r.watch.ReleaseNamespace, metav1.NamespaceDefault)
	spec, _ := pass.Resource.Object["spec"].(map[string]any)
	j.values = loader.MergeMaps(spec, r.overrideValues)
	values, _ := json.Marshal(j.values) // They came from JSON.
	j.inputs = fmt.Sprintf("%x", sha256.Sum256(append(values, r.chartDigest...)))
	return j
}

// Reconcile implements operator.Runtime.
func (r *kindRuntime) Reconcile(ctx context.Context, pass *operator.Pass) error {
	return r.newJob(pass).reconcile(ctx)
}

// Finalize implements operator.Runtime.
func (r *kindRuntime) Finalize(ctx context.Context, pass *operator.Pass) error {
	j := r.newJob(pass)
	if err := j.uninstall(ctx); err != nil {
		return j.fail(failure{releaseFailed, "UninstallError", err})
	}
	return nil
}

func (j *job) annotated(key string) bool {
	on, _ := strconv.ParseBool(j.pass.Resource.GetAnnotations()[key]) // One that is invalid is off.
	return on
}
