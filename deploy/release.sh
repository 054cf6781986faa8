#!/usr/bin/env bash
# Builds the packages of a release into dist/. It needs Go and a C compiler on Debian or Ubuntu.
#
#   deploy/release.sh VERSION
#
# The archive and the .deb for this machine have SQL. The static builds do all the rest.
# TARGETS lists their platforms, and DIST names another folder.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:-}
version=${version#v}
if [[ ! $version =~ ^[0-9][0-9A-Za-z.+~]*$ ]]; then
	echo "usage: $0 VERSION, such as 1.2.0" >&2
	exit 2
fi
targets=${TARGETS-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}
dist=$(realpath -m "${DIST:-dist}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
mkdir -p "$dist"

# archive NAME builds for the platform in the environment, and packs it with its manual.
archive() {
	local name=tipstream_${version}_$1
	echo "building $name" >&2
	mkdir "$work/$name"
	go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$work/$name/" ./cmd/tipstream
	cp -r README.md CHANGELOG.md CONTRIBUTING.md docs examples "$work/$name"
	cp --parents deploy/{alerts.yaml,tipstream.service,tipstream.sysusers} web/openapi.yaml "$work/$name"
	if [[ $1 == windows* ]]; then
		(cd "$work" && zip -qr - "$name") >"$dist/$name.zip"
	else
		tar -C "$work" --owner=0 --group=0 -czf "$dist/$name.tar.gz" "$name"
	fi
}

deb() {
	local from=$1 root=$work/deb architecture libc
	architecture=$(dpkg --print-architecture)
	libc=$(getconf GNU_LIBC_VERSION)
	install -D "$from/tipstream" "$root/usr/bin/tipstream"
	mkdir -p "$root"/{DEBIAN,usr/lib/systemd/system} "$root"/usr/share/{doc/tipstream,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
	cp -r "$from"/{*.md,docs,deploy,examples,web} "$root/usr/share/doc/tipstream"
	sed 's|/usr/local/bin/|/usr/bin/|; /^# Copy tipstream.sysusers/d; s|^# Copy to .*, then:|# To start it:|' \
		deploy/tipstream.service >"$root/usr/lib/systemd/system/tipstream.service"
	install -D -m 644 deploy/tipstream.sysusers "$root/usr/lib/sysusers.d/tipstream.conf"
	cat >"$root/DEBIAN/postinst" <<-'POSTINST'
		#!/bin/sh
		set -e
		if command -v systemd-sysusers >/dev/null; then
		  systemd-sysusers tipstream.conf
		fi
	POSTINST
	chmod 755 "$root/DEBIAN/postinst"
	"$from/tipstream" completion bash >"$root/usr/share/bash-completion/completions/tipstream"
	"$from/tipstream" completion zsh >"$root/usr/share/zsh/vendor-completions/_tipstream"
	"$from/tipstream" completion fish >"$root/usr/share/fish/vendor_completions.d/tipstream.fish"
	cat >"$root/DEBIAN/control" <<-CONTROL
		Package: tipstream
		Version: $version
		Architecture: $architecture
		Maintainer: The tipstream project
		Installed-Size: $(du -sk "$root" | cut -f1)
		Depends: libc6 (>= ${libc#glibc }), libgcc-s1, libstdc++6
		Section: net
		Priority: optional
		Description: stream processor that predicts the tips of taxi rides
		 It joins trips and fares from Kafka, scores each ride, and publishes the
		 prediction on NATS JetStream. Given no brokers, it runs its own.
	CONTROL
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/tipstream_${version}_$architecture.deb" >/dev/null
}

native=$(go env GOOS)_$(go env GOARCH)
CGO_ENABLED=1 archive "$native"
deb "$work/tipstream_${version}_$native"
for target in $targets; do
	CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} archive "${target/\//_}_static"
done
(cd "$dist" && sha256sum "tipstream_${version}_"* | tee SHA256SUMS)
