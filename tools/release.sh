#!/usr/bin/env bash
# Usage: tools/release.sh VERSION [OS/ARCH...]
# Builds a package for each platform in dist/, and SHA256SUMS for them all.
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:?usage: tools/release.sh VERSION [OS/ARCH...]}
shift
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
export CGO_ENABLED=0

# section TITLE FILE... prints licence files under a heading.
section() {
  printf '\n======== %s ========\n\n' "$1"
  shift
  cat "$@"
}

# licences prints the licence of all that is linked or embedded for $GOOS and $GOARCH.
licences() {
  local module dir file files
  section "Go $(go env GOVERSION)" "$(go env GOROOT)/LICENSE"
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/dashboard | sort -u |
    while read -r module dir; do
      files=()
      while read -r file; do files+=("$file"); done < <(licence_files "$dir" -maxdepth 1)
      ((${#files[@]})) || { echo "$module has no licence file" >&2; exit 1; }
      section "$module" "${files[@]}"
    done
  licence_files web/static | while read -r file; do section "$file" "$file"; done
}

licence_files() {
  find "$@" -type f \( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) ! -name '*.go' | sort
}

rm -rf dist
for platform in "$@"; do
  export GOOS=${platform%/*} GOARCH=${platform#*/}
  name=sandboard_${version}_${GOOS}_${GOARCH}
  mkdir -p "dist/$name"
  go build -trimpath -ldflags "-s -w -X main.version=$version" -o "dist/$name/dashboard" ./cmd/dashboard
  # Sandboxes run Linux, on either architecture, whatever the server runs on.
  for arch in amd64 arm64; do
    GOOS=linux GOARCH=$arch go build -trimpath -ldflags "-s -w" -o "dist/$name/sandboard-guest-linux-$arch" ./internal/guest/cmd
  done
  licences >"dist/$name/THIRD_PARTY_LICENSES.txt"
  cp -R README.md CHANGELOG.md docs deploy "dist/$name/"
  find . -maxdepth 1 -name 'LICENSE*' -exec cp {} "dist/$name/" \;
  tar -C dist -czf "dist/$name.tar.gz" "$name"
  rm -r "dist/$name"
done
(cd dist && shasum -a 256 -- *.tar.gz | tee SHA256SUMS)
