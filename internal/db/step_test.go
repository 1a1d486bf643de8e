package db_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

func stepOf(run fleet.CommandRun) fleet.Step {
	return fleet.Step{
		ID: fleet.StepID(run.ID), Session: run.Session, Turn: fleet.TurnID(run.ID), Kind: fleet.StepCommand,
		Actor: run.Actor, Started: run.Started, Finished: run.Finished, Failed: true,
		Files: fleet.FilesSaved, Before: "cp-1", Checkpoint: "cp-2", Doubt: fleet.DoubtOverlap,
		Changes: []fleet.StepChange{{Path: awkward, Change: fleet.Added}}, ChangeCount: 1,
	}
}

// putTurnOf writes a turn with one step, and so a row in each table that steps have.
func putTurnOf(tx fleet.Tx, run fleet.CommandRun) error {
	step := stepOf(run)
	paths := []fleet.PathDigest{fleet.DigestOf(awkward)}
	_, err := tx.CountPaths(run.Session, step.Turn, "", paths)
	return errors.Join(
		err,
		tx.PutCommand(run),
		tx.PutStep(step),
		tx.PutTurn(fleet.Turn{ID: step.Turn, Session: run.Session, Kind: fleet.TurnNamed, Started: run.Started}),
		tx.AppendChangeSet(fleet.ChangeSet{Session: run.Session, Turn: step.Turn, Own: true, Paths: paths}),
	)
}

func TestStepsAreListedByTheirStartWithTheirCommandsLines(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		session := key("acme", "s")
		late := fleet.CommandRun{ID: "late", Session: session, Line: "ls", Started: noon.Add(time.Minute)}
		early := fleet.CommandRun{ID: "early", Session: session, Line: "make", Started: noon}
		put(t, d, putTurnOf, late, early, fleet.CommandRun{ID: "theirs", Session: key("globex", "s")})
		want := []fleet.Step{stepOf(late), stepOf(early)}
		want[0].Text, want[1].Text = "ls", "make"
		list := func(turns ...fleet.TurnID) []fleet.Step {
			return allPages(t, 1, func(paging db.Paging) (db.Page[fleet.Step], error) {
				return d.Steps(t.Context(), session, turns, paging)
			})
		}
		same(t, "all", list(), want)
		same(t, "of one turn", list("early"), want[1:])
		same(t, "of some turns", list("early", "late", "theirs"), want)
		same(t, "by id", got(d.StepsAmong(t.Context(), session, []fleet.StepID{"late", "theirs"}))(t), want[:1])
	})
}

func TestOnlyStepsThatHadEndedAreSettledOrForgotten(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		session := key("acme", "s")
		early := stepOf(fleet.CommandRun{ID: "early", Session: session, Started: noon, Finished: noon})
		late := stepOf(fleet.CommandRun{ID: "late", Session: session, Started: noon.Add(time.Hour), Finished: noon.Add(time.Hour)})
		early.Files, late.Files = fleet.FilesSetAside, fleet.FilesSetAside
		put(t, d, fleet.Tx.PutStep, early, late)
		must(t, d.Update(t.Context(), func(tx fleet.Tx) error {
			return errors.Join(tx.SettleSteps(session, noon, fleet.FilesUnknown), tx.ForgetChanges(session, noon))
		}))
		early.Files, early.Changes, early.Before, early.Checkpoint = fleet.FilesUnknown, nil, "", ""
		same(t, "the steps", got(d.Steps(t.Context(), session, nil, db.Paging{}))(t).Items, []fleet.Step{late, early})
	})
}

func TestStepsGoWithTheirCommandsUnlessTheSessionIsHeld(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, old, session := t.Context(), noon.Add(-time.Hour), key("acme", "s")
		held := fleet.Session{Key: key("acme", "held"), Hold: fleet.Hold{Until: noon.Add(time.Hour)}}
		put(t, d, fleet.Tx.PutSession, held)
		printed := fleet.CommandRun{ID: "printed", Session: session, Started: old}
		put(t, d, putTurnOf, printed,
			fleet.CommandRun{ID: "old", Session: session, Started: old},
			fleet.CommandRun{ID: "recent", Session: session, Started: noon},
			fleet.CommandRun{ID: "running", Session: session, Started: old, State: fleet.CommandRunning},
			fleet.CommandRun{ID: "held", Session: held.Key, Started: old})
		must(t, d.Update(ctx, func(tx fleet.Tx) error { return tx.PutOutput(printed, noon, []process.Chunk{{}}) }))

		must(t, d.Prune(ctx, fleet.PruneBefore{Events: noon, Now: noon}))
		for table, column := range map[string]string{
			"commands": "id", "steps": "id", "turns": "id", "change_sets": "turn", "counted_paths": "turn",
		} {
			same(t, table, got(d.Number(ctx, "SELECT COUNT(*) FROM "+table))(t), 4)
			same(t, table+" that are old", got(d.Number(ctx, "SELECT COUNT(*) FROM "+table+" WHERE "+column+" = 'old'"))(t), 0)
		}
	})
}

func TestAnUpgradeTurnsCommandsIntoStepsAndTurns(t *testing.T) {
	t.Parallel()
	file, postgres := copyOf(t, schema10), dbtest.PostgresURL(t)
	raw := got(sqlx.Open("sqlite", file))(t)
	for i, run := range []struct {
		line                 string
		from, to             time.Duration
		exit                 int
		background, terminal bool
	}{
		{line: "serve", from: 0, to: 900, background: true},
		{line: "install", from: 1, to: 100},
		{line: "bash", from: 50, to: 400, terminal: true, exit: 1},
		{line: "test", from: 129, to: 130, exit: 1},
		{line: "build", from: 160, to: 260, background: true},
		{line: "ls", from: 261, to: 262},
	} {
		got(raw.ExecContext(t.Context(), `INSERT INTO commands (id, n, tenant, session, provider, sandbox, actor,
			started, timeout, finished, exit_code, error, dir, line, background, terminal)
			VALUES (?, ?, 'acme', 'old', '', '', 'backend', ?, 0, ?, ?, '', '', ?, ?, ?)`,
			run.line, 1000+i, noon.Add(run.from*time.Second).UnixNano(), noon.Add(run.to*time.Second).UnixNano(),
			run.exit, run.line, run.background, run.terminal))(t)
	}
	must(t, raw.Close())
	must(t, db.Move(t.Context(), file, postgres))

	for _, database := range []string{file, postgres} {
		d := dbtest.Open(t, db.Options{Database: database})
		var story []string
		for _, turn := range slices.Backward(got(d.Turns(t.Context(), key("acme", "old"), db.Paging{}))(t).Items) {
			steps := got(d.Steps(t.Context(), turn.Session, []fleet.TurnID{turn.ID}, db.Paging{}))(t).Items
			texts := mapped(steps, func(step fleet.Step) string { return step.Text })
			story = append(story, fmt.Sprintf("%s %d/%d %v", turn.Kind, turn.Failed, turn.Steps, texts))
		}
		same(t, "story", story, []string{"inferred 1/3 [test install serve]", "terminal 0/1 []", "inferred 0/2 [ls build]"})
	}
}
