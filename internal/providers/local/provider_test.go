package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantCode(t *testing.T, err error, code errs.Code, words string) {
	t.Helper()
	if errs.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("got %q (%v), want %q with %q", errs.CodeOf(err), err, code, words)
	}
}

func open(t testing.TB, dir string) *Provider {
	t.Helper()
	p, err := New(Options{Dir: dir})
	must(t, err)
	return p
}

// openWith ends the sandboxes' processes with the test.
func openWith(t *testing.T, opts Options) *Provider {
	t.Helper()
	p, err := New(opts)
	must(t, err)
	if problem := p.Capabilities().ExecProblem; problem != "" {
		testenv.Missing(t, problem)
	}
	t.Cleanup(func() { _ = p.eachID("", func(id sandbox.ID) error { return p.halt(id, p.folder(id)) }) })
	return p
}

func openWithCommands(t *testing.T, dir string) *Provider {
	t.Helper()
	return openWith(t, Options{Dir: dir})
}

func labelsOf(session fleet.SessionID) sandbox.Labels {
	return fleet.Deployment("sample").Labels(fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: session}}, "first")
}

func digestOf(session fleet.SessionID) sandbox.Digest {
	return sandbox.Digest(labelsOf(session)[sandbox.LabelDigest])
}

func create(t testing.TB, p *Provider, session fleet.SessionID, items ...pt.Item) workspaceDir {
	t.Helper()
	remote, err := p.Create(t.Context(), sandbox.CreateRequest{Labels: labelsOf(session)})
	must(t, err)
	w := workspaceDir{p, remote.ID}
	must(t, w.Import(t.Context(), pt.TreeOf(items...)))
	return w
}

func listed(t *testing.T, p *Provider, digest sandbox.Digest) (found []sandbox.Remote, err error) {
	err = p.List(t.Context(), digest, func(remote sandbox.Remote) { found = append(found, remote) })
	return found, err
}

func wantFile(t *testing.T, files workspace.Files, rel, want string) {
	t.Helper()
	if got, err := pt.ReadFile(t.Context(), files, pt.At(rel)); err != nil || got != want {
		t.Errorf("%s = %.60q, %v; want %.60q", rel, got, err, want)
	}
}

func wantNoLeftovers(t *testing.T, p *Provider) {
	t.Helper()
	for _, dir := range []string{p.staging(), p.trash()} {
		if left, err := os.ReadDir(dir); err != nil || len(left) != 0 {
			t.Errorf("%s holds %v, %v", dir, left, err)
		}
	}
}

func TestConformance(t *testing.T) {
	dir := t.TempDir()
	p := openWithCommands(t, dir)
	pt.Run(t, pt.Suite{Provider: p, Reconnect: func() sandbox.Provider { return open(t, dir) }})
	wantNoLeftovers(t, p)
}

func TestConformanceAsOrdinaryUserBehindTheFaultWrapper(t *testing.T) {
	testenv.AsOrdinaryUser(t, func() {
		dir := t.TempDir()
		p := openWithCommands(t, dir)
		pt.Run(t, pt.Suite{Provider: pt.NewFaulty(p).Provider, Reconnect: func() sandbox.Provider { return open(t, dir) }})
		wantNoLeftovers(t, p)
	})
}

// The fixture is a released format: add others beside it, and never rewrite it.
func TestOpensSandboxOfFormat1(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	p := open(t, dir)
	found, err := listed(t, p, digestOf("chat-1"))
	if err != nil || len(found) != 1 || found[0].State != sandbox.StatePaused || !maps.Equal(found[0].Labels, labelsOf("chat-1")) {
		t.Fatalf("found %+v, %v", found, err)
	}
	w := p.Workspace(found[0].ID)
	wantFile(t, w, "notes.txt", "Sample data.\n")
	must(t, p.Resume(t.Context(), found[0].ID))
	must(t, errOf(w.Write(t.Context(), pt.At("new.txt"), strings.NewReader("new"))))
	must(t, p.Delete(t.Context(), found[0].ID))
}

func TestRestartClearsWhatACrashLeft(t *testing.T) {
	dir := t.TempDir()
	p := open(t, dir)
	kept, halfDeleted := create(t, p, "kept", pt.File("a", "kept")), create(t, p, "deleted", pt.File("a", "a"))
	must(t, os.Rename(p.folder(halfDeleted.id), filepath.Join(p.trash(), string(halfDeleted.id))))
	abandoned, current := filepath.Join(p.staging(), "upload-1"), filepath.Join(p.staging(), "upload-2")
	must(t, errors.Join(os.WriteFile(abandoned, nil, 0o600), os.WriteFile(current, nil, 0o600)))
	must(t, os.Chtimes(abandoned, time.Time{}, time.Now().Add(-2*abandonedAfter)))

	p = open(t, dir)
	if err := os.Remove(current); err != nil {
		t.Errorf("another process's upload was not spared: %v", err)
	}
	wantNoLeftovers(t, p)
	if found, err := listed(t, p, ""); err != nil || len(found) != 1 || found[0].ID != kept.id {
		t.Errorf("listed %+v, %v", found, err)
	}
	wantFile(t, p.Workspace(kept.id), "a", "kept")
}

func wantUnknown(t *testing.T, err error, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), words) || errors.Is(err, sandbox.ErrGone) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want %q and nothing that passes for gone", err, words)
	}
}

