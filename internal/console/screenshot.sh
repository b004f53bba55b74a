#!/usr/bin/env bash
# Takes the README's picture: the console's first page for a catalog. It needs operon and chromium on PATH.
set -euo pipefail
catalog=$(realpath "${1:?usage: screenshot.sh CATALOG PNG}") picture=$(realpath "${2:?usage: screenshot.sh CATALOG PNG}")
scratch=$(mktemp -d)
trap 'kill "$!"; rm -rf "$scratch"' EXIT
cd "$scratch"
cp -R "$catalog" community-operators
mkfifo address
OPERON_HOME=$scratch/home operon console --catalog community-operators >address &
read -r url <address
# The first page waits for no packages, but a package's page does.
curl -sL -b '' -o /dev/null "${url/\?/catalog/local/preview/any?}"

flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync)
if [ "$(id -u)" = 0 ]; then flags+=(--no-sandbox); fi
chromium "${flags[@]}" --user-data-dir="$scratch/profile" --hide-scrollbars --window-size=1280,860 --force-device-scale-factor=1.5 \
  --screenshot="$picture" "$url" 2>/dev/null
