package lifecycle_test

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

var victim = fleet.SessionKey{Tenant: "acme", ID: "s"}

// crashes are jobs that are killed after each of their steps. verify runs once
// the next start has finished what was left.
var crashes = map[string]struct{ prepare, job, verify func(*installation) }{
	"create": {
		prepare: func(in *installation) { in.open(victim.Tenant, victim.ID) },
		job:     func(in *installation) { in.ok(in.tryResolve(victim)) },
		verify: func(in *installation) {
			equal(in.fixture, "bound if it exists", in.session(victim).IsBound(), in.sandboxes() == 1)
			in.ok(in.write(victim, "notes.txt", "s"))
			in.holdsOnly("notes.txt", "s")
		},
	},
	"adopt": {
		prepare: func(in *installation) {
			remote, err := in.provider.Create(in.Context(), sandbox.CreateRequest{Labels: in.opts.Deployment.Labels(fleet.Session{Key: victim}, "x")})
			in.ok(err)
			in.ok(in.provider.Workspace(remote.ID).Import(in.Context(), pt.TreeOf(pt.File("notes.txt", "s"))))
			in.ok(in.provider.Pause(in.Context(), remote.ID))
			in.open(victim.Tenant, victim.ID)
		},
		job:    func(in *installation) { in.ok(in.tryResolve(victim)) },
		verify: func(in *installation) { in.holdsOnly("notes.txt", "s") },
	},
	"end": {
		prepare: (*installation).fill,
		job:     func(in *installation) { in.end(victim) },
		verify:  (*installation).isArchivedAndGone,
	},
	"reclaim": {
		prepare: func(in *installation) {
			in.fill()
			in.draftReclaim()
		},
		job: (*installation).applyDraft,
		verify: func(in *installation) {
			in.isArchivedAndGone()
			equal(in.fixture, "tally", in.onlyPlan(fleet.PlanDone).Tally, fleet.Tally{Done: 1})
			equal(in.fixture, "reason", in.event(victim, fleet.EventSandboxDeleted).Reason, byAdmin.Reason)
		},
	},
	"restore": {
		prepare: func(in *installation) {
			in.fill()
			in.draftReclaim()
			in.applyDraft()
			in.ok(in.write(victim, "notes.txt", "newer"))
		},
		job: (*installation).restoreNewest,
		verify: func(in *installation) {
			in.holdsOnly("notes.txt", "s")
			equal(in.fixture, "second file", in.read(victim, "second.txt"), "2")
			files, _, err := in.core.Files.Archived(in.Context(), victim, in.archives(victim)[0].ID)
			in.ok(err)
			equal(in.fixture, "what it replaced", readFile(in, files, "notes.txt"), "newer")
		},
	},
	"rewind": {
		prepare: func(in *installation) {
			in.fill()
			_, err := in.core.Checkpoints.Take(in.Context(), victim, "good", byAdmin)
			in.ok(errors.Join(err, in.write(victim, "notes.txt", "ruined"), in.write(victim, "second.txt", "ruined"), in.write(victim, "extra.txt", "3")))
		},
		job: func(in *installation) {
			in.ok(in.tryRewind(victim, fleet.RewindRequest{Checkpoint: in.checkpoints(victim)[0].ID}))
		},
		verify: func(in *installation) {
			if len(in.events(victim, fleet.EventRewinding)) == 0 {
				in.holdsOnly("notes.txt", "ruined")
				return
			}
			in.holdsOnly("notes.txt", "s")
			equal(in.fixture, "second file", in.read(victim, "second.txt"), "2")
			equal(in.fixture, "what it replaced", in.readAt(fleet.Checkpoint{ID: in.event(victim, fleet.EventRewound).Archive, Session: victim}, "extra.txt"), "3")
			left, err := in.core.Diffs.Compare(in.Context(), victim, in.checkpoints(victim)[len(in.checkpoints(victim))-1].ID, "")
			in.ok(err)
			equal(in.fixture, "differences", len(left.Changes), 0)
		},
	},
	"comeback": {
		prepare: func(in *installation) {
			in.fill()
			in.draftReclaim()
			in.applyDraft()
			in.restoreNewest()
			in.ok(in.provider.Delete(in.Context(), in.session(victim).Sandbox))
		},
		job: func(in *installation) { in.ok(in.tryResolve(victim)) },
		verify: func(in *installation) {
			in.holdsOnly("notes.txt", "s")
			equal(in.fixture, "second file", in.read(victim, "second.txt"), "2")
		},
	},
}

const orderVariable = "SANDBOARD_TEST_CRASH"

// childOf returns a way to run a test again, as the process that is killed.
func childOf(t *testing.T) func(name string, step int, dir string) ([]byte, error) {
	return func(name string, step int, dir string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s %d %s", orderVariable, name, step, dir))
		return cmd.CombinedOutput()
	}
}

// installWithoutSteps keeps the count of a job's steps the same each time, and each checkpoint in a record of its own.
func installWithoutSteps(t *testing.T, dir string) *installation {
	in := install(t, dir)
	in.setPolicy(func(p *fleet.Policy) { p.CheckpointAfter = 0 })
	t.Cleanup(in.core.Close)
	return in
}

