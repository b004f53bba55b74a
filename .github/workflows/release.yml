name: Release
on:
  push: {tags: ["v*"]}
permissions: {contents: write, packages: write}
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v5
        with: {go-version-file: go.mod}
      - uses: goreleaser/goreleaser-action@v6
        with: {version: "~> v2", args: release --clean}
        env: {GITHUB_TOKEN: "${{ github.token }}"}
      - name: Publish the manager's image and chart
        env: {TOKEN: "${{ github.token }}"}
        run: |
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          tar -xzf dist/operon_*_linux_amd64.tar.gz -C bin --strip-components 1
          echo "$TOKEN" | bin/operon login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          echo "$TOKEN" | helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          bin/operon olm chart --registry "$registry" --platform linux/amd64,linux/arm64 --version "$GITHUB_REF_NAME" --output-dir dist/chart
          helm package dist/chart --destination dist
          helm push dist/operon-manager-*.tgz "oci://$registry/charts"
