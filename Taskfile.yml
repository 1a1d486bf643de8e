version: "3"

vars:
  VERSION:
    sh: git describe --tags --always --dirty 2>/dev/null || echo unknown

tasks:
  default:
    cmd: task --list
    silent: true

  run:
    desc: Serve the dashboard; flags go after --
    cmd: go run ./cmd/dashboard {{.CLI_ARGS}}

  demo:
    desc: Serve the dashboard on sample data
    cmd: go run ./cmd/dashboard demo {{.CLI_ARGS}}

  generate:
    desc: Compile the templ templates to Go
    cmd: go tool templ generate -path web/templates

  tools:
    desc: Install the npm packages that tests use
    cmd: for lock in tools/*/package-lock.json; do npm ci --prefix "$(dirname "$lock")" --ignore-scripts --no-audit --no-fund || exit 1; done

  lint:
    desc: Check generated code and formatting, then run go vet, golangci-lint, ruff and mypy
    env:
      # A shared cache names another checkout's files, and reports generated code once those are gone.
      # So each path has its own, which outlives a clean checkout.
      GOLANGCI_LINT_CACHE:
        sh: echo "${XDG_CACHE_HOME:-$HOME/.cache}/sandboard-lint/{{sha256sum .ROOT_DIR | trunc 16}}"
    cmds:
      - |
        sums() { git ls-files -co --exclude-standard '*_templ.go' | sort | xargs git hash-object; }
        before=$(sums)
        go tool templ generate -path web/templates
        test "$before" = "$(sums)" || { echo "The *_templ.go files were stale, and have been regenerated. Commit them."; exit 1; }
      - |
        unformatted=$(gofmt -l cmd internal web)
        test -z "$unformatted" || { echo "Run gofmt -w on: $unformatted"; exit 1; }
      - go vet ./...
      - golangci-lint run ./...
      - ruff check --no-cache internal/cell/kernels
      - mypy --strict --cache-dir .tools/mypy-cache internal/cell/kernels/kernel.py

  test:
    desc: Run every test; flags go after --
    cmd: go test -timeout 30m ./internal/testing/e2e ./... {{.CLI_ARGS}}

  quick:
    desc: Run the tests worth running on each save, in under a minute
    cmd: go test -short ./cmd/... ./internal/app ./internal/fleet ./internal/guest/... ./internal/lifecycle/... ./internal/process ./web/templates {{.CLI_ARGS}}

  race:
    desc: Run the engine's and the guest's tests under the race detector
    # SQLite is C that was turned into Go, and checking its pointers and its memory would take most of the time.
    # Its driver must be checked: it uses sync.Map, and an unchecked copy of that hides order from the detector everywhere.
    cmd: >-
      go test -race -short -gcflags='modernc.org/...=-race=false -d=checkptr=0' -gcflags='modernc.org/sqlite=-d=checkptr=0'
      ./internal/lifecycle/... ./internal/guest/... {{.CLI_ARGS}}

  screenshots:
    desc: Take the steps of the guides in Chromium, and save their pictures in docs/images
    env: {ILLUSTRATIONS: "{{.ROOT_DIR}}/docs/images"}
    cmd: go test ./internal/testing/e2e -run 'Guide$' -count=1

  reference:
    desc: Write docs/reference from the code
    env: {REGENERATE: "true"}
    cmd: go test ./cmd/dashboard ./internal/config ./internal/server -run 'ReferenceIsCurrent' -count=1

  timings:
    desc: Time every page, call, command and tool, and write the table
    env: {TIMINGS: "{{.ROOT_DIR}}/docs/reference/timings.md"}
    cmd: go test ./internal/testing/e2e -run '^$' -bench Everything -benchtime 1x -timeout 0

  simulate:
    desc: Run every pair of operations under every fault, and 10,000 random histories
    cmd: go test ./internal/testing/simulation -run 'Pairs|Simulation' -timeout 0 -cases=0 -histories={{.HISTORIES | default 10000}}

  bench:
    desc: Measure each speed target beside its baseline; `-- -short` uses small sizes
    # One package at a time, or they would be measuring each other.
    cmd: go test ./... -p 1 -run '^$' -bench '{{.BENCH | default "."}}' -timeout 0 {{.CLI_ARGS}}

  build:
    desc: Build ./dashboard
    env: {CGO_ENABLED: "0"}
    cmd: go build -trimpath -ldflags "-X main.version={{.VERSION}}" -o dashboard ./cmd/dashboard

  cross:
    desc: Check that the binary compiles for macOS and arm64 without cgo
    cmds:
      - for: [darwin, linux]
        cmd: CGO_ENABLED=0 GOOS={{.ITEM}} GOARCH=arm64 go build -trimpath -o /dev/null ./cmd/dashboard

  release:
    desc: Build packages for Linux and macOS in dist/, with checksums and licences
    cmd: bash tools/release.sh {{.VERSION}}
