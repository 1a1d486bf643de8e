package lifecycle_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/workspace"
)

// stepsOf returns steps, oldest first.
func (f *fixture) stepsOf(key fleet.SessionKey, turns ...fleet.TurnID) []fleet.Step {
	page, err := f.db.Steps(f.Context(), key, turns, db.Paging{Limit: db.MaxLimit})
	f.ok(err)
	slices.Reverse(page.Items)
	return page.Items
}

// turnsOf returns turns, oldest first.
func (f *fixture) turnsOf(key fleet.SessionKey) []fleet.Turn {
	page, err := f.db.Turns(f.Context(), key, db.Paging{})
	f.ok(err)
	slices.Reverse(page.Items)
	return page.Items
}

func (f *fixture) beginTurn(key fleet.SessionKey, id fleet.TurnID, title string) {
	_, _, err := f.core.Sessions.PutTurn(f.Context(), key, id, title, app)
	f.ok(err)
}

func (f *fixture) wantStory(key fleet.SessionKey, want ...string) {
	f.Helper()
	var story []string
	for _, turn := range f.turnsOf(key) {
		var texts []string
		for _, step := range f.stepsOf(key, turn.ID) {
			if step.Text == "" {
				step.Text = string(step.Kind)
			}
			texts = append(texts, step.Text)
		}
		equal(f, "steps counted", turn.Steps, len(texts))
		story = append(story, strings.TrimSpace(string(turn.Kind)+" "+turn.Title)+": "+strings.Join(texts, ", "))
	}
	equal(f, "story", strings.Join(story, "\n"), strings.Join(want, "\n"))
}

func TestThirtyQuietSecondsBeginATurn(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		f.ok(f.write(key, "a.txt", "a"))
		f.pass(29 * time.Second)
		slow := f.begin(func() error { return f.exec(key, "sleep 100") })
		f.pass(time.Minute)
		f.ok(f.write(key, "beside.txt", "b"))
		f.ok(slow())
		f.pass(29 * time.Second)
		f.ok(f.exec(key, "exit 1"))
		f.pass(30 * time.Second)
		f.ok(f.core.Files.Remove(f.Context(), key, pt.At("a.txt"), app))
		f.wantStory(key, "inferred: write a.txt, sleep 100, write beside.txt, exit 1", "inferred: remove a.txt")
		equal(f, "failed", f.turnsOf(key)[0].Failed, 1)
	})
}

func TestANamedTurnLastsUntilTheNextAndTakesInNoRewind(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		f.beginTurn(key, "one", "Draft")
		f.ok(f.write(key, "a.txt", "a"))
		good := f.take(key, "")
		f.pass(time.Minute)
		f.ok(f.write(key, "a.txt", "ruined"))
		f.rewind(key, good, pt.At("a.txt"))
		f.ok(f.exec(key, "true"))
		f.beginTurn(key, "two", "Polish")
		f.beginTurn(key, "one", "Write a draft")
		f.beginTurn(key, "two", "")
		f.ok(f.exec(key, "true"))
		f.wantStory(key, "named Write a draft: write a.txt, write a.txt, true", "rewind: rewind a.txt", "named Polish: true")
		equal(f, "who rewound", f.stepsOf(key, f.turnsOf(key)[1].ID)[0].Actor, "admin")

		_, _, err := f.core.Sessions.PutTurn(f.Context(), key, "a/b", "", app)
		f.refused(err, errs.CodeInvalid, "turn")
		_, _, err = f.core.Sessions.PutTurn(f.Context(), key, "long", strings.Repeat("x", 501), app)
		f.refused(err, errs.CodeInvalid, "title")
	})
}

func changesOf(kind fleet.ChangeKind, names ...string) (changes fleet.Changes) {
	file := fleet.Side{Type: workspace.TypeFile}
	for _, name := range names {
		change := fleet.Change{Path: pt.At(name)}
		if kind != fleet.Added {
			change.Before = file
		}
		if kind != fleet.Removed {
			change.After = file
		}
		changes = append(changes, change)
	}
	return changes
}

func numbered(from, to int) (names []string) {
	for i := from; i < to; i++ {
		names = append(names, fmt.Sprint("lib/", i))
	}
	return names
}

func TestAStepAndItsTurnCountEachPathOnce(t *testing.T) {
	scenario(t, func(f *fixture) {
		key := f.open("acme", "s")
		f.ok(errors.Join(f.exec(key, "true"), f.exec(key, "true")))
		saves := 0
		record := func(step int, changes fleet.Changes) fleet.Step {
			saved := fleet.Checkpoint{Session: key, Parent: fleet.CheckpointID(fmt.Sprint(saves))}
			saves++
			saved.ID = fleet.CheckpointID(fmt.Sprint(saves))
			f.ok(f.core.Sessions.RecordChanges(f.Context(), saved, []fleet.StepID{f.stepsOf(key)[step].ID}, time.Now(), changes))
			return f.stepsOf(key)[step]
		}
		record(0, changesOf(fleet.Added, "a", "tmp"))
		step := record(0, append(changesOf(fleet.Modified, "a"), changesOf(fleet.Removed, "tmp")...))
		equal(f, "merged", fmt.Sprintln(step.Changes, step.ChangeCount, step.Before, step.Checkpoint, step.Files),
			"[{/workspace/a added}] 1 0 2 saved\n")

		record(1, changesOf(fleet.Modified, "a"))
		record(1, changesOf(fleet.Added, numbered(0, 20_000)...))
		step = record(1, changesOf(fleet.Modified, append(numbered(19_990, 20_010), "a")...))
		equal(f, "listed", len(step.Changes), fleet.MaxStepChanges)
		equal(f, "counted", step.ChangeCount, 20_011)
		equal(f, "counted in the turn", f.turnsOf(key)[0].ChangeCount, 20_012)

		f.ok(f.core.Checkpoints.Purge(f.Context(), key, byAdmin))
		step = f.stepsOf(key)[1]
		equal(f, "after a purge", fmt.Sprint(step.Changes, step.Checkpoint, step.ChangeCount), "[]20011")
	})
}

func TestASandboxCanNameOnlyItsOwnSessionsSteps(t *testing.T) {
	scenario(t, func(f *fixture) {
		key, other := f.open("acme", "s"), f.open("globex", "s")
		f.ok(errors.Join(f.exec(key, "true"), f.exec(other, "true")))
		between := time.Now().Add(time.Second)
		f.pass(time.Minute)
		f.ok(f.exec(key, "true"))
		saved := fleet.Checkpoint{ID: "1", Session: key}
		for _, id := range []fleet.StepID{f.stepsOf(other)[0].ID, "<script>"} {
			f.ok(f.core.Sessions.RecordChanges(f.Context(), saved, []fleet.StepID{id}, between, changesOf(fleet.Added, "log")))
		}
		equal(f, "theirs", f.stepsOf(other)[0].ChangeCount, 0)

		// A file call's changes can be saved before its end is recorded.
		use, err := f.core.Sessions.BeginWrite(f.Context(), key, app)
		f.ok(err)
		defer use.Finish()
		f.ok(f.core.Sessions.RecordChanges(f.Context(), saved, []fleet.StepID{use.Step()}, time.Now(), changesOf(fleet.Added, "a")))
		f.ok(use.Acknowledge(func(rec lifecycle.WorkRecord) {
			rec.RecordFileStep(use, "write a")
			rec.SetStepFiles(use.Step(), fleet.FilesSetAside)
		}))
		f.wantStory(key, "inferred: true, background", "inferred: true, write a")
		steps := f.stepsOf(key)
		equal(f, "files", steps[3].Files, fleet.FilesSaved)
	})
}
