package install

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math/big"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// OLM's labels.
const (
	ManagedLabel         = "olm.managed"
	OwnerLabel           = "olm.owner"
	OwnerKindLabel       = "olm.owner.kind"
	OwnerNamespaceLabel  = "olm.owner.namespace"
	CopiedFromLabel      = "olm.copiedFrom"
	PermissionsHashLabel = "olm.permissions.hash"
	DeploymentHashLabel  = "olm.deployment-spec-hash"
	WebhookNameLabel     = "olm.webhook-description-generate-name"
	WebhookHashLabel     = "olm.webhook-description-hash"
	// ComponentLabelPrefix starts the label that ComponentLabel returns.
	ComponentLabelPrefix = "operators.coreos.com/"
	// APILabelPrefix starts the labels that tell which APIs a CSV provides and requires.
	APILabelPrefix = "olm.api."
)

// OLM's annotations.
const (
	GroupAnnotation            = "olm.operatorGroup"
	GroupNamespaceAnnotation   = "olm.operatorNamespace"
	TargetNamespacesAnnotation = "olm.targetNamespaces"
	ProvidedAPIsAnnotation     = "olm.providedAPIs"
	PropertiesAnnotation       = "operatorframework.io/properties"
	CAHashAnnotation           = "olmcahash"
	// AlongsideAnnotationPrefix starts the annotations by which a CRD names the CSVs that came with it.
	AlongsideAnnotationPrefix = "operatorframework.io/installed-alongside-"
)

// Operon's annotations that users read or write.
const (
	// VersionAnnotation holds a Subscription at a version or within a range.
	VersionAnnotation = "operon.dev/version"
	// RollbackAnnotation asks for, or marks, a return to an earlier version.
	RollbackAnnotation = "operon.dev/rollback"
	// PreviousVersionAnnotation on a CSV is the version, such as "1.0.0", that ran before it.
	PreviousVersionAnnotation = "operon.dev/previous-version"
	// PausedAnnotation, if "true", suspends repair and upgrades.
	PausedAnnotation = "operon.dev/paused"
	// AllowFieldLossAnnotation, if "true" on an InstallPlan, lets it drop fields that stored resources have set.
	AllowFieldLossAnnotation = "operon.dev/allow-field-loss"
)

// Annotations that the manager keeps for itself.
const (
	annotationPrefix = "operon.dev/"
	// OwnerAnnotation holds an owner's name when that is too long for OwnerLabel.
	OwnerAnnotation = "operon.dev/owner"
	// HashAnnotation identifies the content that was last applied to an object.
	HashAnnotation = "operon.dev/hash"
	// AdoptedAnnotation marks an object that was there before its operator, and so outlives it.
	AdoptedAnnotation = "operon.dev/adopted"
	// ConversionAnnotation on a CRD names, as namespace/name, the CSV whose bundle set its conversion webhook.
	ConversionAnnotation = "operon.dev/conversion"
)

// Paused reports whether an object carries PausedAnnotation.
func Paused(object metav1.Object) bool { return IsSet(object, PausedAnnotation) }

// IsSet reports whether an annotation of the object says "true".
func IsSet(object metav1.Object, annotation string) bool {
	return strings.EqualFold(object.GetAnnotations()[annotation], "true")
}

// OperatorName returns the name of the Operator object for a package in a namespace.
func OperatorName(pkg, namespace string) string { return pkg + "." + namespace }

// ComponentLabel returns the key of the label on everything that belongs to the Operator of that name.
func ComponentLabel(operator string) string {
	return ComponentLabelPrefix + strings.TrimRight(cut(operator, validation.LabelValueMaxLength), ".-_")
}

// APIName spells an API as olm.providedAPIs does: Kind.version.group.
func APIName(api schema.GroupVersionKind) string {
	return api.Kind + "." + api.Version + "." + api.Group
}

// Hash returns a digest of a value's JSON that fits a label. OLM's names and labels hold the same one.
func Hash(value any) string { return base62(mustJSON(value)) }

// hashedName returns the name that OLM gives to a generated role.
func hashedName(base string, content any) string {
	hash := base62(append(mustJSON(content), '\n'))
	if room := validation.DNS1123LabelMaxLength - len(hash); len(base) > room {
		base = base[:room-1]
	}
	return base + "-" + hash
}

// LabelValue returns a name as a label value, shortened if it must be.
func LabelValue(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	hash := ShortHash(name)
	return cut(name, validation.LabelValueMaxLength-len(hash)-1) + "-" + hash
}

// ShortHash returns up to 16 hexadecimal digits that stand for a text.
func ShortHash(text string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text))
	return fmt.Sprintf("%x", hash.Sum64())
}

func base62(data []byte) string {
	sum := sha256.Sum224(data)
	return new(big.Int).SetBytes(sum[:]).Text(62)
}

// mustJSON is for API types, which always encode.
func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func cut(text string, length int) string { return text[:min(len(text), length)] }
