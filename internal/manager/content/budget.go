package content

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
)

// maxCatalogMemory is some twenty times what the largest public catalogs take.
const maxCatalogMemory = 512 << 20

// budget stops the reading of a catalog that would exhaust the manager's memory. Its size on disk does not tell:
// manifests stay there, but a million tiny blobs do not, and neither does a YAML file while it is parsed.
type budget struct {
	spool        catalog.Spool
	bytes, start uint64
	lifted       atomic.Bool
}

func newBudget(bytes uint64) *budget { return &budget{bytes: bytes, start: liveHeap()} }

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// keep is an image.Keeper whose files fail to read once the budget is spent.
func (b *budget) keep(content io.Reader, size int64) (io.ReaderAt, error) {
	file, err := b.spool.Copy(content, size)
	return budgetedFile{file, b}, err
}

// lift lets the files be read freely, once the catalog has been.
func (b *budget) lift() { b.lifted.Store(true) }

// check fails unless so many more bytes of memory are within the budget.
func (b *budget) check(more uint64) error {
	if !b.lifted.Load() && liveHeap()+more > b.start+b.bytes {
		return fmt.Errorf("%w: reading it takes more than %d MiB of memory", image.ErrTooLarge, b.bytes>>20)
	}
	return nil
}

// read is for catalogs that are not read through keep: it cancels the reading once the budget is spent.
func (b *budget) read(ctx context.Context, read func(context.Context) (*catalog.Catalog, error)) (*catalog.Catalog, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go wait.UntilWithContext(ctx, func(context.Context) {
		if err := b.check(0); err != nil {
			cancel(err)
		}
	}, 10*time.Millisecond)
	c, err := read(ctx)
	if cause := context.Cause(ctx); errors.Is(cause, image.ErrTooLarge) {
		return nil, cause
	}
	return c, err
}

// meteredConn ends the reading from a server that sends more than is left.
type meteredConn struct {
	net.Conn
	left     *atomic.Int64
	exceeded func()
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.left.Add(-int64(n)) < 0 {
		c.exceeded()
		return 0, image.ErrTooLarge
	}
	return n, err
}

type budgetedFile struct {
	file   io.ReaderAt
	budget *budget
}

func (f budgetedFile) ReadAt(p []byte, offset int64) (int, error) {
	// What is read in one piece is held several times over while it is decoded.
	const copies = 4
	if err := f.budget.check(copies * uint64(len(p))); err != nil {
		return 0, err
	}
	return f.file.ReadAt(p, offset)
}