func TestUnreadableRecordIsUnknownNotGone(t *testing.T) {
	p := open(t, t.TempDir())
	create(t, p, "healthy")
	w := create(t, p, "hurt", pt.File("a", "a"))
	path := filepath.Join(p.folder(w.id), recordName)
	for content, words := range map[string]string{
		`{"version":1,"sta`: "damaged", `{"version":1,"state":"gone"}`: "not a state", `{"version":2}`: "newer version",
	} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
		wantUnknown(t, errOf(p.Get(t.Context(), w.id)), words)
		wantUnknown(t, errOf(listed(t, p, digestOf("hurt"))), words)
		if found, err := listed(t, p, ""); len(found) != 1 || !errors.Is(err, sandbox.ErrListIncomplete) {
			t.Errorf("listed %+v, %v; want the healthy one, and the listing marked", found, err)
		}
	}
	must(t, os.Remove(path))
	wantUnknown(t, errOf(p.Get(t.Context(), w.id)), "cannot be reached")
	wantFile(t, w, "a", "a")
}

func TestAbsentDiskIsUnknownNotGone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "sandboxes")
	p := open(t, dir)
	w := create(t, p, "a", pt.File("a", "a"))
	must(t, os.Rename(dir, dir+"-away"))
	must(t, os.Mkdir(dir, 0o700)) // As a bare mount point is.
	ctx := t.Context()
	for _, err := range []error{errOf(p.Get(ctx, w.id)), errOf(w.Stat(ctx, pt.At("a"))), errOf(listed(t, p, "")), p.Delete(ctx, w.id)} {
		wantUnknown(t, err, "not available")
	}
	must(t, errors.Join(os.Remove(dir), os.Rename(dir+"-away", dir)))
	wantFile(t, w, "a", "a")
}

func TestIdThatIsAPathNamesNoSandbox(t *testing.T) {
	p := open(t, t.TempDir())
	w := create(t, p, "a", pt.File("a", "a"))
	for _, id := range []sandbox.ID{"", ".", "..", "trash", w.id + "/workspace", "../" + w.id, sandbox.ID(strings.ToUpper(string(w.id)))} {
		must(t, p.Delete(t.Context(), id))
		for _, err := range []error{errOf(p.Get(t.Context(), id)), errOf(p.Workspace(id).Stat(t.Context(), workspace.Root))} {
			if !errors.Is(err, sandbox.ErrGone) {
				t.Errorf("%q gave %v", id, err)
			}
		}
	}
	wantFile(t, w, "a", "a")
}

func TestSimilarSessionsStayApartOnACaseBlindDisk(t *testing.T) {
	p, long := open(t, t.TempDir()), fleet.SessionID(strings.Repeat("x", 127))
	for _, session := range []fleet.SessionID{"a_b", "A_B", long + "1", long + "2"} {
		w := create(t, p, session)
		if found, err := listed(t, p, digestOf(session)); err != nil || len(found) != 1 || found[0].ID != w.id {
			t.Errorf("%s has %+v, %v", session, found, err)
		}
		if folder := strings.TrimPrefix(p.folder(w.id), p.dir); folder != strings.ToLower(folder) {
			t.Errorf("%s depends on letter case", folder)
		}
	}
}

func TestStalledUploadHoldsNothingUpAndIsRefused(t *testing.T) {
	p := open(t, t.TempDir())
	w := create(t, p, "a", pt.File("a", "old"))
	for _, step := range []struct {
		change func() error
		want   error
	}{
		{func() error { return p.Pause(t.Context(), w.id) }, sandbox.ErrPaused},
		{func() error { return p.Delete(t.Context(), w.id) }, sandbox.ErrGone},
	} {
		must(t, p.Resume(t.Context(), w.id))
		body, sender := io.Pipe()
		written := make(chan error, 1)
		go func() { written <- errOf(w.Write(t.Context(), pt.At("a"), body)) }()
		must(t, errOf(io.WriteString(sender, "half")))
		pt.WantTree(t, w.Export(t.Context()), []pt.Item{pt.File("a", "old")})
		must(t, errors.Join(step.change(), sender.Close()))
		if err := <-written; !errors.Is(err, step.want) {
			t.Errorf("got %v, want %v", err, step.want)
		}
	}
	wantNoLeftovers(t, p)
}

func TestFullDiskLosesNothingAndCanBeCleared(t *testing.T) {
	testenv.OnSmallDisk(t, 1<<20, func(dir string) {
		p, ctx, big := open(t, dir), t.Context(), strings.Repeat("x", 2<<20)
		w := create(t, p, "a", pt.File("a", "old"))
		wantCode(t, errOf(w.Write(ctx, pt.At("a"), strings.NewReader(big))), errs.CodeDiskFull, "full")
		wantCode(t, w.Import(ctx, pt.TreeOf(pt.File("filler", big))), errs.CodeDiskFull, "full")
		if err := os.WriteFile(filepath.Join(w.dir(), "filler"), []byte(big), 0o600); err == nil {
			t.Fatal("the disk is not full")
		}
		wantCode(t, p.Pause(ctx, w.id), errs.CodeDiskFull, "full")
		_, err := p.Create(ctx, sandbox.CreateRequest{})
		if wantCode(t, err, errs.CodeDiskFull, "full"); !errors.Is(err, sandbox.ErrNotCreated) {
			t.Errorf("%v does not say that nothing was made", err)
		}
		wantFile(t, w, "a", "old")
		must(t, open(t, dir).Delete(ctx, w.id))
		wantNoLeftovers(t, p)
		create(t, p, "b", pt.File("a", big[:800<<10]))
	})
}
