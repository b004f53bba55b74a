package cluster_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"operon.dev/operon/internal/cluster/process"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/testenv"
)

func TestProcessGetsItsPodsSettingsAndNothingOfTheUsers(t *testing.T) {
	f := newFixture(t)
	named := corev1.LocalObjectReference{Name: "settings"}
	pod := podOf(f.app(), "--note=$(GREETING)")
	mount(pod, "/etc/app", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: named}})
	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{Prefix: "FROM_", ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named}}}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		{Name: "PASSWORD", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: named, Key: "password"}}},
		{Name: "GREETING", Value: "hello-$(POD)"},
		{Name: "SETTINGS", Value: "/etc/app"},
	}
	f.createPod(pod)

	settings := &corev1.ConfigMap{Name: named.Name, Data: map[string]string{"COLOR": "red"}}
	f.awaitPod("app", func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && strings.Contains(s.State.Waiting.Message, `configmap "settings" not found`)
	})
	f.made(f.client.CoreV1().ConfigMaps(f.namespace).Create(f.Context(), settings, create))
	f.awaitPod("app", waitsFor("CreateContainerConfigError"))
	f.made(f.client.CoreV1().Secrets(f.namespace).Create(f.Context(), &corev1.Secret{ObjectMeta: settings.ObjectMeta, StringData: map[string]string{"password": "sesame"}}, create))
	if pod := f.awaitPod("app", isReady); pod.Annotations[kube.SimulatedAnnotation] != "" || pod.Status.Phase != corev1.PodRunning {
		t.Errorf("the pod is %s with annotations %v", pod.Status.Phase, pod.Annotations)
	}

	f.contains(f.ask("app", "args", ""), "/manager ", "--note=hello-app")
	env := map[string]string{}
	for line := range strings.SplitSeq(f.ask("app", "env", ""), "\n") {
		name, value, _ := strings.Cut(line, "=")
		env[name] = value
	}
	if got := fmt.Sprint(env["FROM_COLOR"], " ", env["PASSWORD"], " ", env["GREETING"]); got != "red sesame hello-app" {
		t.Errorf("the variables are %q", got)
	}
	for _, name := range []string{"HOME", "TMPDIR", "KUBECONFIG"} {
		if !strings.HasPrefix(env[name], f.Home.Data) {
			t.Errorf("%s is %q, outside the cluster's directory", name, env[name])
		}
	}
	if len(env) != 12 {
		t.Errorf("want the pod's 5 variables and the node's 7, got %v", env)
	}

	config, err := clientcmd.BuildConfigFromFlags("", env["KUBECONFIG"])
	f.must(err)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Secrets(f.namespace).List(f.Context(), metav1.ListOptions{})
	f.contains(fmt.Sprint(err), `User "system:serviceaccount:`+f.namespace+`:default" cannot list`)

	// The pod's login, given a home of its own, can pull and cannot push.
	podHome := home.At(t.TempDir())
	login, err := os.ReadFile(filepath.Join(env["HOME"], ".docker", "config.json"))
	f.must(err)
	f.must(os.WriteFile(image.AuthFile(podHome), login, 0o600))
	asPod := image.NewClient(image.Options{Home: podHome})
	pulled, err := asPod.Fetch(f.Context(), pod.Spec.Containers[0].Image)
	f.must(err)
	if _, err := asPod.Push(f.Context(), f.Registry+"/other:v1", pulled); err == nil {
		t.Error("a pod can push")
	}

	f.contains(f.ask("app", "file", "$SETTINGS/COLOR"), "red")
	settings.Data["COLOR"] = "blue"
	f.made(f.client.CoreV1().ConfigMaps(f.namespace).Update(f.Context(), settings, metav1.UpdateOptions{}))
	f.eventually("the mount follows", func() bool { return f.ask("app", "file", "$SETTINGS/COLOR") == "blue" })
	if process.CanRedirect() {
		f.contains(f.ask("app", "file", "/etc/app/COLOR"), "blue")
		f.contains(f.ask("app", "file", "/var/run/secrets/kubernetes.io/serviceaccount/namespace"), f.namespace)
		f.contains(f.ask("app", "get", "http://localhost:8081/args"), "--note=hello-app")
	}
}

func TestCrashingContainerBacksOffAndKeepsItsLog(t *testing.T) {
	f := newFixture(t)
	f.createPod(podOf(f.app(), "--exit=3"))
	status := f.awaitPod("app", waitsFor("CrashLoopBackOff")).Status.ContainerStatuses[0]
	if last := status.LastTerminationState.Terminated; last == nil || last.ExitCode != 3 || status.RestartCount == 0 {
		t.Errorf("the status is %v", status.String())
	}
	log := f.read(f.openLogs("app", corev1.PodLogOptions{Previous: true, TailLines: new(int64(1))}))
	if !strings.HasPrefix(log, "started as ") {
		t.Errorf("the last line is %q", log)
	}
}

