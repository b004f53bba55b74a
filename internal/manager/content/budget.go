package content

import (
	"fmt"
	"io"
	"runtime/metrics"
	"sync/atomic"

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

type budgetedFile struct {
	file   io.ReaderAt
	budget *budget
}

func (f budgetedFile) ReadAt(p []byte, offset int64) (int, error) {
	// What is read in one piece is held several times over while it is decoded.
	const copies = 4
	if b := f.budget; !b.lifted.Load() && liveHeap()+copies*uint64(len(p)) > b.start+b.bytes {
		return 0, fmt.Errorf("%w: reading it takes more than %d MiB of memory", image.ErrTooLarge, b.bytes>>20)
	}
	return f.file.ReadAt(p, offset)
}
