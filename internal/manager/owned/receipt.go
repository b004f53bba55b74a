package owned

import (
	"context"
	"encoding/json"
	"strings"
	"sync"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
)

const (
	receiptLabel = "operon.dev/receipt"
	// receiptAnnotation names the receipt's CSV as namespace/name.
	receiptAnnotation = "operon.dev/receipt-for"
	// receiptKey holds the JSON of a Receipt. Later releases must read it: add fields, and change none.
	receiptKey = "receipt.v1.json"
)

var receiptKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")

// Receipt records what an approved plan installed for one CSV. It is a ConfigMap in the manager's namespace, out of
// reach of those who can write the CSV, and it outlives the plan, the Subscription and the catalog.
type Receipt struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID is the CSV's. It is empty until the plan has made the CSV.
	UID types.UID `json:"uid,omitempty"`
	// Plan is the name of the InstallPlan.
	Plan    string                `json:"plan"`
	Package string                `json:"package"`
	Lookup  v1alpha1.BundleLookup `json:"lookup"`
	// Digest is the bundle's ContentDigest.
	Digest string        `json:"digest,omitempty"`
	Grant  install.Grant `json:"grant"`
	// Shared are the bundle's own objects and the generated service accounts.
	Shared []Ref `json:"shared,omitempty"`
	// CRDs holds the bundle's by name.
	CRDs map[string]InstalledCRD `json:"crds,omitempty"`
	// Config is the Subscription's last one. It stays in force when the Subscription is deleted.
	Config install.Config `json:"config,omitzero"`

	resourceVersion string
}

// InstalledCRD tells whether a CRD is still as its bundle has it.
type InstalledCRD struct {
	Hash       string `json:"hash"`
	Generation int64  `json:"generation"`
}

// CSV returns the key of the receipt's CSV.
func (r *Receipt) CSV() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// ContentDigest pins a bundle that a catalog holds inline. It is empty for one that its image's digest pins.
func ContentDigest(lookup v1alpha1.BundleLookup, b *bundle.Bundle) string {
	if lookup.Path != "" {
		return ""
	}
	var contents []any
	for _, object := range b.Manifests() {
		contents = append(contents, object.Object)
	}
	return install.Hash(contents)
}

// Receipts stores receipts. Those that it returns are shared: to change one, Put a copy with new maps and slices.
type Receipts struct {
	cache     client.Reader
	direct    client.Client
	namespace string
	// decoded holds the latest *Receipt by the key of its CSV.
	decoded sync.Map
}

// For returns the CSV whose receipt an object is, if it is one.
func (s *Receipts) For(object metav1.Object) (types.NamespacedName, bool) {
	namespace, name, found := strings.Cut(object.GetAnnotations()[receiptAnnotation], "/")
	return types.NamespacedName{Namespace: namespace, Name: name}, found && object.GetNamespace() == s.namespace
}

func (s *Receipts) ref(csv types.NamespacedName) Ref {
	return NewRef(receiptKind, s.namespace, "receipt-"+strings.ToLower(install.Hash(csv.String())))
}

// Get returns a CSV's receipt, or nil.
func (s *Receipts) Get(ctx context.Context, csv types.NamespacedName) (*Receipt, error) {
	ref := s.ref(csv)
	cached := ref.Metadata()
	if known, found := s.decoded.Load(csv); found && s.cache.Get(ctx, ref.Key(), cached) == nil {
		if receipt := known.(*Receipt); receipt.resourceVersion == cached.ResourceVersion || older(cached.ResourceVersion, receipt.resourceVersion) {
			return receipt, nil
		}
	}
	stored := &corev1.ConfigMap{}
	if err := s.direct.Get(ctx, ref.Key(), stored); apierrors.IsNotFound(err) {
		s.decoded.Delete(csv)
		return nil, nil
	} else if err != nil {
		return nil, wrap(err, "read the receipt of %s", csv)
	}
	receipt := &Receipt{resourceVersion: stored.ResourceVersion}
	if err := json.Unmarshal([]byte(stored.Data[receiptKey]), receipt); err != nil {
		return nil, wrap(err, "%s, the receipt of %s, is damaged; delete it and install the operator again", ref, csv)
	}
	s.decoded.Store(csv, receipt)
	return receipt, nil
}

// All returns every receipt.
func (s *Receipts) All(ctx context.Context) ([]*Receipt, error) {
	_, form := cachedForm(receiptKind)
	list := form.(*metav1.PartialObjectMetadataList)
	if err := s.cache.List(ctx, list, client.InNamespace(s.namespace), client.HasLabels{receiptLabel}); err != nil {
		return nil, err
	}
	var all []*Receipt
	for i := range list.Items {
		csv, _ := s.For(&list.Items[i])
		if receipt, err := s.Get(ctx, csv); err != nil {
			return nil, err
		} else if receipt != nil {
			all = append(all, receipt)
		}
	}
	return all, nil
}

// Put stores a receipt in place of previous, which is nil if there was none, and returns it as stored.
func (s *Receipts) Put(ctx context.Context, receipt Receipt, previous *Receipt) (*Receipt, error) {
	data, err := json.Marshal(receipt)
	if err != nil {
		return nil, err
	}
	stored := &corev1.ConfigMap{ObjectMeta: s.ref(receipt.CSV()).Metadata().ObjectMeta, Data: map[string]string{receiptKey: string(data)}}
	stored.Labels = map[string]string{install.ManagedLabel: "true", receiptLabel: "true"}
	stored.Annotations = map[string]string{receiptAnnotation: receipt.CSV().String()}
	switch {
	case previous == nil:
		err = s.direct.Create(ctx, stored)
	case install.Hash(previous) == install.Hash(receipt):
		return previous, nil
	default:
		stored.ResourceVersion = previous.resourceVersion
		err = s.direct.Update(ctx, stored)
	}
	if err != nil {
		s.decoded.Delete(receipt.CSV())
		return nil, wrap(err, "write the receipt of %s", receipt.CSV())
	}
	// Decoding it again lets go of the bundle that it was made from.
	kept := &Receipt{resourceVersion: stored.ResourceVersion}
	if err := json.Unmarshal(data, kept); err != nil {
		return nil, err
	}
	s.decoded.Store(receipt.CSV(), kept)
	return kept, nil
}

// Delete removes a receipt, unless it has changed since it was read.
func (s *Receipts) Delete(ctx context.Context, receipt *Receipt) error {
	defer s.decoded.Delete(receipt.CSV())
	err := s.direct.Delete(ctx, s.ref(receipt.CSV()).Metadata(), client.Preconditions{ResourceVersion: &receipt.resourceVersion})
	return wrap(client.IgnoreNotFound(err), "delete the receipt of %s", receipt.CSV())
}