func TestPodThatNeverRestartsEndsAsItsProgramDid(t *testing.T) {
	f := newFixture(t)
	ref := f.app()
	for name, c := range map[string]struct {
		command []string
		reason  string
		phase   corev1.PodPhase
	}{
		"good":    {[]string{"/manager", "--exit=0"}, "Completed", corev1.PodSucceeded},
		"bad":     {[]string{"manager", "--exit=1"}, "Error", corev1.PodFailed},
		"foreign": {[]string{"/bin/true"}, "StartError", corev1.PodFailed},
	} {
		pod := podOf(ref)
		pod.Name, pod.Spec.RestartPolicy, pod.Spec.Containers[0].Command = name, corev1.RestartPolicyNever, c.command
		pod.Spec.InitContainers = []corev1.Container{{Name: "first", Image: ref, Args: []string{"--exit=0"}}}
		f.createPod(pod)
		f.eventually(name+" ends", func() bool {
			pod = f.awaitPod(name, func(s corev1.ContainerStatus) bool { return s.State.Terminated != nil })
			return pod.Status.Phase == c.phase
		})
		if got := pod.Status.ContainerStatuses[0].State.Terminated.Reason; got != c.reason {
			t.Errorf("%s ended with %s, want %s", name, got, c.reason)
		}
	}
}

func TestUnhealthyContainerIsRestarted(t *testing.T) {
	f := newFixture(t)
	pod := podOf(f.app())
	liveness := healthProbe()
	liveness.PeriodSeconds, liveness.FailureThreshold = 1, 1
	pod.Spec.Containers[0].StartupProbe, pod.Spec.Containers[0].LivenessProbe = healthProbe(), liveness
	f.createPod(pod)
	f.awaitPod("app", isReady)
	f.ask("app", "sicken", "")
	f.awaitPod("app", func(s corev1.ContainerStatus) bool { return s.Ready && s.RestartCount == 1 })
}

func TestDeletedPodIsAskedToStopAndThenKilled(t *testing.T) {
	f := newFixture(t)
	f.createPod(podOf(f.app(), "--stubborn"))
	f.awaitPod("app", isReady)
	pids := []string{f.ask("app", "pid", ""), f.ask("app", "child", "")}
	followed := f.openLogs("app", corev1.PodLogOptions{Follow: true})
	f.must(f.client.CoreV1().Pods(f.namespace).Delete(f.Context(), "app", *metav1.NewDeleteOptions(3)))
	f.contains(f.read(followed), "first line\n", "asked to stop\n")
	f.eventually("the pod and its processes are gone", func() bool {
		_, err := f.client.CoreV1().Pods(f.namespace).Get(f.Context(), "app", get)
		return apierrors.IsNotFound(err) && !alive(pids[0]) && !alive(pids[1])
	})
}

// alive does not count a process that has ended and only waits to be reaped.
func alive(pid string) bool {
	state, err := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
	return err == nil && !strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}

func TestOtherImagesAreSimulatedAndShownSo(t *testing.T) {
	f := newFixture(t)
	// An image with the same content and labels as a built one proves nothing.
	built, err := image.NewClient(image.Options{Home: f.Home}).Pull(f.Context(), f.app())
	f.must(err)
	lookalike, err := image.WithFiles(built, map[string][]byte{"extra": nil}, nil)
	f.must(err)
	ref, err := image.NewClient(image.Options{Home: f.Home}).Push(f.Context(), f.Registry+"/lookalike:v1", lookalike)
	f.must(err)
	f.createPod(podOf(ref))
	pod := f.awaitPod("app", isReady)
	if pod.Annotations[kube.SimulatedAnnotation] != "true" || pod.Status.Reason != "Simulated" {
		t.Errorf("the pod has annotations %v and reason %q", pod.Annotations, pod.Status.Reason)
	}
	f.contains(f.read(f.openLogs("app", corev1.PodLogOptions{})), "simulated")

	template := deploymentOf(podOf("example.com/migrate:v1")).Spec.Template
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	jobs := f.client.BatchV1().Jobs(f.namespace)
	f.made(jobs.Create(f.Context(), &batchv1.Job{Name: "job", Spec: batchv1.JobSpec{Template: template}}, create))
	claims := f.client.CoreV1().PersistentVolumeClaims(f.namespace)
	f.made(claims.Create(f.Context(), &corev1.PersistentVolumeClaim{Name: "data", Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}, create))
	f.eventually("the Job completes and the claim binds", func() bool {
		job, jobErr := jobs.Get(f.Context(), "job", get)
		claim, claimErr := claims.Get(f.Context(), "data", get)
		return jobErr == nil && claimErr == nil && job.Status.CompletionTime != nil && claim.Status.Phase == corev1.ClaimBound
	})
}

func TestKubectlShowsAndForwardsToPods(t *testing.T) {
	kubectl := testenv.Tool(t, "kubectl")
	f := newFixture(t)
	command := func(args ...string) *exec.Cmd {
		return exec.CommandContext(f.Context(), kubectl, append([]string{"--kubeconfig", f.Kubeconfig, "--cache-dir", f.Home.Cache, "-n", f.namespace}, args...)...)
	}
	other := podOf("example.com/memcached:1")
	other.Name = "other"
	f.createPod(other)
	f.createPod(podOf(f.app()))
	f.awaitPod("other", isReady)
	f.awaitPod("app", isReady)
	table, err := command("get", "pods").CombinedOutput()
	f.must(err)
	f.contains(strings.Join(strings.Fields(string(table)), " "), "app 1/1 Running", "other 1/1 Simulated")

	forward := command("port-forward", "--address=127.0.0.1", "app", ":8081")
	out, err := forward.StdoutPipe()
	f.must(err)
	f.must(forward.Start())
	t.Cleanup(func() { _ = forward.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	f.must(err)
	f.contains(f.ask("app", "get", "http://"+strings.Fields(line)[2]+"/args"), "/manager")
}
