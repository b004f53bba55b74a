package cluster_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/testenv"
)

func TestClusterSurvivesBeingKilledAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	// The path is longer than a socket's may be.
	h := home.At(filepath.Join(t.TempDir(), strings.Repeat("long path ", 12)))
	options := cluster.Options{Program: testenv.Program(t, "operon-cluster"), Ephemeral: true}
	up := func() *cluster.Info {
		info, err := cluster.Up(t.Context(), h, options)
		if err != nil {
			t.Fatal(err)
		}
		return info
	}
	t.Cleanup(func() { _ = cluster.Down(context.Background(), h) })
	first := up()
	config, _ := first.RESTConfig()
	f := fixtureOn(t, &clustertest.Cluster{Home: h, Config: config, Registry: first.Registry})
	if again := up(); again.PID != first.PID {
		t.Errorf("a second server, %d, started beside %d", again.PID, first.PID)
	}
	ref := f.app()
	f.createPod(podOf(ref))
	running := func(restarts int32) (pids []string) {
		f.awaitPod("app", func(s corev1.ContainerStatus) bool { return s.Ready && s.RestartCount == restarts })
		return []string{f.ask("app", "pid", ""), f.ask("app", "child", "")}
	}
	down := func(pids []string) {
		f.must(cluster.Down(t.Context(), h))
		for _, pid := range pids {
			f.eventually("process "+pid+" has ended", func() bool { return !alive(pid) })
		}
		if info, err := cluster.Status(h); err != nil || info.State != cluster.Stopped {
			t.Fatalf("after Down the cluster is %+v, %v", info, err)
		}
	}

	pids := running(0)
	server, _ := os.FindProcess(first.PID)
	f.must(server.Kill())
	// Were the server's id to be trusted, Down would now end this test.
	f.must(os.WriteFile(cluster.DirOf(h).Path("running.json"), fmt.Appendf(nil, `{"pid":%d}`, os.Getpid()), 0o600))
	down(pids)

	second := up()
	if second.Server != first.Server || second.Registry != first.Registry {
		t.Errorf("the cluster moved from %+v to %+v", first, second)
	}
	f.made(image.NewClient(image.Options{Home: h}).Fetch(t.Context(), ref))
	down(append(running(1), fmt.Sprint(second.PID)))

	squatter, err := net.Listen("tcp", first.Registry)
	f.must(err)
	defer squatter.Close()
	third := up()
	f.contains(fmt.Sprint(third.Notices), "the registry moved to "+third.Registry)
	running(2)

	f.must(cluster.Delete(t.Context(), h))
	if _, err := os.Stat(string(cluster.DirOf(h))); !os.IsNotExist(err) {
		t.Errorf("after Delete the directory gives %v", err)
	}
}

func TestFailedStartNamesItsCause(t *testing.T) {
	t.Parallel()
	h := home.At(t.TempDir())
	settings := cluster.DirOf(h).Path("cluster.json")
	if err := os.MkdirAll(filepath.Dir(settings), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(settings, []byte(`{"format": 99}`), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := cluster.Up(t.Context(), h, cluster.Options{Program: testenv.Program(t, "operon-cluster"), Ephemeral: true})
	if !strings.Contains(fmt.Sprint(err), "written by a later Operon") {
		t.Errorf("got %v", err)
	}
}

func TestContextStaysInItsFileAmongSeveral(t *testing.T) {
	dir, f := t.TempDir(), &fixture{T: t}
	first, second := filepath.Join(dir, "first"), filepath.Join(dir, "second")
	info := &cluster.Info{Context: "operon", Kubeconfig: filepath.Join(dir, "own")}
	t.Setenv("KUBECONFIG", strings.Join([]string{first, second, filepath.Join(dir, "absent")}, string(os.PathListSeparator)))
	const theirs = "# Mine\ncurrent-context: production\n"
	f.must(os.WriteFile(first, []byte(theirs), 0o600))
	f.must(cluster.WriteKubeconfig(second, info.Context, "chosen", &rest.Config{Host: "https://127.0.0.1:1"}, &api.AuthInfo{}))
	f.must(cluster.WriteKubeconfig(info.Kubeconfig, info.Context, "", &rest.Config{Host: "https://127.0.0.1:2"}, &api.AuthInfo{}))
	f.made(cluster.AddContext(info))
	config, err := clientcmd.LoadFromFile(second)
	f.must(err)
	if config.Clusters["operon"].Server != "https://127.0.0.1:2" || config.Contexts["operon"].Namespace != "chosen" {
		t.Errorf("the second file holds %+v", config)
	}
	f.must(cluster.RemoveContext(info.Context))
	text, _ := os.ReadFile(first)
	if files, _ := os.ReadDir(dir); string(text) != theirs || len(files) != 3 {
		t.Errorf("the first file holds %q, and the files are %v", text, files)
	}
}

func TestContextBecomesCurrentOnlyIfNoneIs(t *testing.T) {
	for _, before := range []string{"", "production"} {
		dir := t.TempDir()
		user, info := filepath.Join(dir, "user"), &cluster.Info{Context: "operon", Kubeconfig: filepath.Join(dir, "own")}
		t.Setenv("KUBECONFIG", user)
		f := &fixture{T: t}
		f.must(cluster.WriteKubeconfig(info.Kubeconfig, info.Context, "", &rest.Config{Host: "https://127.0.0.1:1"}, &api.AuthInfo{Token: "own"}))
		if before != "" {
			f.must(cluster.WriteKubeconfig(user, before, "", &rest.Config{Host: "https://example.com"}, &api.AuthInfo{Token: "theirs"}))
		}
		current, err := cluster.AddContext(info)
		f.must(err)
		config, err := clientcmd.LoadFromFile(user)
		f.must(err)
		if current != (before == "") || current != (config.CurrentContext == "operon") || config.AuthInfos["operon"].Token != "own" {
			t.Errorf("with %q current, AddContext gave %v and %+v", before, current, config)
		}
		f.must(cluster.RemoveContext(info.Context))
		config, err = clientcmd.LoadFromFile(user)
		f.must(err)
		if config.CurrentContext != before || config.Clusters["operon"] != nil {
			t.Errorf("with %q current, RemoveContext left %+v", before, config)
		}
	}
}
