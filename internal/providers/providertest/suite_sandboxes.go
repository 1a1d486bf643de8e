package providertest

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
	"github.com/sandboard/sandboard/internal/workspace"
)

func (s Suite) sandboxes(t *testing.T) {
	s.run(t, "KeepsLabelsAndFilesAcrossARestart", s.reconnects)
	s.run(t, "SessionsAreListedByDigestAndKeptApart", s.lists)
	s.run(t, "DeletedIsGoneForEveryCall", s.deletes)
	s.run(t, "LookingNeverWakes", s.pauses)
	s.run(t, "ASpareGoesToOneOwner", s.assigns)
	s.run(t, "Renews", s.renews)
	s.run(t, "TellsOfChanges", s.notifies)
}

func (s Suite) wantState(t *testing.T, id sandbox.ID, asleep bool) {
	t.Helper()
	remote, err := s.Provider.Get(t.Context(), id)
	if err != nil || !remote.State.Usable() || remote.State.Asleep() != asleep {
		t.Fatalf("state = %q, %v; want asleep = %v", remote.State, err, asleep)
	}
}

func (s Suite) reconnects(t *testing.T) {
	if caps := s.Provider.Capabilities(); caps.Type == "" || !caps.Reconnect || s.Reconnect == nil {
		t.Fatalf("a provider must have a type and reconnect, and the suite needs Reconnect: %+v", caps)
	}
	labels := newLabels()
	b := s.create(t, maps.Clone(labels))
	if entries := list(t, b, workspace.Root); len(entries) != 0 {
		t.Errorf("a new workspace holds %v", entries)
	}
	b.write(t, "kept.txt", "still here")
	again := s.Reconnect()
	got, err := again.Get(t.Context(), b.ID)
	must(t, err)
	for _, remote := range []sandbox.Remote{b.Remote, got} {
		if remote.ID != b.ID || remote.State != sandbox.StateRunning {
			t.Errorf("got %+v, want %s running", remote, b.ID)
		}
		for name, want := range labels {
			if remote.Labels[name] != want {
				t.Errorf("label %s = %q, want %q", name, remote.Labels[name], want)
			}
		}
	}
	wantContent(t, again.Workspace(b.ID), "kept.txt", "still here")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := again.Get(cancelled, b.ID); err == nil || errors.Is(err, sandbox.ErrGone) {
		t.Errorf("a cancelled Get must fail without saying gone: %v", err)
	}
}

func (s Suite) lists(t *testing.T) {
	lister := s.Provider.Features().Lister
	if lister == nil {
		t.Skip("the provider cannot list")
	}
	id := ident.New[string]("a_b")
	labelsOf := func(id string) sandbox.Labels {
		session := fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: fleet.SessionID(id)}}
		return fleet.Deployment("conformance").Labels(session, ident.New[fleet.Attempt](""))
	}
	lower, upper := s.create(t, labelsOf(id)), s.create(t, labelsOf(strings.ToUpper(id)))
	lower.write(t, "mine.txt", "lower")
	wantCode(t, "another session's file", errOf(upper.Stat(t.Context(), At("mine.txt"))), errs.CodeFileNotFound)
	// A restore makes a second sandbox for a session while the first still stands.
	second := s.create(t, labelsOf(id))
	if second.ID == lower.ID {
		t.Fatalf("two attempts gave one sandbox, %s", second.ID)
	}
	shows := func(digest string, boxes ...box) bool {
		seen := map[sandbox.ID]sandbox.Remote{}
		must(t, lister.List(t.Context(), sandbox.Digest(digest), func(remote sandbox.Remote) { seen[remote.ID] = remote }))
		for _, b := range boxes {
			if seen[b.ID].State != sandbox.StateRunning || !maps.Equal(seen[b.ID].Labels, b.Labels) {
				return false
			}
		}
		return true
	}
	digest := lower.Labels[sandbox.LabelDigest]
	testenv.Eventually(t, patience, "a session's sandboxes, with their labels", func() bool { return shows(digest, lower, second) })
	testenv.Eventually(t, patience, "all sandboxes, with their labels", func() bool { return shows("", lower, upper, second) })
	must(t, s.Provider.Delete(t.Context(), second.ID))
	testenv.Eventually(t, patience, "a deleted sandbox to leave the list", func() bool { return !shows(digest, second) && shows(digest, lower) })
}

// reads and changes make one call of each kind, and return the errors by name.
func (b box) reads(ctx context.Context, path workspace.Path) map[string]error {
	return map[string]error{
		"Stat":   errOf(b.Stat(ctx, path)),
		"List":   b.List(ctx, path.Parent(), ignore),
		"Open":   errOf(ReadFile(ctx, b, path)),
		"Export": errOf(Collect(b.Export(ctx))),
	}
}

