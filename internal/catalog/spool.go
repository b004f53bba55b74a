package catalog

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"
)

// largeValue is the size from which a value is left on disk.
const largeValue = 512

// Spool keeps what has no file of its own out of memory, in a temporary file
// that has no name. Its space is freed when the last Value in it is garbage,
// or the process ends, so there is nothing to close. Where no temporary file
// can be made it uses memory. The zero Spool is ready to use.
type Spool struct {
	open sync.Once
	file *os.File

	mu   sync.Mutex
	size int64
}

// Keep moves the large values of the properties into the spool.
func (s *Spool) Keep(properties []Property) (err error) {
	for i, p := range properties {
		if p.IsContent() && len(p.Value.text) >= largeValue {
			if properties[i].Value, err = s.keep([]byte(p.Value.text)); err != nil {
				return err
			}
		}
	}
	return nil
}

// KeepIcon moves the package's icon into the spool.
func (s *Spool) KeepIcon(p *Package) (err error) {
	if len(p.Icon.text) >= largeValue {
		p.Icon, err = s.keep([]byte(p.Icon.text))
	}
	return err
}

func (s *Spool) keep(text []byte) (Value, error) {
	data, err := s.Copy(bytes.NewReader(text), int64(len(text)))
	return storedValue(data, 0, text), err
}

func (s *Spool) onDisk() bool {
	s.open.Do(func() {
		if file, err := os.CreateTemp("", "operon-catalog-"); err == nil {
			_ = os.Remove(file.Name())
			s.file = file
		}
	})
	return s.file != nil
}

// Copy takes in the next size bytes of r.
func (s *Spool) Copy(r io.Reader, size int64) (io.ReaderAt, error) {
	if !s.onDisk() {
		data, err := io.ReadAll(io.LimitReader(r, size))
		return bytes.NewReader(data), err
	}
	s.mu.Lock()
	offset := s.size
	s.size += size
	s.mu.Unlock()
	buf := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(buf)
	n, err := io.CopyBuffer(io.NewOffsetWriter(s.file, offset), io.LimitReader(r, size), buf[:])
	if err != nil {
		return nil, fmt.Errorf("copy to a temporary file: %w", err)
	}
	return io.NewSectionReader(s.file, offset, n), nil
}

var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func storedValue(file io.ReaderAt, offset int64, text []byte) Value {
	return Value{stored: &section{file: file, offset: offset, size: len(text), sum: crc32.Checksum(text, castagnoli)}}
}
