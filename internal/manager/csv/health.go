package csv

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
)

// health tells what an operator is still waiting for. The zero value is healthy.
type health struct {
	waiting string
	// rolling is true while pods are being replaced, and apiService if it is an API service that is awaited.
	rolling, deadlineExceeded, apiService bool
}

func deploymentNames(csv *CSV) []string {
	var names []string
	for _, deployment := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		names = append(names, deployment.Name)
	}
	return names
}

func (p *pass) observeHealth(ctx context.Context) (health, error) {
	for _, name := range deploymentNames(p.csv) {
		current, err := p.Current(ctx, owned.NewRef(install.DeploymentKind, p.csv.Namespace, name))
		if err != nil {
			return health{}, err
		}
		if current == nil {
			return health{waiting: "deployment " + name + " is missing"}, nil
		}
		if h := deploymentHealth(current.(*appsv1.Deployment)); h.waiting != "" {
			h.waiting = "waiting for deployment " + name + " to become ready: " + h.waiting
			return h, nil
		}
	}
	for _, service := range p.csv.GetOwnedAPIServiceDescriptions() {
		trouble, err := p.apiServiceTrouble(ctx, service.GetName())
		if apierrors.IsNotFound(err) {
			trouble, err = "it is missing", nil
		}
		if trouble != "" || err != nil {
			return health{waiting: "waiting for APIService " + service.GetName() + " to become available: " + trouble, apiService: true}, err
		}
	}
	return health{}, nil
}

// deploymentHealth asks that no outdated pod is left and that the Deployment is available, not that all pods are.
func deploymentHealth(deployment *appsv1.Deployment) health {
	status := deployment.Status
	const unavailable = "it does not have minimum availability"
	if status.ObservedGeneration == 0 {
		// In the words that would follow in a moment, the CSV's status need not be written again.
		return health{waiting: unavailable, rolling: true}
	} else if status.ObservedGeneration < deployment.Generation {
		return health{waiting: "its new spec has not been taken up yet", rolling: true}
	}
	var h health
	var available bool
	var cause string
	for _, condition := range status.Conditions {
		switch holds := condition.Status == corev1.ConditionTrue; condition.Type {
		case appsv1.DeploymentAvailable:
			available = holds
		case appsv1.DeploymentProgressing:
			h.deadlineExceeded = condition.Reason == "ProgressDeadlineExceeded"
		case appsv1.DeploymentReplicaFailure:
			if holds {
				cause = condition.Message
			}
		}
	}
	switch outdated := status.Replicas - status.UpdatedReplicas; {
	case outdated > 0:
		h.waiting, h.rolling = cmp.Or(cause, fmt.Sprintf("%d outdated replica(s) still run", outdated)), true
	// With maxUnavailable as high as the replicas, a Deployment counts as available with none.
	case !available || status.AvailableReplicas == 0 && (deployment.Spec.Replicas == nil || *deployment.Spec.Replicas > 0):
		h.waiting = cmp.Or(cause, unavailable)
	default:
		return health{}
	}
	return h
}

// apiServiceTrouble returns why an APIService is not available, or "".
func (p *pass) apiServiceTrouble(ctx context.Context, name string) (string, error) {
	conditions, err := p.APIServiceConditions(ctx, name)
	for _, condition := range conditions {
		if condition.Type != "Available" {
			continue
		}
		if condition.Status == corev1.ConditionTrue {
			return "", nil
		}
		// The message holds addresses and times, and would rewrite the CSV's status at every probe.
		return condition.Reason, nil
	}
	return "it has not been checked yet", err
}
