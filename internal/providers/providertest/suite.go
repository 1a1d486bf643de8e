package providertest

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Suite describes the provider under test.
type Suite struct {
	Provider sandbox.Provider
	// Reconnect returns a second provider on the same backend, as after a restart.
	Reconnect func() sandbox.Provider
	// NoShell is for a double whose commands are not real.
	NoShell bool
	// Parallel is for a provider whose tests mostly wait for sandboxes to start and go.
	Parallel bool
}

// patience bounds every wait, generously: it is reached only by a failing test.
const patience = 90 * time.Second

// Run checks every contract of [sandbox.Provider], its optional interfaces and
// [sandbox.Workspace]. It skips only what the provider says that it cannot do.
// Commands need no more than BusyBox, and a /tmp that they can write to.
func Run(t *testing.T, s Suite) {
	s.run(t, "Sandboxes", s.sandboxes)
	s.run(t, "Reading", func(t *testing.T) {
		RunFiles(t, func(t *testing.T, tree workspace.Tree) workspace.Files {
			b := s.create(t, nil)
			must(t, b.Import(t.Context(), tree))
			return b
		})
	})
	s.run(t, "Bulk", s.bulk)
	s.run(t, "Writing", s.writing)
	s.run(t, "Trees", s.trees)
	s.run(t, "Syncing", s.syncing)
	s.run(t, "Commands", s.commands)
}

func (s Suite) run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if s.Parallel {
			t.Parallel()
		}
		test(t)
	})
}

// bulk reads a sandbox in each way that the provider has: running, watched and paused.
func (s Suite) bulk(t *testing.T) {
	b, has := s.create(t, nil), s.Provider.Features()
	RunBulk(t, func(t *testing.T, tree workspace.Tree) workspace.Bulk {
		must(t, b.Import(t.Context(), tree))
		return b
	})
	if has.Watcher != nil {
		RunBulk(t, func(*testing.T, workspace.Tree) workspace.Bulk { return has.Watcher.Watch(b.ID) })
	}
	if has.Pauser != nil && s.Provider.Capabilities().ReadsWhilePaused {
		must(t, has.Pauser.Pause(t.Context(), b.ID))
		RunBulk(t, func(*testing.T, workspace.Tree) workspace.Bulk { return b })
	}
}

// box is a sandbox that is deleted when its test ends.
type box struct {
	sandbox.Workspace
	sandbox.Remote
	Commands
}

// Commands runs commands in one sandbox.
type Commands struct{ host sandbox.Host }

// CommandsIn does no I/O.
func CommandsIn(provider sandbox.Provider, id sandbox.ID) Commands {
	return Commands{provider.Features().Hosts.Host(id)}
}

// Exec is [sandbox.Run].
func (c Commands) Exec(ctx context.Context, cmd sandbox.Command) (sandbox.ExecResult, error) {
	return sandbox.Run(ctx, c.host, cmd)
}

func newLabels() sandbox.Labels {
	key := fleet.SessionKey{Tenant: "Acme:eu", ID: ident.New[fleet.SessionID]("chat+a=b@")}
	session := fleet.Session{Key: key, User: "ada+test@example.com", Title: `Q3 "plan", 100% & more = 报告`}
	return fleet.Deployment("conformance").Labels(session, ident.New[fleet.Attempt](""))
}

func (s Suite) create(t *testing.T, labels sandbox.Labels) box {
	t.Helper()
	if labels == nil {
		labels = newLabels()
	}
	remote, err := s.Provider.Create(t.Context(), sandbox.CreateRequest{Labels: labels})
	must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := s.Provider.Delete(ctx, remote.ID); err != nil {
			t.Errorf("delete %s: %v", remote.ID, err)
		}
	})
	return box{s.Provider.Workspace(remote.ID), remote, CommandsIn(s.Provider, remote.ID)}
}

func (s Suite) needShell(t *testing.T) {
	t.Helper()
	if problem := s.Provider.Capabilities().ExecProblem; problem != "" {
		t.Skip(problem)
	}
	if s.NoShell {
		t.Skip("the provider has no real shell")
	}
}

func (b box) write(t *testing.T, rel, content string) workspace.Entry {
	t.Helper()
	entry, err := b.Write(t.Context(), At(rel), strings.NewReader(content))
	must(t, err)
	return entry
}

func (b box) exec(t *testing.T, cmd sandbox.Command) sandbox.ExecResult {
	t.Helper()
	result, err := b.Exec(t.Context(), completed(cmd))
	must(t, err)
	return result
}

// completed fills in what the core always does.
func completed(cmd sandbox.Command) sandbox.Command {
	if cmd.Dir == "" {
		cmd.Dir = workspace.Root
	}
	if cmd.Timeout == 0 {
		cmd.Timeout = patience
	}
	return cmd
}

// sh runs a command that must succeed, and returns what it printed.
func (b box) sh(t *testing.T, line string) string {
	t.Helper()
	result := b.exec(t, sandbox.Command{Line: line})
	if result.ExitCode != 0 {
		t.Fatalf("%s: exit code %d: %s%s", line, result.ExitCode, result.Stdout, result.Stderr)
	}
	return string(result.Stdout)
}

// ReadFile returns all of a file.
func ReadFile(ctx context.Context, files workspace.Files, path workspace.Path) (string, error) {
	file, err := files.Open(ctx, path)
	if err != nil {
		return "", err
	}
	content, err := readRange(ctx, file, 0, file.Entry().Size)
	return content, errors.Join(err, file.Close())
}

func readRange(ctx context.Context, file workspace.File, offset, length int64) (string, error) {
	reader, err := file.Read(ctx, offset, length)
	if err != nil {
		return "", err
	}
	var content strings.Builder
	_, err = io.Copy(&content, reader)
	return content.String(), errors.Join(err, reader.Close())
}

func wantContent(t *testing.T, files workspace.Files, rel, want string) {
	t.Helper()
	if got, err := ReadFile(t.Context(), files, At(rel)); err != nil || got != want {
		t.Errorf("read %q = %.60q (%d bytes), %v; want %.60q (%d bytes)", rel, got, len(got), err, want, len(want))
	}
}

// list returns a folder's entries by name.
func list(t *testing.T, files workspace.Files, dir workspace.Path) map[string]workspace.Entry {
	t.Helper()
	entries := map[string]workspace.Entry{}
	must(t, files.List(t.Context(), dir, func(entry workspace.Entry) error {
		name := entry.Path.Name()
		if _, twice := entries[name]; twice && entry.Problem == "" || entry.Path != dir.Child(name) {
			t.Errorf("listing of %s: %q is repeated, or is not its child", dir, entry.Path)
		}
		entries[name] = entry
		return nil
	}))
	return entries
}

func ignore(workspace.Entry) error { return nil }

func errOf[T any](_ T, err error) error { return err }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, what string, err error, codes ...errs.Code) {
	t.Helper()
	for _, code := range codes {
		if errs.CodeOf(err) == code {
			return
		}
	}
	t.Errorf("%s: got %q (%v), want %v", what, errs.CodeOf(err), err, codes)
}

func wantErr(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}