func (s Suite) changes(ctx context.Context, b box, path workspace.Path) map[string]error {
	errs := map[string]error{
		"Write":  errOf(b.Write(ctx, path, strings.NewReader("changed"))),
		"Remove": b.Remove(ctx, path),
	}
	if s.Provider.Capabilities().ExecProblem == "" {
		errs["Exec"] = errOf(b.Exec(ctx, completed(sandbox.Command{Line: "true"})))
	}
	return errs
}

func (s Suite) deletes(t *testing.T) {
	ctx, b := t.Context(), s.create(t, nil)
	must(t, b.Import(ctx, TreeOf(Dir("sealed").WithMode(0o555), File("sealed/a.txt", "a"), Dir("shut").WithMode(0))))
	wantContent(t, b, "sealed/a.txt", "a")
	must(t, s.Provider.Delete(ctx, b.ID))
	must(t, s.Provider.Delete(ctx, b.ID))

	errs := b.reads(ctx, At("sealed/a.txt"))
	maps.Copy(errs, s.changes(ctx, b, At("b.txt")))
	errs["Get"] = errOf(s.Provider.Get(ctx, b.ID))
	errs["Import"] = b.Import(ctx, TreeOf(File("c.txt", "c")))
	if pauser := s.Provider.Features().Pauser; pauser != nil {
		errs["Pause"], errs["Resume"] = pauser.Pause(ctx, b.ID), pauser.Resume(ctx, b.ID)
	}
	for call, err := range errs {
		if !errors.Is(err, sandbox.ErrGone) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v, want a gone sandbox and no missing file", call, err)
		}
	}
}

func (s Suite) pauses(t *testing.T) {
	pauser := s.Provider.Features().Pauser
	if pauser == nil {
		t.Skip("the provider cannot pause")
	}
	ctx, b := t.Context(), s.create(t, nil)
	b.write(t, "a.txt", "before")
	must(t, pauser.Resume(ctx, b.ID))
	must(t, pauser.Pause(ctx, b.ID))
	must(t, pauser.Pause(ctx, b.ID))
	s.wantState(t, b.ID, true)

	want := sandbox.ErrPaused
	if s.Provider.Capabilities().ReadsWhilePaused {
		want = nil
	}
	for call, err := range b.reads(ctx, At("a.txt")) {
		wantErr(t, call, err, want)
	}
	for call, err := range s.changes(ctx, b, At("a.txt")) {
		wantErr(t, call, err, sandbox.ErrPaused)
	}
	s.wantState(t, b.ID, true)

	must(t, pauser.Resume(ctx, b.ID))
	s.wantState(t, b.ID, false)
	wantContent(t, b, "a.txt", "before")
	b.write(t, "a.txt", "after")

	must(t, pauser.Pause(ctx, b.ID))
	must(t, s.Provider.Delete(ctx, b.ID))
	wantErr(t, "Get after deleting a paused sandbox", errOf(s.Provider.Get(ctx, b.ID)), sandbox.ErrGone)
}

func (s Suite) renews(t *testing.T) {
	renewer := s.Provider.Features().Renewer
	if renewer == nil {
		t.Skip("the provider's sandboxes do not expire")
	}
	b := s.create(t, nil)
	must(t, renewer.Renew(t.Context(), b.ID, 30*time.Minute))
	must(t, renewer.Renew(t.Context(), b.ID, time.Second))
	time.Sleep(1200 * time.Millisecond)
	s.wantState(t, b.ID, false)
}

func (s Suite) notifies(t *testing.T) {
	notifier := s.Provider.Features().Notifier
	if notifier == nil {
		t.Skip("the provider does not tell of changes")
	}
	ctx, cancel := context.WithCancel(t.Context())
	var told sync.Map
	var listening sync.WaitGroup
	defer listening.Wait()
	defer cancel()
	listening.Go(func() { _ = notifier.Changes(ctx, func(id sandbox.ID) { told.Store(id, true) }) })
	heard := func(id sandbox.ID) bool {
		_, ok := told.LoadAndDelete(id)
		return ok
	}
	// Nothing says when the subscription has begun, so the first sandbox may be missed.
	s.create(t, nil)
	b := s.create(t, nil)
	testenv.Eventually(t, patience, "news of a create", func() bool { return heard(b.ID) })
	must(t, s.Provider.Delete(t.Context(), b.ID))
	testenv.Eventually(t, patience, "news of a delete", func() bool { return heard(b.ID) })
}
