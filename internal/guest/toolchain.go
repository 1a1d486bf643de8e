package guest

import (
	"context"
	"fmt"
	"go/version"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// neededGo is the version of the language that the guest is written in.
const neededGo = "1.26"

// goProgram returns a go command that can compile the guest with no network.
func goProgram() (string, error) {
	return findGo(runtime.GOROOT()) //nolint:staticcheck // The toolchain that built the server is the one wanted.
}

// findGo tries the toolchain in a folder, and then the one on PATH. If that is too old, it
// built the server by switching to a newer one, which is on PATH by its version or in the module cache.
func findGo(builtWith string) (string, error) {
	if builtWith != "" && isNewEnough(filepath.Join(builtWith, "bin", "go")) {
		return filepath.Join(builtWith, "bin", "go"), nil
	}
	onPath, err := exec.LookPath("go")
	if err != nil {
		return "", errNoGuest
	}
	if isNewEnough(onPath) {
		return onPath, nil
	}
	toolchains := "golang.org/toolchain@*." + runtime.GOOS + "-" + runtime.GOARCH
	downloaded, _ := filepath.Glob(filepath.Join(goEnv(onPath, "GOMODCACHE"), toolchains, "bin", "go"))
	for _, program := range append([]string{runtime.Version()}, downloaded...) {
		if isNewEnough(program) {
			return program, nil
		}
	}
	return "", fmt.Errorf("%w (compiling it needs go%s, and PATH has %q)", errNoGuest, neededGo, goEnv(onPath, "GOVERSION"))
}

func isNewEnough(program string) bool {
	name, _, _ := strings.Cut(goEnv(program, "GOVERSION"), " ") // Experiments follow the version.
	return version.Compare(name, "go"+neededGo) >= 0
}

// goEnv returns "" if the program does not run.
func goEnv(program, name string) string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "env", name)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "GOROOT=", "GOTOOLCHAIN=local", "GOFLAGS=")
	value, _ := cmd.Output()
	return strings.TrimSpace(string(value))
}

// buildEnv is the environment for a build in a folder, whose path is absolute. The build
// needs no home, and none of the user's settings for other programs.
func buildEnv(arch, dir string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch,
		"GOENV=off", "GOWORK=off", "GOPROXY=off", "GOTOOLCHAIN=local",
		"GOPATH=" + filepath.Join(dir, "gopath"), "GOTMPDIR=" + dir, "GOCACHE=" + buildCache(dir),
	}
}

// buildCache prefers the user's, which makes the build several times quicker.
func buildCache(dir string) string {
	cache := os.Getenv("GOCACHE")
	if userCache, err := os.UserCacheDir(); err == nil && cache == "" {
		cache = filepath.Join(userCache, "go-build")
	}
	if filepath.IsAbs(cache) && isWritable(cache) {
		return cache
	}
	return filepath.Join(dir, "cache")
}

func isWritable(dir string) bool {
	if os.MkdirAll(dir, 0o700) != nil {
		return false
	}
	probe, err := os.MkdirTemp(dir, "probe-")
	return err == nil && os.Remove(probe) == nil
}
