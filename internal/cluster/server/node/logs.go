package node

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	// maxLogSize is how much of a container's output is kept. The oldest lines give way.
	maxLogSize  = 8 << 20
	maxLineSize = 64 << 10
)

// log is the output of one run of a container.
type log struct {
	mu      sync.Mutex
	lines   []line
	dropped int
	size    int
	partial []byte
	closed  bool
	// grown is closed and replaced whenever there is more to read.
	grown chan struct{}
}

type line struct {
	at   time.Time
	text string
}

func newLog() *log { return &log{grown: make(chan struct{})} }

func (l *log) Write(data []byte) (int, error) {
	l.change(func() {
		for piece := range bytes.Lines(data) {
			if l.partial = append(l.partial, piece...); piece[len(piece)-1] == '\n' || len(l.partial) >= maxLineSize {
				l.flush()
			}
		}
	})
	return len(data), nil
}

func (l *log) Close() {
	l.change(func() {
		l.flush()
		l.closed = true
	})
}

func (l *log) change(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.grown)
	l.grown = make(chan struct{})
}

func (l *log) flush() {
	if len(l.partial) == 0 {
		return
	}
	l.lines, l.size = append(l.lines, line{time.Now(), string(l.partial)}), l.size+len(l.partial)
	l.partial = l.partial[:0]
	for l.size > maxLogSize {
		l.size -= len(l.lines[0].text)
		l.lines, l.dropped = l.lines[1:], l.dropped+1
	}
}

// end returns the last bytes of the output.
func (l *log) end(size int) string {
	var all strings.Builder
	_ = l.copyTo(context.Background(), &all, logOptions{tail: 80})
	return strings.ToValidUTF8(all.String()[max(0, all.Len()-size):], "")
}

type logOptions struct {
	// tail is the number of last lines to start with, or negative for all.
	tail       int
	since      time.Time
	timestamps bool
	follow     bool
}

func (l *log) copyTo(ctx context.Context, out io.Writer, options logOptions) error {
	next := 0
	for first := true; ; first = false {
		l.mu.Lock()
		lines, closed, grown := l.lines[max(0, next-l.dropped):], l.closed, l.grown
		next = l.dropped + len(l.lines)
		l.mu.Unlock()
		if first && options.tail >= 0 {
			lines = lines[max(0, len(lines)-options.tail):]
		}
		var batch bytes.Buffer
		for _, line := range lines {
			if line.at.Before(options.since) {
				continue
			}
			if options.timestamps {
				batch.WriteString(line.at.UTC().Format(time.RFC3339Nano) + " ")
			}
			batch.WriteString(line.text)
		}
		if _, err := out.Write(batch.Bytes()); err != nil || closed || !options.follow {
			return err
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
