package dockerfile_test

import (
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/project/build/dockerfile"
)

func FuzzRead(f *testing.F) {
	f.Add(`ARG BASE=scratch
FROM golang AS builder
ARG TARGETOS
WORKDIR /workspace
COPY . .
RUN CGO_ENABLED=0 GOOS=${TARGETOS:-linux} go build -a -tags "a b" -o manager cmd/main.go
FROM $BASE
COPY --from=builder --chown=1:1 --chmod=755 /workspace/manager .
ENV A="b c" D=$A
USER 65532:65532
EXPOSE 80/tcp
ENTRYPOINT ["/manager"]
`)
	empty := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		_, err := dockerfile.Read(dockerfile.Input{
			Name: "Dockerfile", Text: []byte(text), Context: empty, Platform: v1.Platform{OS: "linux", Architecture: "amd64"},
			Base: func(string) (v1.Config, error) { return v1.Config{}, nil },
		})
		if err != nil && !strings.Contains(err.Error(), "Dockerfile") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
