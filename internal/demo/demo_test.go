package demo

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/archive"
	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/engine"
	"github.com/sandboard/sandboard/internal/providers"
	"github.com/sandboard/sandboard/internal/providers/local"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start hides bubblewrap. The test of the binary runs the demo with it.
func start(t *testing.T) (*Demo, *db.DB) {
	t.Setenv("PATH", t.TempDir())
	stage := must(NewStage(t.TempDir()))
	t.Cleanup(stage.Close)
	cfg, store := must(config.Load(stage.ConfigPath)), dbtest.SQLite(t)
	opts := engine.Options{
		Deployment: store.Deployment(), Store: store, Policy: cfg.Policy.InForce(), Logger: slog.New(slog.DiscardHandler),
		Profiles: cfg.ProfilesInForce(),
		Archiver: must(archive.New(archive.Options{Dir: t.TempDir()})),
	}
	for _, p := range cfg.Providers {
		opts.Providers = append(opts.Providers, must(providers.Open(p, local.Options{Dir: t.TempDir()})))
	}
	d := must(New(t.Context(), opts, stage))
	t.Cleanup(d.Core().Close)
	if d.Core().Providers()[0].ExecProblem == "" {
		t.Fatal("bubblewrap was found all the same")
	}
	return d, store
}

func TestDemoWithoutBubblewrap(t *testing.T) {
	d, store := start(t)
	ctx, all := t.Context(), fleet.AllTenants()
	counts := func() db.Counts { return must(store.Counts(ctx, all)) }
	inState := func(state fleet.SessionState) (n int) {
		for _, count := range counts().Sessions {
			if count.State == state {
				n += count.N
			}
		}
		return n
	}

	t.Run("every class and every resting state has an example", func(t *testing.T) {
		for _, class := range fleet.Classes() {
			if counts().InClass(class) == 0 {
				t.Errorf("no sandbox is %s", class)
			}
		}
		for _, state := range fleet.SessionStates() {
			if state != fleet.SessionStarting && inState(state) == 0 {
				t.Errorf("no session is %s", state)
			}
		}
	})

	t.Run("the tour's claims are true", func(t *testing.T) {
		if session := must(d.core.Sessions.Get(ctx, vanished.key())); session.State() != fleet.SessionLost || session.RestoreFrom == "" {
			t.Errorf("the session to restore is %+v", session)
		}
		restores := db.EventQuery{Tenant: acme, Session: cameBack.key().ID, Types: []fleet.EventType{fleet.EventSandboxRestored}}
		if events := must(store.Events(ctx, all, restores)).Items; len(events) != 1 {
			t.Errorf("the session that came back has restores %+v", events)
		}
		if session := must(d.core.Sessions.Get(ctx, held.key())); !session.Hold.Active(time.Now()) || !session.IsBound() {
			t.Errorf("the held session is %+v", session)
		}
		if plan := must(d.core.Plans.Preview(ctx, all, fleet.ActionReap, fleet.Selection{}, admin)); plan.SavesPerHour == 0 {
			t.Error("a reap would save nothing")
		}
	})

	t.Run("traffic grows the log, keeps the fleet's size, and repairs nothing", func(t *testing.T) {
		before, traffic := counts(), d.newTraffic()
		for range (newChats + 2) * newChatEvery {
			if err := traffic.step(ctx); err != nil {
				t.Fatal(err)
			}
		}
		file := must(must(d.core.Files.Live(ctx, showcase.key())).Open(ctx, growingLog))
		defer file.Close()
		content := must(file.Read(ctx, 0, file.Entry().Size))
		defer content.Close()
		if lines := strings.Count(string(must(io.ReadAll(content))), "\n"); lines != logBacklog+traffic.ticks {
			t.Errorf("the log has %d lines after %d ticks", lines, traffic.ticks)
		}
		for _, class := range fleet.Classes() {
			want := before.InClass(class)
			if class == fleet.ClassBound {
				want += newChats
			}
			if got := counts().InClass(class); got != want {
				t.Errorf("%d sandboxes are %s, want %d", got, class, want)
			}
		}
	})

	t.Run("each button causes its trouble", func(t *testing.T) {
		inClass := func(class fleet.Class) func() int { return func() int { return counts().InClass(class) } }
		measures := map[string]func() int{
			"binding": inClass(fleet.ClassRecoverable), "duplicate": inClass(fleet.ClassDuplicate),
			"orphan": inClass(fleet.ClassOrphan), "unrecorded": inClass(fleet.ClassUnrecorded),
			"vanish": func() int { return inState(fleet.SessionLost) },
			"forget": func() int {
				return must(d.core.Plans.Preview(ctx, all, fleet.ActionRecover, fleet.Selection{}, admin)).Tally.Pending
			},
			"config":  func() int { return len(must(config.Load(d.stage.ConfigPath)).Providers) },
			"webhook": func() int { return map[bool]int{true: 1}[d.stage.outage.on()] },
			"outage": func() int {
				return len(must(store.Events(ctx, all, db.EventQuery{Types: []fleet.EventType{fleet.EventProviderDown}})).Items)
			},
		}
		for _, button := range d.Troubles() {
			before := measures[button.ID]()
			if page := must(d.Cause(ctx, button.ID)); page == "" || measures[button.ID]() != before+1 {
				t.Errorf("%s led to %q, and from %d to %d", button.ID, page, before, measures[button.ID]())
			}
		}
		if _, err := d.Cause(ctx, "earthquake"); errs.CodeOf(err) != errs.CodeInvalid {
			t.Errorf("an unknown trouble gives %v", err)
		}
	})
}
