package guest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func mustWork(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// oldGo stands for Go 1.24, which can say where its module cache is, and cannot compile the guest.
const oldGo = `#!/bin/sh
case "$*" in
"env GOVERSION") echo go1.24.4 ;;
"env GOMODCACHE") echo "${0%/*}/mod" ;;
*) exit 1 ;;
esac
`

func TestAnOldGoOnThePathGivesWayToTheOneThatItSwitchedTo(t *testing.T) {
	root, dir := goEnv(testenv.Program(t, "go", "install Go"), "GOROOT"), t.TempDir()
	mustWork(t, os.WriteFile(filepath.Join(dir, "go"), []byte(oldGo), 0o700))
	t.Setenv("PATH", dir)

	if found, err := findGo(root); err != nil || found != filepath.Join(root, "bin", "go") {
		t.Errorf("with the server's own toolchain in place: %s, %v", found, err)
	}
	// A server that was built with -trimpath does not know its toolchain.
	if _, err := findGo(""); errs.CodeOf(err) != errs.CodeUnsupported || !strings.Contains(err.Error(), "go1.24.4") {
		t.Errorf("with no newer toolchain: %v", err)
	}
	downloaded := filepath.Join(dir, "mod/golang.org/toolchain@v0.0.1-go1.26.0."+runtime.GOOS+"-"+runtime.GOARCH)
	mustWork(t, os.MkdirAll(filepath.Dir(downloaded), 0o700))
	mustWork(t, os.Symlink(root, downloaded))
	if found, err := findGo(""); err != nil || found != filepath.Join(downloaded, "bin", "go") {
		t.Errorf("with a downloaded toolchain: %s, %v", found, err)
	}
}

func TestTheGuestCompilesWithNoHome(t *testing.T) {
	// The real cache only saves time. The next test covers the lack of one.
	t.Setenv("GOCACHE", goEnv(testenv.Program(t, "go", "install Go"), "GOCACHE"))
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "GOPATH", "GOMODCACHE"} {
		t.Setenv(name, "")
	}
	t.Setenv("GO111MODULE", "off")
	t.Chdir(t.TempDir())
	program := filepath.Join("data", "guest")
	mustWork(t, compile(runtime.GOARCH, program))
	if runtime.GOOS == "linux" {
		_, err := exec.LookPath("./" + program)
		mustWork(t, err)
	}
}

func TestABuildHasACacheOfItsOwnWhereTheUserCanHaveNone(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GOCACHE", "")
	t.Setenv("XDG_CACHE_HOME", "")
	for _, home := range []string{"", os.DevNull, "relative"} {
		t.Setenv("HOME", home)
		if cache := buildCache(dir); cache != filepath.Join(dir, "cache") {
			t.Errorf("with the home %q, the cache is %s", home, cache)
		}
	}
}
