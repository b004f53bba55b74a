package build_test

import (
	"fmt"
	"testing"

	"operon.dev/operon/internal/project/build"
)

func TestProgramIsWhatTheDockerfileBuilds(t *testing.T) {
	t.Setenv("GOFLAGS", "-tags=mine")
	for instructions, want := range map[string]string{
		"":                                  "{./cmd [mine]}",
		"RUN go build -o m -tags a,b ./cmd": "{./cmd [a b]}",
		"ARG T=\"a b\"\nRUN go build --tags=\"$T\" -o m cmd/main.go":                   "{./cmd [a b]}",
		"ENV GOFLAGS=-tags=a\nRUN go build -o m ./cmd":                                 "{./cmd [a]}",
		"ENV GOFLAGS=-tags=a\nRUN go build -tags= -o m ./cmd":                          "{./cmd []}",
		"RUN go build -o m ./cmd/other/main.go":                                        "{./cmd/other [mine]}",
		"RUN go build -o m example.com/op/cmd/other":                                   "{./cmd/other [mine]}",
		"RUN cd cmd/other && go build -tags a -o m":                                    "{./cmd/other [a]}",
		"RUN go build -tags a -o o ./cmd/other && go build -tags b -o m ./cmd":         "{./cmd [b]}",
		"RUN make x >log && CGO_ENABLED=1 go build -ldflags \"$(date)\" -tags a ./cmd": "{./cmd [a]}",
	} {
		p, _ := newProject(t, map[string]string{
			"PROJECT":           "version: \"3\"\nrepo: example.com/op",
			"Dockerfile":        "FROM golang\nWORKDIR /w\nCOPY . .\n" + instructions + "\nFROM base\nRUN anything\n",
			"cmd/other/main.go": "package main",
		})
		if got := fmt.Sprint(build.ProgramOf(p)); got != want {
			t.Errorf("%s: got %s, want %s", instructions, got, want)
		}
	}
}
