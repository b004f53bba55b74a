package console

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/kube"
)

const (
	maxEvents   = 100
	logLines    = 500
	maxLogBytes = 2 << 20
	logInterval = 700 * time.Millisecond
)

// eventList is the newest events of some objects, or why they cannot be shown.
type eventList struct {
	Events  []corev1.Event
	Trouble *trouble
}

func (c *Console) events(v *visit, namespace string, concerns func(corev1.ObjectReference) bool) eventList {
	v.watch(namespace, eventKind)
	var list corev1.EventList
	err := c.cluster.List(v.Context(), &list, client.InNamespace(namespace))
	events := slices.DeleteFunc(list.Items, func(event corev1.Event) bool { return !concerns(event.InvolvedObject) })
	for i := range events {
		if e := &events[i]; e.Series != nil {
			e.LastTimestamp.Time, e.Count = e.Series.LastObservedTime.Time, e.Series.Count
		} else if e.LastTimestamp.IsZero() {
			e.LastTimestamp = e.CreationTimestamp
		}
	}
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return b.LastTimestamp.Compare(a.LastTimestamp.Time) })
	return eventList{events[:min(len(events), maxEvents)], troubleOf(err)}
}

func (c *Console) eventsPage(v *visit) (*page, error) {
	view, err := c.operatorView(v, "events")
	if err != nil {
		return nil, err
	}
	operator := view.Operator.Operator
	list := c.events(v, operator.Namespace, func(object corev1.ObjectReference) bool { return belongsTo(operator, object) })
	return &page{template: "operator-events", title: "Events of " + view.Operator.Title(), data: struct {
		operatorView
		List eventList
	}{view, list}}, nil
}

// belongsTo goes by name, since the events of pods that are gone say most.
func belongsTo(operator admin.Operator, object corev1.ObjectReference) bool {
	if operator.Subscription != nil && object.UID == operator.Subscription.UID || operator.Plan != nil && object.UID == operator.Plan.UID {
		return true
	}
	for _, csv := range operator.CSVs {
		for _, deployment := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
			suffix, named := strings.CutPrefix(object.Name, deployment.Name)
			if dashes, known := map[string]int{"Deployment": 0, "ReplicaSet": 1, "Pod": 2}[object.Kind]; known && named && strings.Count(suffix, "-") == dashes && (suffix == "" || suffix[0] == '-') {
				return true
			}
		}
		if object.Kind == csvKind.Kind && (object.Name == csv.Name || object.Name == csv.Spec.Replaces) {
			return true
		}
	}
	return false
}

type logsView struct {
	operatorView
	// Sources are POD/CONTAINER.
	Sources         []string
	Source, Command string
	Log             string
	Simulated       bool
	Trouble         *trouble
}

var terminalCodes = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")

func (c *Console) logsPage(v *visit) (*page, error) {
	operator, err := c.operatorView(v, "logs")
	if err != nil {
		return nil, err
	}
	view := &logsView{operatorView: operator}
	result := &page{template: "operator-logs", title: "Logs of " + view.Operator.Title(), data: view}
	csv := view.Operator.Operator.CSV()
	if csv == nil {
		return result, nil
	}
	workload, err := admin.Workload(v.Context(), c.cluster, csv)
	simulated, usual := map[string]bool{}, ""
	for _, pod := range workload.Pods {
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			source := pod.Name + "/" + container.Name
			view.Sources, simulated[source] = append(view.Sources, source), kube.Simulated(&pod)
			if container.Name == cmp.Or(pod.Annotations["kubectl.kubernetes.io/default-container"], "manager") {
				usual = cmp.Or(usual, source)
			}
		}
	}
	if view.Trouble = troubleOf(err); len(view.Sources) == 0 {
		return result, nil
	}
	if view.Source = v.Param("source"); !slices.Contains(view.Sources, view.Source) {
		view.Source = cmp.Or(usual, view.Sources[0])
	}
	pod, container, _ := strings.Cut(view.Source, "/")
	options := &corev1.PodLogOptions{Container: container, Previous: v.Param("previous") != "", TailLines: new(int64(logLines)), LimitBytes: new(int64(maxLogBytes))}
	request := c.cluster.Core.Pods(csv.Namespace).GetLogs(pod, options).Do(v.Context())
	log, _ := request.Raw()
	view.Log, view.Trouble, view.Simulated = terminalCodes.ReplaceAllString(string(log), ""), troubleOf(request.Error()), simulated[view.Source]
	follow := "--follow"
	if options.Previous {
		follow = "--previous"
	}
	view.Command = c.kubectl(csv.Namespace, "logs", pod, "-c", container, follow)
	v.every(logInterval)
	return result, nil
}
