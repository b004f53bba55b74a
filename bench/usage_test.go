package bench_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
)

// watchPeakMemory polls, because the peak that wait4 gives for a child is never below this process's own.
func watchPeakMemory(ctx context.Context, pid int) <-chan float64 {
	result := make(chan float64, 1)
	go func() {
		var peak float64
		for tick := time.Tick(3 * time.Millisecond); ctx.Err() == nil; {
			peak = max(peak, statusMegabytes(pid, "VmHWM"))
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
		result <- peak
	}()
	return result
}

var statusField = regexp.MustCompile(`(?m)^(\w+):\s+(\d+) kB$`)

// statusMegabytes returns a figure of a process's memory, or 0 where there is no /proc.
func statusMegabytes(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for _, match := range statusField.FindAllSubmatch(status, -1) {
		if string(match[1]) == field {
			kilobytes, _ := strconv.ParseFloat(string(match[2]), 64)
			return kilobytes / 1024
		}
	}
	return 0
}

// cpuTime is what the threads of a running process have used, or 0 where there is no /proc.
func cpuTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		var used time.Duration
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &used)
		total += used
	}
	return total
}
