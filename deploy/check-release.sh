#!/usr/bin/env bash
# Checks a release's packages for this machine, and "go install" in a fresh clone. Each
# binary must turn a pair of files into so many predictions, outside the checkout.
#
#   deploy/check-release.sh DIST TRIPS FARES PREDICTIONS
set -euo pipefail
dist=$(realpath "$1") trips=$(realpath "$2") fares=$(realpath "$3") wanted=$4
repository=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

for archive in "$dist"/*_"$(go env GOOS)_$(go env GOARCH)"*.tar.gz; do
	tar -xzf "$archive"
done
dpkg-deb --extract "$dist"/*.deb deb
git clone --quiet "file://$repository" clone
(cd clone && GOBIN=$work/installed go install ./cmd/tipstream)
rm -rf clone

for binary in tipstream_*/tipstream deb/usr/bin/tipstream installed/tipstream; do
	rm -rf tipstream-data predictions.jsonl
	"./$binary" run "$trips" "$fares" --out predictions.jsonl >/dev/null
	made=$(wc -l <predictions.jsonl)
	echo "$binary: $made predictions; $("./$binary" version)"
	((made == wanted))
done
