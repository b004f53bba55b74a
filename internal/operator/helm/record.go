package helm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/operator"
)

const (
	// inputsAnnotation on a record is the digest of the chart and values that it was rendered from.
	inputsAnnotation = "operon.dev/inputs"
	recordType       = "helm.sh/release.v1"

	// These two are Helm's.
	maxHistory    = 10
	maxNameLength = 53
	// maxRecord bounds what a Secret, which others may have written, can unpack to.
	maxRecord = 64 << 20
)

// record is the Secret in which Helm keeps one revision. Helm's own driver cannot give it an owner.
type record struct {
	*corev1.Secret
	decoded *release.Release
}

func (r *record) status() releasecommon.Status { return releasecommon.Status(r.Labels["status"]) }
func (r *record) inputs() string               { return r.Annotations[inputsAnnotation] }

func (r *record) revision() int {
	revision, _ := strconv.Atoi(r.Labels["version"])
	return revision
}

func (r *record) decode() (*release.Release, error) {
	if r.decoded != nil {
		return r.decoded, nil
	}
	decoded := &release.Release{Info: &release.Info{}}
	content, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(r.Data["release"])))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(content, maxRecord)).Decode(decoded)
	}
	if err != nil || decoded.Info == nil || slices.Contains(decoded.Hooks, nil) {
		return nil, fmt.Errorf("the Secret %s is not a Helm release; delete it", r.Name)
	}
	r.decoded = decoded
	return decoded, nil
}

var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func encode(r *release.Release) ([]byte, error) {
	var out bytes.Buffer
	text, compressor := base64.NewEncoder(base64.StdEncoding, &out), compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(text)
	err := cmp.Or(json.NewEncoder(compressor).Encode(r), compressor.Close(), text.Close())
	return out.Bytes(), err
}

// history is a release's records, oldest first.
type history []*record

func (h history) last() *record {
	if len(h) == 0 {
		return nil
	}
	return h[len(h)-1]
}

func (h history) deployed() *record {
	for _, r := range slices.Backward(h) {
		if r.status() == releasecommon.StatusDeployed {
			return r
		}
	}
	return nil
}

// live returns the records whose objects may exist: the deployed one and all that came after.
func (h history) live() history { return h[max(slices.Index(h, h.deployed()), 0):] }

// releaseNames returns the name that a resource's release has, and the one it has if that is taken.
func releaseNames(owner operator.Owner) []string {
	names := []string{owner.Name, owner.Name + "-" + strings.ToLower(owner.Kind)}
	for i, name := range names {
		if len(name) > maxNameLength {
			names[i] = fmt.Sprintf("%s-%.4x", strings.TrimRight(name[:maxNameLength-9], "-."), sha256.Sum256([]byte(name)))
		}
	}
	return names
}

// readHistory chooses the release's name and returns its records. If another's are in the way, the error is refused.
func (j *job) readHistory(ctx context.Context) (history, error) {
	names := releaseNames(j.owner)
	j.name = names[0]
	list, err := j.Core.Secrets(j.namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,name in (" + strings.Join(names, ",") + ")"})
	if err != nil {
		return nil, fmt.Errorf("read the release: %w", err)
	}
	histories := map[string]history{}
	for i, secret := range list.Items {
		histories[secret.Labels["name"]] = append(histories[secret.Labels["name"]], &record{Secret: &list.Items[i]})
	}
	for _, h := range histories {
		slices.SortFunc(h, func(a, b *record) int { return cmp.Compare(a.revision(), b.revision()) })
	}
	reported, _, _ := unstructured.NestedString(j.pass.Resource.Object, "status", "deployedRelease", "name")
	for _, name := range names {
		h := histories[name]
		// Helm's own commands drop the marks of the records that they write.
		if slices.ContainsFunc(h, j.ownsRecord) || name == reported && !slices.ContainsFunc(h, isMarked) {
			j.name = name
			return h, nil
		}
	}
	for _, name := range names {
		h := histories[name]
		if j.name = name; h == nil {
			return nil, nil
		}
		if last, err := h.last().decode(); err == nil && !slices.ContainsFunc(h, isMarked) && last.Chart != nil && last.Chart.Name() == j.chart.Name() {
			if j.annotated(adoptAnnotation) && j.pass.Resource.GetDeletionTimestamp() == nil {
				return h, nil
			}
			j.name = ""
			return nil, refused{fmt.Errorf("the Helm release %s was not installed by this %s; to take it over, annotate the %[2]s with %s=true", name, j.owner.Kind, adoptAnnotation)}
		}
	}
	j.name = ""
	return nil, refused{fmt.Errorf("the Helm releases %s belong to others; choose another name", strings.Join(names, " and "))}
}

// ownsRecord goes by name, so that a resource that was restored from a backup finds its release.
func (j *job) ownsRecord(r *record) bool {
	c := metav1.GetControllerOf(r)
	return j.owner.Owns(r) || c != nil && c.Name == j.owner.Name && schema.FromAPIVersionAndKind(c.APIVersion, c.Kind).GroupKind() == j.owner.GroupKind()
}

func isMarked(r *record) bool {
	return len(r.OwnerReferences) > 0 || r.Annotations[operator.OwnerAnnotation] != ""
}

func (j *job) newRecord(r *release.Release) *record {
	return &record{decoded: r, Secret: &corev1.Secret{Type: recordType,
		Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", j.name, r.Version), Namespace: j.namespace, Annotations: map[string]string{inputsAnnotation: j.inputs},
		Labels: map[string]string{"owner": "helm", "name": j.name, "version": strconv.Itoa(r.Version), "createdAt": strconv.FormatInt(time.Now().Unix(), 10)}}}
}

// save writes a record with a new status. It fails if another has written it since it was read.
func (j *job) save(ctx context.Context, r *record, status releasecommon.Status, description string) error {
	decoded, err := r.decode()
	if err != nil {
		return err
	}
	decoded.SetStatus(status, cmp.Or(description, decoded.Info.Description))
	secret := r.DeepCopy()
	data, err := encode(decoded)
	secret.Data, secret.Labels["status"], secret.Labels[ChartLabel] = map[string][]byte{"release": data}, status.String(), j.chart.Name()
	if status == releasecommon.StatusSuperseded {
		delete(secret.Labels, ChartLabel) // There is no need to watch it.
	}
	secret.OwnerReferences = nil
	j.owner.Mark(secret, true)
	j.owner.Annotate(secret)
	if err == nil && secret.ResourceVersion == "" {
		secret, err = j.Core.Secrets(j.namespace).Create(ctx, secret, metav1.CreateOptions{FieldManager: fieldManager})
	} else if err == nil {
		secret, err = j.Core.Secrets(j.namespace).Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return fmt.Errorf("record revision %d: %w", r.revision(), err)
	}
	r.Secret = secret
	return nil
}

func (j *job) deleteRecord(ctx context.Context, r *record) error {
	err := j.Core.Secrets(j.namespace).Delete(ctx, r.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &r.UID}})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete the record of revision %d: %w", r.revision(), err)
	}
	return nil
}

// tidy leaves one record deployed, and the history no longer than Helm does.
func (j *job) tidy(ctx context.Context, h history) (err error) {
	for i, r := range h {
		switch {
		case r == h.deployed() || r == h.last():
		case i < len(h)-maxHistory:
			err = j.deleteRecord(ctx, r)
		case r.status() == releasecommon.StatusDeployed:
			err = j.save(ctx, r, releasecommon.StatusSuperseded, "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
