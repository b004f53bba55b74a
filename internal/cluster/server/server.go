// Package server is the embedded cluster: etcd, kube-apiserver, controllers, a registry and a node, in one process.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/cluster/server/node"
	"operon.dev/operon/internal/cluster/server/registry"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
)

const serviceCIDR = "10.96.0.0/16"

// Options says which cluster to run.
type Options struct {
	Home home.Home
	// Ephemeral trades safety from a power cut for speed.
	Ephemeral bool
}

// Run serves a home's cluster until ctx ends or a part of it fails. The process must exit afterwards:
// only the pods are shut down, as etcd has already stored all that it acknowledged.
func Run(ctx context.Context, options Options) error {
	dir := cluster.DirOf(options.Home)
	if err := errors.Join(os.MkdirAll(string(dir), 0o700), os.Chmod(string(dir), 0o700), os.Chdir(string(dir))); err != nil {
		return err
	}
	if err := dir.Claim(); err != nil {
		return err
	}
	defer dir.Retract()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	started := collectLessGarbage()

	s := &server{Options: options, dir: dir, pki: pki(dir.Path("pki")), fail: fail}
	if err := s.start(ctx); err != nil {
		fail(err)
	} else {
		started()
	}
	<-ctx.Done()
	dir.Retract()
	if s.node != nil {
		s.node.Stop()
	}
	return failure(ctx)
}

type server struct {
	Options
	dir      cluster.Dir
	pki      pki
	settings *settings
	info     cluster.Info
	fail     context.CancelCauseFunc
	node     *node.Node
}

func (s *server) start(ctx context.Context) error {
	apiListener, registryListener, err := s.listen()
	if err != nil {
		return err
	}
	if err := s.pki.ensure(); err != nil {
		return fmt.Errorf("make the cluster's keys: %w", err)
	}
	etcd, err := startEtcd(s.dir.Path("etcd"), s.Ephemeral)
	if err != nil {
		return fmt.Errorf("start etcd: %w; if its data is damaged, 'operon cluster down --delete' erases the cluster", err)
	}
	go func() { s.fail(fmt.Errorf("etcd: %w", <-etcd.Err())) }()

	images, err := registry.Open(s.dir.Path("registry"), registry.Passwords{Push: s.settings.PushPassword, Pull: s.settings.PullPassword})
	if err != nil {
		return fmt.Errorf("open the registry: %w", err)
	}
	go func() { s.fail(fmt.Errorf("registry: %w", http.Serve(registryListener, images))) }()
	if err := image.SaveLogin(s.Home, s.info.Registry, registry.User, s.settings.PushPassword); err != nil {
		return fmt.Errorf("store the registry's login: %w", err)
	}

	authority, err := s.pki.read(authorityPair)
	if err != nil {
		return err
	}
	address := &rest.Config{Host: s.info.Server, CAData: authority.Cert}
	if err := s.writeKubeconfig(address); err != nil {
		return err
	}
	host, err := s.host(address, images)
	if err != nil {
		return err
	}
	s.node = node.New(kubernetesVersion, host)
	apiOptions, err := apiServerOptions(s.apiServerFlags())
	if err != nil {
		return err
	}
	apiOptions.SecureServing.Listener = apiListener
	if err := startKubernetes(ctx, s.fail, apiOptions, authority.Cert, s.node); err != nil {
		return err
	}
	s.info.Version = kubernetesVersion
	return s.dir.Announce(s.info)
}

// listen opens the ports of the last start if they are free: kubeconfigs hold the one, and image references the other.
func (s *server) listen() (apiListener, registryListener net.Listener, err error) {
	path := s.dir.Path("cluster.json")
	if s.settings, err = readSettings(path); err != nil {
		return nil, nil, err
	}
	before := *s.settings
	if apiListener, err = listen(&s.settings.APIPort); err != nil {
		return nil, nil, err
	}
	if registryListener, err = listen(&s.settings.RegistryPort); err != nil {
		return nil, nil, err
	}
	s.info.Server, s.info.Registry = "https://"+apiListener.Addr().String(), registryListener.Addr().String()
	if before.APIPort != 0 && before.APIPort != s.settings.APIPort {
		s.info.Notices = append(s.info.Notices, fmt.Sprintf("port %d was taken, so the API server moved to %s; 'operon cluster up' updates your kubeconfig", before.APIPort, s.info.Server))
	}
	if before.RegistryPort != 0 && before.RegistryPort != s.settings.RegistryPort {
		s.info.Notices = append(s.info.Notices, fmt.Sprintf("port %d was taken, so the registry moved to %s; deploy again whatever names its old address", before.RegistryPort, s.info.Registry))
	}
	return apiListener, registryListener, s.settings.write(path)
}

func (s *server) writeKubeconfig(address *rest.Config) error {
	admin, err := s.pki.read(adminPair)
	if err != nil {
		return err
	}
	return cluster.WriteKubeconfig(s.dir.Kubeconfig(), cluster.ContextName(s.Home), "", address,
		&api.AuthInfo{ClientCertificateData: admin.Cert, ClientKeyData: admin.Key})
}

func (s *server) apiServerFlags() []string {
	var args []string
	for flag, value := range map[string]string{
		"etcd-servers":                       etcdURL.String(),
		"bind-address":                       loopback,
		"secure-port":                        strconv.Itoa(s.settings.APIPort),
		"tls-cert-file":                      s.pki.cert(servingPair),
		"tls-private-key-file":               s.pki.key(servingPair),
		"client-ca-file":                     s.pki.cert(authorityPair),
		"anonymous-auth":                     "false",
		"authorization-mode":                 "RBAC",
		"allow-privileged":                   "true",
		"enable-priority-and-fairness":       "false",
		"service-cluster-ip-range":           serviceCIDR,
		"service-account-issuer":             "https://kubernetes.default.svc.cluster.local",
		"service-account-key-file":           s.pki.tokenKey(),
		"service-account-signing-key-file":   s.pki.tokenKey(),
		"kubelet-certificate-authority":      s.pki.cert(authorityPair),
		"kubelet-client-certificate":         s.pki.cert(adminPair),
		"kubelet-client-key":                 s.pki.key(adminPair),
		"kubelet-preferred-address-types":    "InternalIP",
		"proxy-client-cert-file":             s.pki.cert(proxyClientPair),
		"proxy-client-key-file":              s.pki.key(proxyClientPair),
		"requestheader-client-ca-file":       s.pki.cert(proxyAuthorityPair),
		"requestheader-allowed-names":        proxyClientPair,
		"requestheader-username-headers":     "X-Remote-User",
		"requestheader-uid-headers":          "X-Remote-Uid",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",
	} {
		args = append(args, "--"+flag+"="+value)
	}
	return args
}

// collectLessGarbage spends memory on a quick start. The function that it returns gives the memory back.
func collectLessGarbage() (started func()) {
	usual := debug.SetGCPercent(400)
	return func() {
		debug.SetGCPercent(usual)
		debug.FreeOSMemory()
	}
}

// failure returns why ctx ended, unless that was a request to stop.
func failure(ctx context.Context) error {
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
