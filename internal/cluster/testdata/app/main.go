// App is what the node's tests run in pods. It tells over HTTP what it sees.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

func main() {
	address := flag.String("health-probe-bind-address", ":8081", "")
	exit := flag.Int("exit", -1, "end at once with this status")
	stubborn := flag.Bool("stubborn", false, "ignore SIGTERM")
	flag.Bool("leader-elect", false, "")
	flag.String("note", "", "")
	flag.Parse()
	fmt.Printf("first line\nstarted as %d\n", os.Getpid())
	if *exit >= 0 {
		os.Exit(*exit)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)

	handle := func(path string, answer func(argument string) (any, error)) {
		http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			result, err := answer(r.FormValue("q"))
			if err != nil {
				result = "error: " + err.Error()
			}
			fmt.Fprint(w, result)
		})
	}
	handle("/env", func(string) (any, error) { return strings.Join(os.Environ(), "\n"), nil })
	handle("/args", func(string) (any, error) { return strings.Join(os.Args, " "), nil })
	handle("/pid", func(string) (any, error) { return os.Getpid(), nil })
	handle("/child", func(string) (any, error) {
		child := exec.Command("sleep", "600")
		if err := child.Start(); err != nil {
			return nil, err
		}
		return child.Process.Pid, nil
	})
	handle("/file", func(path string) (any, error) {
		if _, err := os.Stat(os.ExpandEnv(path)); err != nil {
			return nil, err
		}
		data, err := os.ReadFile(os.ExpandEnv(path))
		return string(data), err
	})
	handle("/get", func(url string) (any, error) {
		response, err := http.Get(url)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		return string(data), err
	})
	sick := make(chan struct{})
	handle("/sicken", func(string) (any, error) { close(sick); return "", nil })
	http.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-sick:
			w.WriteHeader(http.StatusInternalServerError)
		default:
		}
	})
	http.HandleFunc("/refuse", func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"status":{"message":"refused by the app"}}}`, review.Request.UID)
	})
	http.HandleFunc("/apis/{group}/v1", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind":"APIResourceList","groupVersion":"%s/v1","resources":[{"name":"things","kind":"Thing","verbs":["get"]}]}`, r.PathValue("group"))
	})

	certs := filepath.Join(os.TempDir(), "k8s-webhook-server", "serving-certs")
	if _, err := os.Stat(certs); err == nil {
		go func() {
			log.Fatal(http.ListenAndServeTLS(":9443", filepath.Join(certs, "tls.crt"), filepath.Join(certs, "tls.key"), nil))
		}()
	}
	go func() { log.Fatal(http.ListenAndServe(*address, nil)) }()
	for range signals {
		fmt.Println("asked to stop")
		if !*stubborn {
			return
		}
	}
}
