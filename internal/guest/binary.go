package guest

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/dirjournal"
	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/guest/agent"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

//go:embed cmd/main.go
var mainSource []byte

// Binaries finds the guest for each architecture. A release has them beside the
// server. A build from source compiles them in the background, with no network,
// and keeps them by the hash of their source.
type Binaries struct {
	cache string

	mu     sync.Mutex
	byArch map[string]*binary
}

type binary struct {
	done chan struct{}
	path string
	err  error
}

// NewBinaries keeps what it compiles in a folder.
func NewBinaries(cache string) *Binaries {
	return &Binaries{cache: cache, byArch: map[string]*binary{}}
}

// Path waits for the guest of an architecture, as Go names it.
func (b *Binaries) Path(ctx context.Context, arch string) (string, error) {
	found := b.begin(arch)
	select {
	case <-found.done:
		return found.path, found.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// Prepare starts on this machine's own architecture, which most sandboxes share,
// and returns its path if that is ready.
func (b *Binaries) Prepare() string {
	if b == nil {
		return ""
	}
	found := b.begin(runtime.GOARCH)
	select {
	case <-found.done:
		return found.path
	default:
		return ""
	}
}

// Problem says why this machine's guest could not be had, if that is known.
func (b *Binaries) Problem() error {
	if b == nil {
		return errNoGuest
	}
	if path := b.existing(runtime.GOARCH); path != "" {
		return nil
	}
	_, err := goProgram()
	return err
}

func (b *Binaries) begin(arch string) *binary {
	b.mu.Lock()
	defer b.mu.Unlock()
	if known := b.byArch[arch]; known != nil {
		return known
	}
	found := &binary{done: make(chan struct{}), path: b.existing(arch)}
	if b.byArch[arch] = found; found.path != "" {
		close(found.done)
		return found
	}
	go func() {
		defer close(found.done)
		if found.err = compile(arch, b.cached(arch)); found.err == nil {
			found.path = b.cached(arch)
			return
		}
		time.AfterFunc(time.Minute, func() { // The cause may pass, as a full disk does.
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.byArch, arch)
		})
	}()
	return found
}

func (b *Binaries) cached(arch string) string {
	return filepath.Join(b.cache, agent.Role+"-"+sourceHash()+"-"+arch)
}

func (b *Binaries) existing(arch string) string {
	server, _ := os.Executable()
	for _, path := range []string{filepath.Join(filepath.Dir(server), agent.Role+"-linux-"+arch), b.cached(arch)} {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// source is a module that holds the guest alone.
var source = sync.OnceValue(func() map[string][]byte {
	files := map[string][]byte{"go.mod": []byte("module github.com/sandboard/sandboard\n\ngo 1.26\n"), "main.go": mainSource}
	for dir, embedded := range map[string]fs.FS{
		"internal/guest/agent": agent.Source, "internal/process": process.Source,
		"internal/dirsync": dirsync.Source, "internal/dirfs": dirfs.Source,
		"internal/workspace": workspace.GoSource, "internal/errs": errs.Source,
		"internal/journal": journal.Source, "internal/dirjournal": dirjournal.Source,
	} {
		names, _ := fs.Glob(embedded, "*") // Embedded files cannot fail to be read.
		for _, name := range names {
			files[filepath.Join(dir, name)], _ = fs.ReadFile(embedded, name)
		}
	}
	return files
})

var sourceHash = sync.OnceValue(func() string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(source())) {
		sum.Write(source()[name])
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
})

var errNoGuest = errs.Errorf(errs.CodeUnsupported, "commands, and changes to a container's files, need Sandboard's guest program, which this server lacks").
	WithRemedy("Use a release package, which has " + agent.Role + "-linux-* beside the server, or put Go on the server's PATH.")

// ExecProblem is [Binaries.Problem] with its remedy, for a provider's capabilities.
func (b *Binaries) ExecProblem() string {
	if err := b.Problem(); err != nil {
		return err.Error() + ". " + errs.RemedyOf(err)
	}
	return ""
}

func compile(arch, to string) error {
	program, err := goProgram()
	if err != nil {
		return err
	}
	to, err = filepath.Abs(to) // Go takes no relative path for its caches.
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(to), "build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for name, content := range source() {
		path := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	build := exec.CommandContext(ctx, program, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", "guest", ".")
	build.Dir, build.Env = dir, buildEnv(arch, dir)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w (compiling it failed: %.300s)", errNoGuest, strings.TrimSpace(string(output)))
	}
	// Any user of a sandbox must be able to run it.
	return cmp.Or(os.Chmod(filepath.Join(dir, "guest"), 0o755), os.Rename(filepath.Join(dir, "guest"), to)) //nolint:gosec // It is a program.
}
