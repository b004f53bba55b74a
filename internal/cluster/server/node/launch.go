package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/cluster/podspec"
	"operon.dev/operon/internal/cluster/process"
)

const tokenPath = podspec.AccountDir + "/token"

// launch is one start of a container.
type launch struct {
	process.Spec
	// exclusive, if set, is why the container cannot run beside another version of itself.
	exclusive string
}

// redirector is a container's view of the machine.
type redirector struct {
	*podspec.Filesystem
	*pod
}

func (c *container) prepare(ctx context.Context) (*launch, error) {
	env, err := c.environment(ctx)
	if err != nil {
		return nil, err
	}
	files, err := podspec.NewFilesystem(c.pod.dir, &c.spec, env, c.unpack)
	if err != nil {
		return nil, err
	}
	args := c.commandLine(env)
	if len(args) == 0 {
		return nil, fmt.Errorf("neither the container nor its image %s has a command", c.spec.Image)
	}
	l := &launch{Hold: c.pod.node.host.Hold, Redirect: redirector{files, c.pod}}
	workingDir := cmp.Or(c.spec.WorkingDir, c.program.WorkingDir, "/")
	if l.Dir, err = files.Dir(workingDir); err != nil {
		return nil, err
	}
	l.Path = c.executable(args[0], workingDir, files)
	if !process.CanRedirect() {
		if l.exclusive, err = c.adapt(args, env); err != nil {
			return nil, err
		}
	}
	l.Args = args[:1:1]
	for _, arg := range args[1:] {
		l.Args = append(l.Args, files.Translate(arg))
	}
	l.Env, err = c.processEnvironment(env, files)
	return l, err
}

// environment returns the container's variables, over those of its image and its node.
func (c *container) environment(ctx context.Context) (map[string]string, error) {
	server, err := url.Parse(c.pod.node.host.Server.Host)
	if err != nil {
		return nil, err
	}
	env := map[string]string{"HOSTNAME": c.pod.name.Name, "KUBERNETES_SERVICE_HOST": server.Hostname(), "KUBERNETES_SERVICE_PORT": server.Port()}
	for _, variable := range c.program.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	own, err := c.pod.resolver(ctx).Environment(&c.spec)
	maps.Copy(env, own)
	return env, err
}

// unpack writes what the image holds beside its program.
func (c *container) unpack(root string) error {
	content, err := c.program.Files()
	if err == nil {
		err = os.CopyFS(root, content)
	}
	if err != nil {
		return fmt.Errorf("unpack %s: %w", c.spec.Image, err)
	}
	return nil
}

func (l *launch) start() (*process.Process, error) {
	if l.Path == "" {
		return nil, fmt.Errorf("exec: %q: executable file not found in the image, or not built by Operon", l.Args[0])
	}
	return process.Start(l.Spec)
}

func (c *container) commandLine(env map[string]string) []string {
	switch {
	case len(c.spec.Command) > 0:
		return slices.Concat(podspec.ExpandAll(c.spec.Command, env), podspec.ExpandAll(c.spec.Args, env))
	case len(c.spec.Args) > 0:
		return slices.Concat(c.program.Entrypoint, podspec.ExpandAll(c.spec.Args, env))
	}
	return slices.Concat(c.program.Entrypoint, c.program.Cmd)
}

// executable returns the file that a command names, or "". It is never one of the machine's own programs.
func (c *container) executable(command, workingDir string, files *podspec.Filesystem) string {
	if !strings.Contains(command, "/") {
		if slices.ContainsFunc(c.program.Names, func(name string) bool { return path.Base(name) == command }) {
			return c.program.Path
		}
		return ""
	}
	if !path.IsAbs(command) {
		command = path.Join(workingDir, command)
	}
	if slices.Contains(c.program.Names, path.Clean(command)) {
		return c.program.Path
	}
	if real := files.Path(command); real != command {
		return real
	}
	return ""
}

// processEnvironment gives the container's variables real paths, and a home, a temporary directory and a kubeconfig of its own.
// Without the last, a client would fall back on the user's, which may name a production cluster.
func (c *container) processEnvironment(env map[string]string, files *podspec.Filesystem) ([]string, error) {
	host := c.pod.node.host
	real := map[string]string{}
	for name, value := range env {
		real[name] = files.Translate(value)
	}
	// The image's own programs are not here, but the Ansible runtime needs the machine's.
	real["PATH"] = os.Getenv("PATH")
	var err error
	if real["TMPDIR"], err = files.Dir(cmp.Or(env["TMPDIR"], "/tmp")); err != nil {
		return nil, err
	}
	if real["HOME"], err = files.Dir(cmp.Or(env["HOME"], "/home/nonroot")); err != nil {
		return nil, err
	}
	logins := filepath.Join(real["HOME"], ".docker", "config.json")
	if _, err := os.Lstat(logins); err != nil {
		if err := atomicfs.WriteFile(logins, host.DockerConfig, 0o600); err != nil {
			return nil, err
		}
	}
	if isMounted := real["KUBECONFIG"] != env["KUBECONFIG"]; !isMounted {
		real["KUBECONFIG"] = files.Root + ".kubeconfig"
		account := &api.AuthInfo{}
		if token := files.Path(tokenPath); token != tokenPath {
			account.TokenFile = token
		}
		if err := cluster.WriteKubeconfig(real["KUBECONFIG"], "pod", c.pod.name.Namespace, host.Server, account); err != nil {
			return nil, err
		}
	}
	var list []string
	for _, name := range slices.Sorted(maps.Keys(real)) {
		list = append(list, name+"="+real[name])
	}
	return list, nil
}
