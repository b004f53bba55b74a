package packageserver

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/manager/manifests"
)

// SecretName is that of the Secret with the authority that all replicas share. Deleting it makes a new one.
const SecretName = manifests.Name + "-ca"

const (
	authorityLifetime = 2 * 365 * 24 * time.Hour
	renewBefore       = 30 * 24 * time.Hour
)

// certificate keeps the shared authority valid, the APIService trusting it, and this replica's certificate signed by it.
type certificate struct {
	client    client.Client
	own       client.Reader
	namespace string

	authority []byte
	current   atomic.Pointer[tls.Certificate]
}

func setupCertificate(mgr manager.Manager, deps Deps) (*certificate, error) {
	c := &certificate{client: mgr.GetClient(), own: deps.Own, namespace: deps.Namespace}
	again := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	return c, builder.ControllerManagedBy(mgr).Named("certificate").
		WatchesRawSource(source.Kind[client.Object](deps.Own, &corev1.Secret{}, again)).
		WatchesRawSource(source.Kind[client.Object](deps.Own, manifests.NewAPIService(), again)).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			queue.Add(reconcile.Request{})
			return nil
		})).
		WithOptions(controller.Options{NeedLeaderElection: new(false)}).
		Complete(c)
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := c.current.Load(); current != nil {
		return current, nil
	}
	return nil, errors.New("there is no certificate yet")
}

func (c *certificate) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	secret := &corev1.Secret{Namespace: c.namespace, Name: SecretName, Labels: manifests.Labels(), Type: corev1.SecretTypeTLS}
	if err := c.own.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	authority := certs.Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
	parsed, err := tls.X509KeyPair(authority.Cert, authority.Key)
	if err != nil || time.Until(parsed.Leaf.NotAfter) <= renewBefore {
		return reconcile.Result{}, settled(c.renew(ctx, secret))
	}
	if !bytes.Equal(c.authority, authority.Cert) {
		pair, err := authority.IssueServer(certs.ServiceHosts(manifests.Name, c.namespace), parsed.Leaf.NotAfter)
		if err != nil {
			return reconcile.Result{}, err
		}
		serving, err := tls.X509KeyPair(pair.Cert, pair.Key)
		if err != nil {
			return reconcile.Result{}, err
		}
		c.authority = authority.Cert
		c.current.Store(&serving)
	}
	if err := settled(c.trust(ctx)); err != nil {
		return reconcile.Result{}, fmt.Errorf("give APIService %s its CA: %w", manifests.APIServiceName, err)
	}
	return reconcile.Result{RequeueAfter: time.Until(parsed.Leaf.NotAfter) - renewBefore}, nil
}

// settled drops the error of a write that another replica has beaten.
func settled(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *certificate) renew(ctx context.Context, secret *corev1.Secret) error {
	authority, err := certs.NewAuthority(manifests.Name, time.Now().Add(authorityLifetime))
	if err != nil {
		return err
	}
	secret.Data = map[string][]byte{corev1.TLSCertKey: authority.Cert, corev1.TLSPrivateKeyKey: authority.Key}
	if secret.ResourceVersion == "" {
		return c.client.Create(ctx, secret)
	}
	return c.client.Update(ctx, secret)
}

// trust leaves alone an APIService that leads to another server.
func (c *certificate) trust(ctx context.Context) error {
	service := manifests.NewAPIService()
	if err := c.own.Get(ctx, client.ObjectKeyFromObject(service), service); err != nil {
		return client.IgnoreNotFound(err)
	}
	field := func(path ...string) string {
		text, _, _ := unstructured.NestedString(service.Object, append([]string{"spec"}, path...)...)
		return text
	}
	bundle := base64.StdEncoding.EncodeToString(c.authority)
	if field("service", "namespace") != c.namespace || field("service", "name") != manifests.Name || field("caBundle") == bundle {
		return nil
	}
	if err := unstructured.SetNestedField(service.Object, bundle, "spec", "caBundle"); err != nil {
		return err
	}
	return c.client.Update(ctx, service)
}
