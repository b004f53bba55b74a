# goreleaser release --snapshot --clean builds the archives in dist/. docs/installing.md says what they hold.
version: 2
project_name: operon

env:
  - CGO_ENABLED=0

before:
  hooks:
    - sh -c 'mkdir -p bin/completions && for shell in bash zsh fish powershell; do go run -trimpath ./cmd/operon completion $shell >bin/completions/operon.$shell; done'

builds:
  - &program
    id: operon
    main: ./cmd/operon
    binary: operon
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    ldflags: ["-s -w -X operon.dev/operon/internal/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *program
    id: cluster
    main: ./cmd/operon-cluster
    binary: operon-cluster
    targets: &unix [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
  - <<: *program
    id: runtime
    main: ./cmd/operon-runtime
    binary: operon-runtime
    targets: *unix
  # What goes into images, under the names by which operon finds it.
  - <<: *program
    id: pods
    main: ./cmd/operon-runtime
    binary: pods/operon-runtime-linux-{{ .Arch }}
    targets: [linux_amd64, linux_arm64]
    no_unique_dist_dir: true

archives:
  - id: unix
    ids: [operon, cluster, runtime]
    allow_different_binary_count: true
    wrap_in_directory: true
    formats: [tar.gz]
    format_overrides: [{goos: windows, formats: [zip]}]
    files:
      - LICENSE
      - {src: bin/completions/*, dst: completions, strip_parent: true}
      # On Linux, operon-runtime itself serves for its own architecture.
      - src: 'dist/pods/operon-runtime-linux-{{ if ne .Os "linux" }}*{{ else if eq .Arch "amd64" }}arm64{{ else }}amd64{{ end }}'
        strip_parent: true

checksum:
  name_template: checksums.txt

changelog:
  disable: true
