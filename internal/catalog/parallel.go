package catalog

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"
)

// inParallel calls work for 0 to n-1, on all processors. Each goroutine has
// its own S for the buffers that it reuses. The error is that of the lowest
// index that failed, so it is the same on every run.
func inParallel[S any](n int, work func(scratch *S, i int) error) error {
	errs := make([]error, n)
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		group.Go(func() {
			var scratch S
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if errs[i] = work(&scratch, i); errs[i] != nil {
					next.Store(int64(n))
				}
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}