func TestAKillWhileWritesAreSavedLosesNoVersion(t *testing.T) {
	testenv.Program(t, "bwrap", "apt-get install bubblewrap")
	if order := strings.SplitN(os.Getenv(orderVariable), " ", 3); len(order) == 3 {
		step, _ := strconv.Atoi(order[1])
		in := install(t, order[2])
		in.working(victim.Tenant, victim.ID)
		in.fuse.light(step)
		for _, text := range []string{"s1", "s12", "s123"} {
			in.ok(in.write(victim, "notes.txt", text))
		}
		in.ok(in.core.Checkpoints.SaveSteps(in.Context(), victim))
		return
	}
	child := childOf(t)
	for step, killed := 1, true; killed && !t.Failed(); step++ {
		dir := t.TempDir()
		out, err := child("writes", step, dir)
		if killed = strings.Contains(fmt.Sprint(err), "killed"); !killed && (err != nil || step < 6) {
			t.Fatalf("at step %d it was not killed: %v\n%s", step, err, out)
		}
		t.Run(strconv.Itoa(step), func(t *testing.T) {
			in := install(t, dir)
			defer func() { in.ok(in.provider.Delete(in.Context(), in.session(victim).Sandbox)) }()
			last := in.read(victim, "notes.txt")
			_, err := in.core.Checkpoints.Take(in.Context(), victim, "", byAdmin)
			in.ok(err)
			versions, _, err := in.core.Diffs.Versions(in.Context(), victim, pt.At("notes.txt"), fleet.CheckpointCursor{}, 10)
			in.ok(err)
			equal(in.fixture, "versions", len(versions), len(last))
			for age, version := range versions {
				equal(in.fixture, "a version", in.readAt(version.Checkpoint, "notes.txt"), last[:len(last)-age])
			}
		})
	}
}

func TestKillAtEachStepIsFinishedByTheNextStart(t *testing.T) {
	// The test runs itself as the process that is killed.
	if order := strings.SplitN(os.Getenv(orderVariable), " ", 3); len(order) == 3 {
		step, _ := strconv.Atoi(order[1])
		in := installWithoutSteps(t, order[2])
		crashes[order[0]].prepare(in)
		in.fuse.light(step)
		crashes[order[0]].job(in)
		in.settle()
		in.ok(os.WriteFile(filepath.Join(order[2], "steps"), fmt.Append(nil, in.fuse.steps.Load()), 0o600))
		return
	}
	child := childOf(t)
	// Most of a case is waiting for a timer, so many run at once.
	var cases errgroup.Group
	cases.SetLimit(8)
	defer cases.Wait() //nolint:errcheck // The cases report through t.
	for name, crash := range crashes {
		whole := t.TempDir()
		out, err := child(name, 0, whole)
		count, _ := os.ReadFile(filepath.Join(whole, "steps"))
		steps, _ := strconv.Atoi(string(count))
		if err != nil || steps < 2 {
			t.Fatalf("%s took %d steps with no kill: %v\n%s", name, steps, err, out)
		}
		for step := 1; step <= steps; step++ {
			cases.Go(func() error {
				t.Run(fmt.Sprintf("%s/%d", name, step), func(t *testing.T) {
					dir := t.TempDir()
					// A job's last steps vary with timing, so it may finish after all.
					if out, err := child(name, step, dir); !strings.Contains(fmt.Sprint(err), "killed") && (err != nil || step < steps-2) {
						t.Fatalf("it was not killed: %v\n%s", err, out)
					}
					in := installWithoutSteps(t, dir)
					go in.core.Run(t.Context())
					in.settle()
					crash.verify(in)
					in.settle()
				})
				return nil
			})
		}
	}
}

func (in *installation) fill() {
	in.working(victim.Tenant, victim.ID)
	in.ok(in.write(victim, "second.txt", "2"))
}

func (in *installation) draftReclaim() {
	_, err := in.core.Plans.Preview(in.Context(), fleet.AllTenants(), fleet.ActionReclaim, only(victim), byAdmin.Actor)
	in.ok(err)
}

func (in *installation) applyDraft() {
	_, err := in.core.Plans.Apply(in.Context(), fleet.AllTenants(), in.onlyPlan(fleet.PlanDraft).ID, true, byAdmin)
	in.ok(err)
	in.settle()
}

func (in *installation) restoreNewest() {
	_, err := in.core.Sessions.Restore(in.Context(), victim, in.archives(victim)[0].ID, byAdmin)
	in.ok(err)
}

func (in *installation) onlyPlan(state fleet.PlanState) fleet.Plan {
	for plan, err := range in.db.PlansIn(in.Context(), state) {
		in.ok(err)
		return plan
	}
	in.Fatalf("no plan is %s", state)
	return fleet.Plan{}
}

func (in *installation) sandboxes() (n int) {
	in.ok(in.provider.List(in.Context(), "", func(sandbox.Remote) { n++ }))
	return n
}

// holdsOnly requires that the session works, with a file, and that nothing has leaked.
func (in *installation) holdsOnly(name, text string) {
	in.ok(in.tryResolve(victim))
	in.settle()
	files, err := in.core.Files.Live(in.Context(), victim)
	in.ok(err)
	equal(in.fixture, name, readFile(in, files, name), text)
	equal(in.fixture, "sandboxes", in.sandboxes(), 1)
}

func (in *installation) isArchivedAndGone() {
	equal(in.fixture, "sandboxes", in.sandboxes(), 0)
	equal(in.fixture, "archived files", in.read(victim, "notes.txt")+in.read(victim, "second.txt"), "s2")
}

// settle waits until no work is unfinished, and no archive is stored unlisted.
func (in *installation) settle() {
	ctx := in.Context()
	finished := func() bool {
		return empty(in.db.PlansIn(ctx, fleet.PlanRunning)) && empty(in.db.UnfinishedSessions(ctx)) &&
			empty(in.db.UnfinishedSandboxes(ctx)) && len(in.storedArchives()) == len(in.checkpoints(victim))
	}
	if !testenv.Within(time.Minute, finished) {
		in.Fatalf("work is still unfinished: %+v", in.session(victim))
	}
}

func empty[T any](rows iter.Seq2[T, error]) bool {
	for range rows {
		return false
	}
	return true
}
