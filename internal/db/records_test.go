package db_test

import (
	"errors"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// filled returns a record whose every field has a value of its own, so that a
// field that gains no column, or shares one, fails the test.
func filled[T any]() T {
	var (
		record T
		n      int64
		fill   func(reflect.Value)
	)
	fill = func(v reflect.Value) {
		n++
		switch kind := v.Kind(); {
		case v.Type() == reflect.TypeFor[time.Time]():
			v.Set(reflect.ValueOf(noon.Add(time.Duration(n))))
		case v.Type() == reflect.TypeFor[outbound.Entry]():
			entry, _ := outbound.ParseEntry("v" + strconv.FormatInt(n, 10) + ".example.com")
			v.Set(reflect.ValueOf(entry))
		case kind == reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		case kind == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case kind == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case kind == reflect.Map:
			name, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(name)
			fill(value)
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(name, value)
		case kind == reflect.String:
			v.SetString("v" + strconv.FormatInt(n, 10))
		case kind == reflect.Bool:
			v.SetBool(true)
		case kind == reflect.Float64:
			v.SetFloat(float64(n) / 7)
		case v.CanUint():
			v.SetUint(uint64(n))
		default:
			v.SetInt(n)
		}
	}
	fill(reflect.ValueOf(&record).Elem())
	return record
}

// records is one of everything that the core stores.
type records struct {
	Session fleet.Session
	Sandbox fleet.Sandbox
	Event   fleet.Event
	Command fleet.CommandRun
	Archive fleet.Checkpoint
	Plan    fleet.Plan
	Item    fleet.PlanItem
	Health  fleet.Health
}

func sampleRecords() records {
	r := filled[records]()
	r.Session.Title, r.Sandbox.Ref.ID, r.Event.Path, r.Command.Line = awkward, awkward, awkward, awkward
	r.Archive.LeftOut[0].Path, r.Item.Detail, r.Health.LastError, r.Plan.Reason = awkward, awkward, awkward, awkward
	r.Event.Seq, r.Event.Actor.From, r.Event.User = 1, "", "" // The user is looked up with each read.
	r.Session.Labels = sandbox.Labels{"plan": "pro"}
	r.Session.Suspension = "" // It is looked up with each read, and nothing here is suspended.
	r.Item.Plan, r.Plan.Tally = r.Plan.ID, fleet.Tally{LeftOut: 1, Restored: 1}
	return r
}

func (r records) write(t *testing.T, d *db.DB) {
	t.Helper()
	must(t, d.Update(t.Context(), func(tx fleet.Tx) error {
		return errors.Join(tx.PutSession(r.Session), tx.PutSandbox(r.Sandbox), tx.Append(r.Event), tx.PutCommand(r.Command),
			tx.PutCheckpoint(r.Archive), tx.PutPlan(r.Plan), tx.PutPlanItem(r.Item), tx.PutHealth(r.Health))
	}))
}

func (r records) check(t *testing.T, d *db.DB) {
	t.Helper()
	ctx := t.Context()
	same(t, "session", got(d.Session(ctx, r.Session.Key))(t), r.Session)
	same(t, "sandbox", got(d.Sandbox(ctx, r.Sandbox.Ref))(t), r.Sandbox)
	same(t, "events", got(d.Events(ctx, everyone, db.EventQuery{Tenant: r.Event.Session.Tenant}))(t).Items, []fleet.Event{r.Event})
	same(t, "commands", got(d.Commands(ctx, everyone, r.Command.Session, db.Paging{}))(t).Items, []fleet.CommandRun{r.Command})
	same(t, "archive", got(d.Checkpoint(ctx, r.Archive.ID))(t), r.Archive)
	same(t, "plan", got(d.Plan(ctx, r.Plan.ID))(t), r.Plan)
	same(t, "items", got(d.PlanItems(ctx, everyone, r.Plan.ID, db.ItemQuery{}))(t).Items, []fleet.PlanItem{r.Item})
	same(t, "healths", got(d.Healths(ctx))(t), []fleet.Health{r.Health})
	found := collect(t, d.MatchingSessions(ctx, everyone, fleet.SessionFilter{Text: "PLAN=PRO"}))
	same(t, "search", found, []fleet.Session{r.Session})
}

func TestEveryFieldIsKeptByteForByte(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		r := sampleRecords()
		r.write(t, d)
		r.check(t, d)
	})
}

