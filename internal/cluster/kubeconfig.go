package cluster

import (
	"cmp"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/atomicfs"
)

// AddContext adds the cluster to the user's kubeconfig, and makes it current only if no context is.
// It reports whether the cluster is the current context afterwards.
func AddContext(info *Info) (current bool, err error) {
	own, err := clientcmd.LoadFromFile(info.Kubeconfig)
	if err != nil {
		return false, err
	}
	name := info.Context
	err = editUserKubeconfig(func(user *api.Config) {
		// An entry that exists stays in its file, and a context keeps the namespace that the user gave it.
		server, admin := own.Clusters[name], own.AuthInfos[name]
		server.LocationOfOrigin = cmp.Or(user.Clusters[name], &api.Cluster{}).LocationOfOrigin
		admin.LocationOfOrigin = cmp.Or(user.AuthInfos[name], &api.AuthInfo{}).LocationOfOrigin
		user.Clusters[name], user.AuthInfos[name] = server, admin
		if user.Contexts[name] == nil {
			user.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
		}
		if user.CurrentContext == "" {
			user.CurrentContext = name
		}
		current = user.CurrentContext == name
	})
	return current, err
}

// RemoveContext undoes AddContext.
func RemoveContext(name string) error {
	return editUserKubeconfig(func(user *api.Config) {
		delete(user.Clusters, name)
		delete(user.AuthInfos, name)
		delete(user.Contexts, name)
		if user.CurrentContext == name {
			user.CurrentContext = ""
		}
	})
}

func editUserKubeconfig(edit func(*api.Config)) error {
	files := clientcmd.NewDefaultPathOptions()
	config, err := files.GetStartingConfig()
	if err == nil {
		edit(config)
		err = clientcmd.ModifyConfig(files, *config, false)
	}
	if err != nil {
		return fmt.Errorf("update your kubeconfig: %w", err)
	}
	return nil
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
	data, err := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{name: user},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return atomicfs.WriteFile(path, data, 0o600)
}
