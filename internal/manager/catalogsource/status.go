package catalogsource

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/manager/content"
)

// The values of status.connectionState.lastObservedState.
const (
	Ready      = "READY"
	Connecting = "CONNECTING"
	Failing    = "TRANSIENT_FAILURE"
)

// ReadyCondition says the same as the connection state, and of which generation.
const ReadyCondition = "Ready"

const (
	// serverInterval is how often a gRPC server is read again; it cannot announce a change.
	serverInterval = 5 * time.Minute
	// templateInterval is how soon a template follows an upgrade of the cluster.
	templateInterval = 15 * time.Minute
	minPollInterval  = time.Second
	maxMessageLength = 4096
)

// observed reports whether the status speaks of the present spec.
func observed(object *v1alpha1.CatalogSource) bool {
	ready := meta.FindStatusCondition(object.Status.Conditions, ReadyCondition)
	return ready != nil && ready.ObservedGeneration == object.Generation
}

// IsReady reports whether the status says that the present spec has been read.
func IsReady(object *v1alpha1.CatalogSource) bool {
	return observed(object) && meta.IsStatusConditionTrue(object.Status.Conditions, ReadyCondition)
}

func statusOf(source *content.Source, template *template, now metav1.Time) v1alpha1.CatalogSourceStatus {
	object := source.Object
	old := object.Status.DeepCopy()
	status := v1alpha1.CatalogSourceStatus{Conditions: old.Conditions}
	connection := v1alpha1.GRPCConnectionState{Address: cmp.Or(object.Spec.Image, object.Spec.Address), LastObservedState: Connecting}
	ready := metav1.Condition{Type: ReadyCondition, Status: metav1.ConditionUnknown, Reason: "Loading"}

	if source.Err != nil {
		status.Reason, status.Message = reasonFor(source), fmt.Sprintf("%.*s", maxMessageLength, source.Err)
		connection.LastObservedState = Failing
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, string(status.Reason), status.Message
	} else if _, invalid := pollInterval(object); invalid != "" {
		status.Reason, status.Message = v1alpha1.CatalogSourceIntervalInvalidError, invalid
	}
	if c := source.Content; c != nil {
		connection.Address, connection.LastObservedState = c.Address, Ready
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "Loaded", fmt.Sprintf("packages: %d", len(c.Catalog.Packages))
		if source.Err != nil {
			status.Message = "the catalog is served as it was last read, since reading it again failed: " + status.Message
		}
		if c.ConfigMap != nil {
			status.ConfigMapResource = c.ConfigMap.DeepCopy()
			status.ConfigMapResource.LastUpdateTime = now
			if was := old.ConfigMapResource; was != nil && was.UID == c.ConfigMap.UID && was.ResourceVersion == c.ConfigMap.ResourceVersion {
				status.ConfigMapResource = was
			}
		}
	}
	connection.LastConnectTime = now
	if was := old.GRPCConnectionState; was != nil && was.Address == connection.Address && was.LastObservedState == connection.LastObservedState {
		connection = *was
	}
	status.GRPCConnectionState = &connection
	if object.Poll() {
		if status.LatestImageRegistryPoll = old.LatestImageRegistryPoll; source.Content != nil && source.Err == nil {
			status.LatestImageRegistryPoll = &now
		}
	}

	for _, condition := range append(templateConditions(template), ready) {
		condition.ObservedGeneration, condition.LastTransitionTime = object.Generation, now
		if condition.Status == "" {
			meta.RemoveStatusCondition(&status.Conditions, condition.Type)
		} else {
			meta.SetStatusCondition(&status.Conditions, condition)
		}
	}
	return status
}

func reasonFor(source *content.Source) v1alpha1.ConditionReason {
	switch {
	case errors.Is(source.Err, content.ErrInvalidSpec):
		return v1alpha1.CatalogSourceSpecInvalidError
	case content.FromConfigMap(source.Object):
		return v1alpha1.CatalogSourceConfigMapError
	}
	return v1alpha1.CatalogSourceRegistryServerError
}

// templateConditions have no status if there is no template.
func templateConditions(t *template) []metav1.Condition {
	templates, image := metav1.Condition{Type: "TemplatesHaveResolved"}, metav1.Condition{Type: "ResolvedImage"}
	if t != nil {
		templates.Status, templates.Reason, templates.Message = metav1.ConditionTrue, "AllTemplatesResolved", "catalog image reference was successfully resolved"
		if len(t.unknown) > 0 {
			templates.Status, templates.Reason = metav1.ConditionFalse, "UnableToResolve"
			templates.Message = "cannot construct catalog image reference, variable(s) " + strings.Join(t.unknown, ", ") + " couldn't be resolved"
		}
		image.Status, image.Reason, image.Message = templates.Status, templates.Reason, t.filled
	}
	return []metav1.Condition{templates, image}
}

// pollInterval is zero for a catalog that is not polled. invalid says why the default is used.
func pollInterval(object *v1alpha1.CatalogSource) (interval time.Duration, invalid string) {
	if !object.Poll() {
		return 0, ""
	}
	poll := object.Spec.UpdateStrategy.RegistryPoll
	return max(poll.Interval.Duration, minPollInterval), poll.ParsingError
}

// nextLook returns when to look at a healthy catalog again, or zero for not until it is edited.
func nextLook(object *v1alpha1.CatalogSource, hasTemplate bool) time.Duration {
	interval, _ := pollInterval(object)
	switch {
	case hasTemplate && (interval == 0 || interval > templateInterval):
		return templateInterval
	case object.Spec.Image == "" && object.Spec.Address != "":
		return serverInterval
	}
	return interval
}
