package db_test

import (
	"iter"
	"reflect"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

var (
	noon     = time.Date(2026, 3, 1, 12, 0, 0, 123456789, time.UTC)
	everyone = lifecycle.AllTenants()
)

// awkward holds all that one database or the other might refuse or change.
const awkward = "nul\x00 \xff\xc3 '\"%_\\ 报告 \U0010FE41 \uFFFD\n?"

func scopeOf(tenants ...lifecycle.Tenant) lifecycle.Scope { return lifecycle.Scope{Tenants: tenants} }

func key(tenant, id string) lifecycle.SessionKey {
	return lifecycle.SessionKey{Tenant: lifecycle.Tenant(tenant), ID: lifecycle.SessionID(id)}
}

func ref(id string) lifecycle.SandboxRef {
	return lifecycle.SandboxRef{Provider: "box", ID: lifecycle.SandboxID(id)}
}

func newSession(tenant, id string) lifecycle.Session {
	return lifecycle.Session{Key: key(tenant, id), Provider: "box", Created: noon, LastActive: noon}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// got unwraps a result: got(d.Session(ctx, key))(t).
func got[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must(t, err)
		return value
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// put stores records in one transaction: put(t, d, lifecycle.Tx.PutSession, a, b).
func put[T any](t testing.TB, via lifecycle.Updater, store func(lifecycle.Tx, T) error, records ...T) {
	t.Helper()
	must(t, via.Update(t.Context(), func(tx lifecycle.Tx) error {
		for _, record := range records {
			if err := store(tx, record); err != nil {
				return err
			}
		}
		return nil
	}))
}

func collect[T any](t testing.TB, rows iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for row, err := range rows {
		must(t, err)
		all = append(all, row)
	}
	return all
}

// allPages follows a list's cursors to its end.
func allPages[T any](t testing.TB, size int, fetch func(db.Paging) (db.Page[T], error)) (all []T) {
	t.Helper()
	for paging := (db.Paging{Limit: size}); ; {
		page := got(fetch(paging))(t)
		all = append(all, page.Items...)
		if page.Next == "" {
			return all
		}
		if len(page.Items) != size {
			t.Fatalf("a page before the last has %d items, want %d", len(page.Items), size)
		}
		paging.Cursor = page.Next
	}
}

func mapped[T, U any](items []T, convert func(T) U) (all []U) {
	for _, item := range items {
		all = append(all, convert(item))
	}
	return all
}

func kept[T any](items []T, keep func(T) bool) (all []T) {
	for _, item := range items {
		if keep(item) {
			all = append(all, item)
		}
	}
	return all
}

func sessionIDs(sessions []lifecycle.Session) []string {
	return mapped(sessions, func(s lifecycle.Session) string { return string(s.Key.ID) })
}

func seqs(events []lifecycle.Event) []int64 {
	return mapped(events, func(e lifecycle.Event) int64 { return e.Seq })
}
