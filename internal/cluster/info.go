package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
)

// SimulatedContainersAnnotation lists the containers that do not run in a pod of which others do.
// A pod of which nothing runs has kube.SimulatedAnnotation.
const SimulatedContainersAnnotation = "operon.dev/simulated-containers"

// State says whether a cluster runs.
type State string

// The states of a cluster.
const (
	Stopped  State = "stopped"
	Starting State = "starting"
	Running  State = "running"
)

// Info describes a cluster. Only a running one has a server, a registry and a version.
type Info struct {
	State State `json:"state"`
	// Context is the cluster's name in kubeconfigs.
	Context string `json:"context"`
	// Kubeconfig is the path of a kubeconfig that holds only this cluster, for its administrator.
	Kubeconfig string `json:"kubeconfig"`
	Log        string `json:"log"`
	PID        int    `json:"pid,omitempty"`
	Server     string `json:"server,omitempty"`
	// Registry is the host and port of the image registry.
	Registry string `json:"registry,omitempty"`
	// Version is that of Kubernetes.
	Version string `json:"version,omitempty"`
	// Notices are what the user should know of the last start.
	Notices []string `json:"notices,omitempty"`
}

// RESTConfig returns the administrator's connection, with no client-side rate limit.
func (i *Info) RESTConfig() (*rest.Config, error) {
	kubeconfig, err := clientcmd.LoadFromFile(i.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return config, nil
}

// Status describes the cluster without changing or contacting it.
func Status(h home.Home) (*Info, error) {
	dir := DirOf(h)
	pid, err := dir.serverPID()
	if err != nil {
		return nil, err
	}
	info := &Info{State: Stopped, Context: ContextName(h), Kubeconfig: dir.Kubeconfig(), Log: dir.Log(), PID: pid}
	if pid == 0 {
		return info, nil
	}
	info.State = Starting
	data, err := os.ReadFile(dir.announcement())
	if errors.Is(err, fs.ErrNotExist) {
		return info, nil
	} else if err != nil {
		return nil, err
	}
	// An announcement under another pid was left by a server that was killed.
	var announced Info
	if json.Unmarshal(data, &announced) == nil && announced.PID == pid {
		info.State, info.Server, info.Registry = Running, announced.Server, announced.Registry
		info.Version, info.Notices = announced.Version, announced.Notices
	}
	return info, nil
}

// IsEmbedded tells whether config leads to the home's running cluster.
func IsEmbedded(h home.Home, config *rest.Config) bool {
	info, err := Status(h)
	return err == nil && info.State == Running && info.Server == config.Host
}

// ContextName returns the cluster's name in kubeconfigs: "operon", with a suffix for a home that OPERON_HOME names.
func ContextName(h home.Home) string {
	if h != home.At(h.Data) {
		return "operon"
	}
	sum := sha256.Sum256([]byte(h.Data))
	return fmt.Sprintf("operon-%x", sum[:4])
}

// Dir is the directory that holds a cluster, and through which the server and its clients meet. Only its owner can enter it.
type Dir string

// DirOf returns the directory of a home's cluster.
func DirOf(h home.Home) Dir { return Dir(filepath.Join(h.Data, "cluster")) }

// Path returns a path inside the directory.
func (d Dir) Path(elements ...string) string {
	return filepath.Join(append([]string{string(d)}, elements...)...)
}

// Kubeconfig returns the path of the administrator's kubeconfig.
func (d Dir) Kubeconfig() string { return d.Path("kubeconfig") }

// Log returns the path of the server's log.
func (d Dir) Log() string { return d.Path("cluster.log") }

// PodsLock returns the path of a file that stays locked for as long as a pod's process is left.
func (d Dir) PodsLock() string { return d.Path("pods.lock") }

func (d Dir) serverLock() string { return d.Path("server.lock") }

func (d Dir) announcement() string { return d.Path("running.json") }

// Announce tells clients that this process serves the cluster, and that it is usable.
func (d Dir) Announce(info Info) error {
	info.PID = os.Getpid()
	data, err := json.Marshal(info)
	if err != nil {
		return err
	}
	return atomicfs.WriteFile(d.announcement(), data, 0o600)
}

// Retract undoes Announce.
func (d Dir) Retract() { _ = os.Remove(d.announcement()) }
