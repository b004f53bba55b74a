package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/gofrs/flock"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/atomicfs"
)

// AddContext adds the cluster to the user's kubeconfig, and makes it current only if no context is.
// It reports whether the cluster is the current context afterwards.
func AddContext(info *Info) (current bool, err error) {
	files, name := clientcmd.NewDefaultPathOptions(), info.Context
	own, ownErr := clientcmd.LoadFromFile(info.Kubeconfig)
	all, err := files.GetStartingConfig()
	if err := errors.Join(ownErr, err); err != nil {
		return false, err
	}
	// An entry that exists stays in its file, and a context keeps the namespace that the user gave it.
	path := cmp.Or(all.Clusters[name], &api.Cluster{LocationOfOrigin: files.GetDefaultFilename()}).LocationOfOrigin
	err = editKubeconfig(path, func(user *api.Config) {
		server, admin := own.Clusters[name], own.AuthInfos[name]
		server.LocationOfOrigin, admin.LocationOfOrigin = path, path
		user.Clusters[name], user.AuthInfos[name] = server, admin
		if all.Contexts[name] == nil {
			user.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
		}
		if all.CurrentContext == "" {
			user.CurrentContext = name
		}
	})
	return cmp.Or(all.CurrentContext, name) == name, err
}

// RemoveContext undoes AddContext.
func RemoveContext(name string) (err error) {
	for _, path := range clientcmd.NewDefaultPathOptions().GetLoadingPrecedence() {
		err = errors.Join(err, editKubeconfig(path, func(user *api.Config) {
			delete(user.Clusters, name)
			delete(user.AuthInfos, name)
			delete(user.Contexts, name)
			if user.CurrentContext == name {
				user.CurrentContext = ""
			}
		}))
	}
	return err
}

// editKubeconfig takes the place of clientcmd.ModifyConfig, which empties the file before it writes it. A full disk or
// a kill would then cost the user every login, or leave a lock behind that stops kubectl.
func editKubeconfig(path string, edit func(*api.Config)) error {
	// The directory exists unless there is nothing to lose.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if lock.Lock() == nil {
		defer lock.Close()
	}
	before, err := clientcmd.LoadFromFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		before = api.NewConfig()
	} else if err != nil {
		return fmt.Errorf("read your kubeconfig %s: %w", path, err)
	}
	after := before.DeepCopy()
	if edit(after); reflect.DeepEqual(before, after) {
		return nil
	}
	if err := saveKubeconfig(path, after); err != nil {
		return fmt.Errorf("update your kubeconfig: %w", err)
	}
	return nil
}

func saveKubeconfig(path string, config *api.Config) error {
	data, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	return atomicfs.WriteFile(path, data, 0o600)
}

// WriteKubeconfig writes a kubeconfig with one context: the address and authority of server, reached as user.
func WriteKubeconfig(path, name, namespace string, server *rest.Config, user *api.AuthInfo) error {
	cluster := &api.Cluster{
		Server:                   server.Host,
		TLSServerName:            server.ServerName,
		InsecureSkipTLSVerify:    server.Insecure,
		CertificateAuthorityData: server.CAData,
	}
	if len(server.CAData) == 0 {
		cluster.CertificateAuthority = server.CAFile
	}
	return saveKubeconfig(path, &api.Config{
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
}
