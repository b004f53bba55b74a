package operator

import (
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"
)

// optionalEvents takes a refused event for no fault: the roles that operator-sdk scaffolds allow few or none.
type optionalEvents struct {
	record.EventSink
	log  logr.Logger
	told sync.Once
}

func (o *optionalEvents) Create(event *corev1.Event) (*corev1.Event, error) {
	written, err := o.EventSink.Create(event)
	return o.unlessRefused(event, written, err)
}

func (o *optionalEvents) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	written, err := o.EventSink.Patch(event, patch)
	return o.unlessRefused(event, written, err)
}

func (o *optionalEvents) unlessRefused(event, written *corev1.Event, err error) (*corev1.Event, error) {
	if !apierrors.IsForbidden(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return written, err
	}
	o.told.Do(func() {
		o.log.Info("Some events are not recorded; to have them, let the operator create and patch events", "namespace", event.Namespace)
	})
	return event, nil
}
