package scorecard

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"operon.dev/operon/internal/atomicfs"
)

// maxOutput limits the files of one test.
const maxOutput = 1 << 30

// gather copies what a test left in its storage to <OutputDir>/<suite>/<test>.
func (r *podRunner) gather(ctx context.Context, pod *corev1.Pod, test v1alpha3.TestConfiguration, storage string) error {
	request := r.cluster.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: storageName, Command: []string{"tar", "cf", "-", "-C", storage, "."}, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(r.cluster.Config, "POST", request.URL())
	if err != nil {
		return err
	}
	archive, sink := io.Pipe()
	defer archive.Close()
	go func() {
		var stderr bytes.Buffer
		err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: sink, Stderr: &stderr})
		if err != nil {
			err = fmt.Errorf("%w %s", err, &stderr)
		}
		sink.CloseWithError(err)
	}()
	if err := saveOutput(archive, r.OutputDir, filepath.Join(test.Labels["suite"], test.Labels["test"])); err != nil {
		return fmt.Errorf("fetch the files in %s: %w", storage, err)
	}
	return nil
}

// saveOutput writes an archive's regular files below dir in root, and never outside root.
func saveOutput(archive io.Reader, root, dir string) error {
	files, size := tar.NewReader(archive), int64(0)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			// A command that failed says so only after the archive's end.
			_, err = io.Copy(io.Discard, archive)
			return err
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		name := filepath.Join(dir, header.Name)
		if !filepath.IsLocal(header.Name) || !filepath.IsLocal(name) {
			return fmt.Errorf("%q lies outside %s", name, root)
		}
		if size += header.Size; size > maxOutput {
			return fmt.Errorf("they exceed %d MiB", maxOutput>>20)
		}
		err = atomicfs.Write(filepath.Join(root, name), 0o644, func(w io.Writer) error {
			_, err := io.Copy(w, files)
			return err
		})
		if err != nil {
			return err
		}
	}
}
