// Package live runs a project's operator on this machine against a cluster, as its own service account,
// and starts it afresh whenever its source changes.
package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/cluster/process"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/deploy"
)

const stopGrace = 5 * time.Second

// Options say where and how to run.
type Options struct {
	Home    home.Home
	Cluster *kube.Cluster
	// Namespace replaces the one in the manifests.
	Namespace string
	// Timeout bounds each update of the cluster.
	Timeout time.Duration
	// Args follow those of the operator's Deployment.
	Args []string
	// WebhookHost is the name or address under which the API server reaches this machine, if that cannot be found out.
	WebhookHost string
	// NoWebhooks leaves the operator's webhooks unregistered.
	NoWebhooks bool
	// Output gets the operator's.
	Output   io.Writer
	Progress *progress.Reporter
}

type session struct {
	Options
	dir      string
	embedded bool
	builder  *builder
	account  *account
	webhooks *webhooks
	ports    ports
	// keys stand in for every certificate that the operator mounts.
	keys deploy.Keys

	// applied is what was last put on the cluster, as YAML.
	applied []byte
	// leave takes the webhooks off the cluster. It is set once anything has been applied.
	leave func(context.Context) error

	operator *process.Process
	// started is what the operator was last started from.
	started recipe
}

// Run runs until ctx ends. It fails only if the cluster cannot be prepared at first: what an edit can mend is reported, and waited out.
func Run(ctx context.Context, p *project.Project, o Options) (err error) {
	s := &session{Options: o, embedded: cluster.IsEmbedded(o.Home, o.Cluster.Config), ports: ports{report: o.Progress}}
	if s.builder, err = newBuilder(p.Dir, o.Home, o.Progress); err != nil {
		return err
	}
	defer s.builder.close()
	if s.keys, err = deploy.Issue([]string{loopback.String()}); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "operon-run-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	saved, err := watch(ctx, p.Dir)
	if err != nil {
		return fmt.Errorf("watch %s: %w", p.Dir, err)
	}
	// The operator needs its connection to the cluster until it has stopped.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	defer func() { err = errors.Join(err, s.close(serving)) }()

	for {
		err := s.refresh(ctx, serving)
		if failed := (clusterError{}); ctx.Err() != nil {
			return nil
		} else if errors.As(err, &failed) && s.started.program == nil {
			return err
		} else if err != nil {
			o.Progress.Infof("Error: %v\nWaiting for a change.", err)
		}
		if !s.await(ctx, saved) {
			return nil
		}
	}
}

// clusterError is a failure that an edit is unlikely to mend.
type clusterError struct{ error }

func (e clusterError) Unwrap() error { return e.error }

// refresh brings the cluster and the process up to date with the source. If that does not build, they stay as they are.
func (s *session) refresh(ctx, serving context.Context) error {
	built, err := s.builder.build(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	next, changes, err := s.prepare(ctx, serving, built)
	if err != nil {
		return clusterError{err}
	}
	changes = slices.DeleteFunc(changes, func(c kube.Change) bool { return c.Action == kube.Unchanged })
	for _, change := range changes {
		s.Progress.Infof("%s", change)
	}
	if s.operator != nil && len(changes) == 0 && next.equal(s.started) {
		return nil
	}
	s.stop()
	return s.start(next)
}

// await returns true after a change to the source, and false when ctx ends.
func (s *session) await(ctx context.Context, saved <-chan struct{}) bool {
	for {
		var exited <-chan struct{}
		if s.operator != nil {
			exited = s.operator.Done()
		}
		select {
		case <-ctx.Done():
			return false
		case <-saved:
			return true
		case <-exited:
			s.Progress.Infof("The operator exited with status %d. Waiting for a change.", s.operator.ExitCode())
			s.operator = nil
		}
	}
}

func (s *session) stop() {
	if s.operator != nil {
		s.operator.Stop(stopGrace)
		s.operator = nil
	}
}

func (s *session) close(ctx context.Context) error {
	defer s.stop()
	if s.leave == nil {
		return nil
	}
	if s.webhooks != nil {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		if err := s.leave(ctx); err != nil {
			s.Progress.Warnf("the webhooks still lead to this machine (%v); 'operon undeploy' removes them", err)
			return err
		}
	}
	s.Progress.Infof("The CRDs, their resources and the operator's permissions stay; 'operon undeploy' removes the permissions.")
	return nil
}
