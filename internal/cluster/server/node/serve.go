package node

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"k8s.io/apiserver/pkg/util/flushwriter"
	"k8s.io/client-go/tools/cache"
)

// serve starts the part of a kubelet's API that the embedded node has, and returns its port.
func (n *Node) serve() (port int, err error) {
	listener, err := tls.Listen("tcp", loopback.String()+":0", n.host.TLS)
	if err != nil {
		return 0, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.serveLogs)
	mux.HandleFunc("/portForward/{namespace}/{pod}", n.servePortForward)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the embedded cluster's node has logs and port-forward, but no exec, attach or metrics", http.StatusBadRequest)
	})
	go func() { _ = http.Serve(listener, mux) }()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// requestedPod answers the request itself if it returns nil.
func (n *Node) requestedPod(w http.ResponseWriter, request *http.Request) *pod {
	name := cache.NewObjectName(request.PathValue("namespace"), request.PathValue("pod"))
	p := n.pod(name)
	if p == nil {
		http.Error(w, fmt.Sprintf("pod %s has not run since the embedded cluster started", name), http.StatusBadRequest)
	}
	return p
}

func (n *Node) serveLogs(w http.ResponseWriter, request *http.Request) {
	p, query, name := n.requestedPod(w, request), request.URL.Query(), request.PathValue("container")
	if p == nil {
		return
	}
	i := slices.IndexFunc(p.containers, func(c *container) bool { return c.spec.Name == name })
	if i < 0 {
		http.Error(w, fmt.Sprintf("container %q does not run on the embedded cluster", name), http.StatusBadRequest)
		return
	}
	c := p.containers[i]
	c.mu.Lock()
	output, absent := c.log, "container %q in pod %q is waiting to start"
	if query.Get("previous") == "true" {
		output, absent = c.previousLog, "previous terminated container %q in pod %q not found"
	}
	c.mu.Unlock()
	if output == nil {
		http.Error(w, fmt.Sprintf(absent, name, p.name.Name), http.StatusBadRequest)
		return
	}

	// The API server has validated the query, so a value that does not parse is absent.
	options := logOptions{tail: -1, timestamps: query.Get("timestamps") == "true", follow: query.Get("follow") == "true"}
	if lines, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		options.tail = lines
	}
	options.since, _ = time.Parse(time.RFC3339, query.Get("sinceTime"))
	if count, err := strconv.Atoi(query.Get("sinceSeconds")); err == nil {
		options.since = time.Now().Add(-time.Duration(count) * time.Second)
	}
	out := flushwriter.Wrap(w)
	if limit, err := strconv.Atoi(query.Get("limitBytes")); err == nil {
		out = &limitedWriter{out, limit}
	}
	w.Header().Set("Content-Type", "text/plain")
	_ = output.copyTo(request.Context(), out, options)
}

type limitedWriter struct {
	io.Writer
	left int
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	written, err := w.Writer.Write(data[:min(len(data), w.left)])
	if w.left -= written; err == nil && w.left == 0 {
		err = io.ErrShortWrite
	}
	return written, err
}
