package db_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

func TestEventListsAgreeWithAPlainFilter(t *testing.T) {
	t.Parallel()
	types := []lifecycle.EventType{lifecycle.EventFileWritten, lifecycle.EventSandboxCreated, lifecycle.EventSandboxVanished, lifecycle.EventProviderDown}
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		random := rand.New(rand.NewPCG(9, 10))
		all := make([]lifecycle.Event, 300)
		for i := range all {
			all[i] = lifecycle.Event{
				Seq: int64(i + 1), Time: noon, Type: pick(random, types...), Plan: pick[lifecycle.PlanID](random, "", "p1"),
				Session: pick(random, key("", ""), key("t1", ""), key("t1", "a"), key("t2", "a"), key("t0", "b")),
				Sandbox: pick(random, ref(""), ref("s")),
			}
		}
		put(t, d, lifecycle.Tx.Append, all...)
		for range 250 {
			scope, session := randomScope(random), pick(random, key("", ""), key("", ""), key("t1", ""), key("t1", "a"))
			query := db.EventQuery{
				Tenant: session.Tenant, Session: session.ID, Types: pick(random, nil, nil, types[:2], types[2:]),
				Plan: pick[lifecycle.PlanID](random, "", "", "p1"), Trouble: random.IntN(4) == 0, SkipRoutine: random.IntN(4) == 0,
				After: pick[int64](random, 0, 120), NewestFirst: random.IntN(2) == 0,
			}
			want := kept(all, func(e lifecycle.Event) bool {
				return scope.HasEvent(e) && fits(query.Tenant, e.Session.Tenant) && fits(query.Session, e.Session.ID) && fits(query.Plan, e.Plan) &&
					(query.Types == nil || slices.Contains(query.Types, e.Type)) && e.Seq > query.After &&
					fits(query.Trouble, e.Type.Trouble()) && fits(query.SkipRoutine, !e.Type.Routine())
			})
			if query.NewestFirst {
				slices.Reverse(want)
			}
			same(t, fmt.Sprintf("%+v in %+v", query, scope), seqs(allPages(t, 40, func(p db.Paging) (db.Page[lifecycle.Event], error) {
				query.Paging = p
				return d.Events(t.Context(), scope, query)
			})), seqs(want))
		}
	})
}

func TestOnlyTheAuditKeepsAnAddress(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		admin := lifecycle.Actor{Name: "admin", From: "192.0.2.7"}
		put(t, d, lifecycle.Tx.Append,
			lifecycle.Event{Type: lifecycle.EventSandboxDeleting, Actor: admin}, lifecycle.Event{Type: lifecycle.EventSandboxDeleted, Actor: admin})
		same(t, "actor", got(d.Events(t.Context(), everyone, db.EventQuery{}))(t).Items[1].Actor, lifecycle.Actor{Name: "admin"})
		same(t, "entries", got(d.Number(t.Context(), "SELECT COUNT(*) FROM audit"))(t), 1)
		same(t, "the entry", got(d.Number(t.Context(), "SELECT seq FROM audit WHERE action = 'sandbox.deleted' AND address = '192.0.2.7'"))(t), 1)
	})
}

func TestSubscribeReplaysAndThenFollows(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ours, theirs := lifecycle.Event{Session: key("acme", "a")}, lifecycle.Event{Session: key("globex", "a")}
		put(t, d, lifecycle.Tx.Append, slices.Repeat([]lifecycle.Event{theirs, ours}, 520)...)
		next := int64(12)
		for event, err := range d.Subscribe(ctx, scopeOf("acme"), 10) {
			if errors.Is(err, context.Canceled) {
				break
			}
			must(t, err)
			same(t, "seq", event.Seq, next)
			switch next += 2; {
			case next > 1100:
				cancel()
			case next > 1040:
				go func() {
					_ = d.Update(ctx, func(tx lifecycle.Tx) error { return errors.Join(tx.Append(theirs), tx.Append(ours)) })
				}()
			}
		}
		same(t, "the end", next, 1102)
	})
}

func TestCommandsAreNewestFirstAndInScope(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, d *db.DB) {
		session := key("acme", "a")
		first, second := lifecycle.CommandRun{ID: "z", Session: session, Started: noon}, lifecycle.CommandRun{ID: "a", Session: session, Started: noon}
		put(t, d, lifecycle.Tx.PutCommand, first, second, lifecycle.CommandRun{ID: "other", Session: key("globex", "a")})
		first.Finished, first.ExitCode = noon, 3
		put(t, d, lifecycle.Tx.PutCommand, first)
		list := func(scope lifecycle.Scope) []lifecycle.CommandRun {
			return allPages(t, 1, func(p db.Paging) (db.Page[lifecycle.CommandRun], error) {
				return d.Commands(t.Context(), scope, session, p)
			})
		}
		same(t, "in scope", list(scopeOf("acme")), []lifecycle.CommandRun{second, first})
		same(t, "out of scope", list(scopeOf("globex")), nil)
	})
}
