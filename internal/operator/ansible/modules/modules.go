// Package modules carries out the tasks of the operator_sdk.util collection, whose plugins only pass their arguments on.
package modules

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/util/json"
)

// Run is the run whose tasks are served.
type Run struct {
	// Kubeconfig is the file through which it reaches the cluster.
	Kubeconfig string
	Metrics    *Metrics
	// Requeue asks for the next run.
	Requeue func(after time.Duration)
}

// result is a task's result, as Ansible takes it.
type result map[string]any

// ServeHTTP carries out the task that the path's last element names. Its arguments are the body.
func (r Run) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var answer result
	var err error
	switch name := path.Base(request.URL.Path); name {
	case "k8s_status":
		answer, err = call(request, r.setStatus)
	case "k8s_event":
		answer, err = call(request, r.recordEvent)
	case "osdk_metric":
		answer, err = call(request, r.Metrics.update)
	case "requeue_after":
		answer, err = call(request, r.requeueAfter)
	default:
		err = fmt.Errorf("operator_sdk.util has no module %q", name)
	}
	if err != nil {
		answer = result{"failed": true, "msg": err.Error()}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func call[Arguments any](request *http.Request, module func(context.Context, Arguments) (result, error)) (result, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	var arguments Arguments
	if err := json.Unmarshal(body, &arguments); err != nil {
		return nil, err
	}
	return module(request.Context(), arguments)
}

type requeueArguments struct {
	Time string `json:"time"`
}

func (r Run) requeueAfter(_ context.Context, a requeueArguments) (result, error) {
	after, err := time.ParseDuration(a.Time)
	if err != nil || after <= 0 {
		return nil, fmt.Errorf("time is %q, but must be a duration above zero, such as 30s or 1h30m", a.Time)
	}
	r.Requeue(after)
	return result{"period": a.Time, "changed": false}, nil
}
