package node

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// servePortForward speaks kubectl's protocol, in which each connection is a stream for errors and then one for data.
func (n *Node) servePortForward(w http.ResponseWriter, request *http.Request) {
	p := n.requestedPod(w, request)
	if p == nil {
		return
	}
	if _, err := httpstream.Handshake(request, w, []string{"portforward.k8s.io"}); err != nil {
		return // Handshake has answered.
	}
	var errorStreams sync.Map
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
		id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
		if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			errorStreams.Store(id, stream)
			return nil
		}
		stored, ok := errorStreams.LoadAndDelete(id)
		if !ok {
			return fmt.Errorf("connection %s has no stream for errors", id)
		}
		go func() {
			<-replied
			errorStream := stored.(httpstream.Stream)
			defer errorStream.Close()
			defer stream.Close()
			if err := n.forward(stream, net.JoinHostPort(p.ip.String(), stream.Headers().Get(corev1.PortHeader))); err != nil {
				fmt.Fprint(errorStream, err)
			}
		}()
		return nil
	})
	if connection != nil {
		defer connection.Close()
		<-connection.CloseChan()
	}
}

func (n *Node) forward(stream io.ReadWriter, address string) error {
	conn, err := n.Dial(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(stream, conn)
	return nil
}
