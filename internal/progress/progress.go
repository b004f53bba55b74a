// Package progress shows the steps of a long command: live on a terminal, as plain lines elsewhere.
package progress

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const frameInterval = 100 * time.Millisecond

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Reporter prints steps and notices. It is safe for concurrent use, and a nil Reporter prints nothing.
type Reporter struct {
	out      io.Writer
	terminal *os.File

	mu      sync.Mutex
	running []*Step
}

// Step is one running piece of work.
type Step struct {
	reporter *Reporter
	title    string
	status   string
	result   string
	started  time.Time
}

// New returns a Reporter that writes to out.
func New(out io.Writer) *Reporter {
	r := &Reporter{out: Inert(out)}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		r.terminal = file
	}
	return r
}

// Run shows work as a step, and ends it with its outcome and time. It returns work's error without printing it.
func (r *Reporter) Run(title string, work func(*Step) error) error {
	step := &Step{reporter: r, title: title, started: time.Now()}
	if r == nil {
		return work(step)
	}
	r.update(func() { r.running = append(r.running, step) })
	done := make(chan struct{})
	go r.animate(step, done)
	err := work(step)
	close(done)

	r.update(func() {
		r.running = slices.DeleteFunc(r.running, func(s *Step) bool { return s == step })
		mark, result := "✓", step.result
		if err != nil {
			mark, result = "✗", ""
		}
		fmt.Fprintln(r.out, strings.TrimSpace(fmt.Sprintf("%s %-24s %5.1fs  %s", mark, title, step.seconds(), result)))
	})
	return err
}

// Infof prints one line between the steps.
func (r *Reporter) Infof(format string, args ...any) {
	if r != nil {
		r.update(func() { fmt.Fprintf(r.out, format+"\n", args...) })
	}
}

// Warnf prints one warning between the steps.
func (r *Reporter) Warnf(format string, args ...any) { r.Infof("warning: "+format, args...) }

// Statusf says what the step is doing or waiting for now.
func (s *Step) Statusf(format string, args ...any) {
	if s.reporter != nil {
		s.reporter.update(func() { s.status = fmt.Sprintf(format, args...) })
	}
}

// Resultf sets the words that follow the step's time once it has succeeded.
func (s *Step) Resultf(format string, args ...any) {
	if s.reporter != nil {
		s.reporter.update(func() { s.result = fmt.Sprintf(format, args...) })
	}
}

func (s *Step) seconds() float64 { return time.Since(s.started).Seconds() }

func (s *Step) String() string {
	if s.status == "" {
		return s.title
	}
	return s.title + ": " + strings.Join(strings.Fields(s.status), " ")
}

// animate keeps a terminal's live line moving. In a log it names only the steps that take a while.
func (r *Reporter) animate(step *Step, done <-chan struct{}) {
	interval := time.Second
	if r.terminal != nil {
		interval = frameInterval
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var logged string
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			r.update(func() {
				if line := step.String(); r.terminal == nil && line != logged && slices.Contains(r.running, step) {
					logged = line
					fmt.Fprintln(r.out, "…", line)
				}
			})
		}
	}
}

// update runs change, which may print whole lines, above the live line.
func (r *Reporter) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.terminal == nil {
		change()
		return
	}
	fmt.Fprint(r.terminal, "\r\x1b[K")
	change()
	if len(r.running) > 0 {
		fmt.Fprint(r.out, r.liveLine())
	}
}

func (r *Reporter) liveLine() string {
	oldest := r.running[0]
	names := make([]string, len(r.running))
	for i, step := range r.running {
		names[i] = step.String()
	}
	frame := spinner[int(time.Since(oldest.started)/frameInterval)%len(spinner)]
	line := []rune(fmt.Sprintf("%c %.1fs %s", frame, oldest.seconds(), strings.Join(names, " · ")))
	if width, _, err := term.GetSize(int(r.terminal.Fd())); err == nil && width > 0 && len(line) >= width {
		line = line[:width-1]
	}
	return string(line)
}
