// Package controllers runs those of Kubernetes' controllers that operators lean on.
package controllers

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/certificates/rootcacertpublisher"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/cronjob"
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/endpoint"
	"k8s.io/kubernetes/pkg/controller/endpointslice"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	accounts "k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"k8s.io/kubernetes/pkg/controller/ttlafterfinished"
	"k8s.io/kubernetes/pkg/serviceaccount"
)

const (
	workers              = 4
	maxEndpointsPerSlice = 100
)

// Options connects the controllers to their cluster.
type Options struct {
	Config *rest.Config
	// Authority is the certificate by which clients trust the API server.
	Authority []byte
	// TokenKeyFile holds the key that signs service account tokens.
	TokenKeyFile string
}

// Set is the controllers and what they share. Others may add to its informers until it starts.
type Set struct {
	Client    kubernetes.Interface
	Informers informers.SharedInformerFactory

	options           Options
	metadata          metadata.Interface
	metadataInformers metadatainformer.SharedInformerFactory
	informersStarted  chan struct{}
	runs              []func(context.Context)
	errs              []error
}

// New prepares the controllers. The API server must be ready.
func New(ctx context.Context, options Options) (*Set, error) {
	config := rest.CopyConfig(options.Config)
	config.UserAgent = "kube-controller-manager"
	client, clientErr := kubernetes.NewForConfig(config)
	metadataClient, metadataErr := metadata.NewForConfig(config)
	if err := errors.Join(clientErr, metadataErr); err != nil {
		return nil, err
	}
	s := &Set{
		Client:            client,
		Informers:         informers.NewSharedInformerFactory(client, 0),
		options:           options,
		metadata:          metadataClient,
		metadataInformers: metadatainformer.NewSharedInformerFactory(metadataClient, 0),
		informersStarted:  make(chan struct{}),
	}
	s.addAccess(ctx)
	s.addWorkloads(ctx)
	s.addGarbageCollector(ctx)
	s.addNamespaceDeleter(ctx)
	s.addClaimBinder()
	return s, errors.Join(s.errs...)
}

// Start runs the controllers until ctx ends. It returns once they have seen the cluster's objects.
func (s *Set) Start(ctx context.Context) error {
	s.Informers.Start(ctx.Done())
	s.metadataInformers.Start(ctx.Done())
	close(s.informersStarted)
	if err := s.Informers.WaitForCacheSyncWithContext(ctx).AsError(); err != nil {
		return err
	}
	for _, run := range s.runs {
		go run(ctx)
	}
	return nil
}

type controller interface {
	Run(ctx context.Context, workers int)
}

func (s *Set) add(c controller, err error) {
	s.errs = append(s.errs, err)
	s.runs = append(s.runs, func(ctx context.Context) { c.Run(ctx, workers) })
}

func (s *Set) addAccess(ctx context.Context) {
	core, logger := s.Informers.Core().V1(), klog.FromContext(ctx)
	s.add(accounts.NewServiceAccountsController(logger, core.ServiceAccounts(), core.Namespaces(), s.Client, accounts.DefaultServiceAccountsControllerOptions()))
	s.add(rootcacertpublisher.NewPublisher(core.ConfigMaps(), core.Namespaces(), s.Client, s.options.Authority))
	s.add(clusterroleaggregation.NewClusterRoleAggregation(s.Informers.Rbac().V1().ClusterRoles(), s.Client.RbacV1()), nil)

	key, keyErr := keyutil.PrivateKeyFromFile(s.options.TokenKeyFile)
	tokens, err := serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key)
	s.errs = append(s.errs, keyErr, err)
	s.add(accounts.NewTokensController(logger, core.ServiceAccounts(), core.Secrets(), s.Client,
		accounts.TokensControllerOptions{TokenGenerator: tokens, RootCA: s.options.Authority}))
}

func (s *Set) addWorkloads(ctx context.Context) {
	core, apps, batch := s.Informers.Core().V1(), s.Informers.Apps().V1(), s.Informers.Batch().V1()
	pods := core.Pods()
	s.add(deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), pods, s.Client))
	s.add(replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), pods, s.Client, replicaset.BurstReplicas), nil)
	s.add(statefulset.NewStatefulSetController(ctx, pods, apps.StatefulSets(), core.PersistentVolumeClaims(), apps.ControllerRevisions(), s.Client), nil)
	s.add(daemon.NewDaemonSetsController(ctx, apps.DaemonSets(), apps.ControllerRevisions(), pods, core.Nodes(), s.Client, flowcontrol.NewBackOff(time.Second, 15*time.Minute)))
	s.add(job.NewController(ctx, s.Client, pods, batch.Jobs(), nil, nil))
	s.add(cronjob.NewControllerV2(ctx, batch.Jobs(), batch.CronJobs(), s.Client))
	s.add(ttlafterfinished.New(ctx, batch.Jobs(), s.Client), nil)
	s.add(endpoint.NewEndpointController(ctx, pods, core.Services(), core.Endpoints(), s.Client, 0), nil)
	s.add(endpointslice.NewController(ctx, pods, core.Services(), core.Nodes(), s.Informers.Discovery().V1().EndpointSlices(), maxEndpointsPerSlice, s.Client, 0), nil)
}