func TestAPutClearsFields(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		r := sampleRecords()
		r.write(t, d)
		session, sandbox := fleet.Session{Key: r.Session.Key}, fleet.Sandbox{Ref: r.Sandbox.Ref}
		put(t, d, fleet.Tx.PutSession, session)
		put(t, d, fleet.Tx.PutSandbox, sandbox)
		same(t, "session", got(d.Session(t.Context(), session.Key))(t), session)
		same(t, "sandbox", got(d.Sandbox(t.Context(), sandbox.Ref))(t), sandbox)
	})
}

func TestMissingRowsAreNoRecord(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		check := func(_ any, err error) {
			if !errors.Is(err, fleet.ErrNoRecord) {
				t.Errorf("got %v, want ErrNoRecord", err)
			}
		}
		check(d.Session(t.Context(), key("acme", awkward)))
		check(d.Sandbox(t.Context(), ref("none")))
		check(d.Checkpoint(t.Context(), "none"))
		check(d.Plan(t.Context(), "none"))
		must(t, d.Update(t.Context(), func(tx fleet.Tx) error {
			check(tx.Session(key("acme", "none")))
			check(tx.Sandbox(ref("none")))
			check(tx.Checkpoint("none"))
			check(tx.Plan("none"))
			check(tx.PlanItem("none", 1))
			check(tx.Health("none"))
			return nil
		}))
	})
}

func TestTheDatabaseEnforcesOneSandboxPerSession(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		bound := func(id string, state sandbox.State) fleet.Sandbox {
			return fleet.Sandbox{Ref: ref(id), Session: key("acme", "a"), Class: fleet.ClassBound, State: state}
		}
		put(t, d, fleet.Tx.PutSandbox, bound("old", sandbox.StateGone), bound("first", sandbox.StateRunning))
		if d.Update(t.Context(), func(tx fleet.Tx) error { return tx.PutSandbox(bound("second", sandbox.StatePaused)) }) == nil {
			t.Error("a session got a second bound sandbox")
		}

		a, b := newSession("acme", "a"), newSession("acme", "b")
		a.Sandbox, b.Sandbox = "first", "first"
		put(t, d, fleet.Tx.PutSession, a)
		if d.Update(t.Context(), func(tx fleet.Tx) error { return tx.PutSession(b) }) == nil {
			t.Error("two sessions got one sandbox")
		}
		b.Provider = "cloud"
		put(t, d, fleet.Tx.PutSession, b)
	})
}

func TestArchivesAreListedOnlyWhenReady(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, session := t.Context(), key("acme", "a")
		archive := func(id fleet.CheckpointID, age time.Duration, ready bool) fleet.Checkpoint {
			return fleet.Checkpoint{ID: id, Session: session, Created: noon.Add(-age), Ready: ready}
		}
		old, tied, latest, unready := archive("old", time.Hour, true), archive("z", 0, true), archive("a", 0, true), archive("half", 2*time.Hour, false)
		put(t, d, fleet.Tx.PutCheckpoint, tied, latest, old, unready)
		same(t, "of the session", got(d.CheckpointsOf(ctx, session))(t), []fleet.Checkpoint{latest, tied, old})
		same(t, "before noon", collect(t, d.CheckpointsBefore(ctx, noon)), []fleet.Checkpoint{old})
		same(t, "unready", collect(t, d.UnfinishedCheckpoints(ctx)), []fleet.Checkpoint{unready})
		put(t, d, fleet.Tx.DeleteCheckpoint, "a", "z", "never-was")
		same(t, "after deleting", got(d.CheckpointsOf(ctx, session))(t), []fleet.Checkpoint{old})
	})
}
