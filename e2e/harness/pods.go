package harness

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Processes returns the IDs of a pod's processes, and none unless its node is this machine and runs Linux.
func Processes(pod *corev1.Pod) (ids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		environment, _ := os.ReadFile(file)
		if bytes.Contains(append([]byte{0}, environment...), []byte("\x00HOSTNAME="+pod.Name+"\x00")) {
			id, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			ids = append(ids, id)
		}
	}
	return ids
}
