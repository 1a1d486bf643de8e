package db_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
)

// marker begins with a letter that nothing else has, so the search index spells its first trigram out.
const (
	marker        = "ǂzxjvkw"
	markerTrigram = "ǂzx"
)

// copiesIn counts a text in a SQLite file and its log. The database must be closed,
// or done with: closing the file here drops SQLite's locks on it.
func copiesIn(t testing.TB, file, text string) (n int) {
	t.Helper()
	for _, name := range []string{file, file + "-wal"} {
		content, err := os.ReadFile(name)
		if !os.IsNotExist(err) {
			must(t, err)
		}
		n += bytes.Count(content, []byte(text))
	}
	return n
}

// churn writes and deletes marked rows of every size among others, as a release without secure_delete did.
func churn(t *testing.T, file string) (kept map[string]string) {
	raw := got(sql.Open("sqlite", file+"?_pragma=secure_delete(OFF)&_pragma=synchronous(OFF)"))(t)
	defer func() { must(t, raw.Close()) }()
	random := rand.New(rand.NewPCG(1, 2))
	kept = map[string]string{}
	for round := range 3 {
		tx := got(raw.Begin())(t)
		for i := range 400 {
			word := []string{marker, "harmless"}[i%2]
			// Long names overflow the pages of the index too.
			name := fmt.Sprint(random.Uint32(), strings.Repeat(word, 1+random.IntN(2)*random.IntN(300)))
			value := strings.Repeat(word, 1+random.IntN(2)*random.IntN(2000))
			got(tx.Exec("INSERT INTO settings VALUES (?, ?)", name, value))(t)
			got(tx.Exec("INSERT INTO session_text VALUES (?, ?)", 1_000_000+round*400+i, word))(t)
			if word != marker {
				kept[name] = value
			}
		}
		must(t, tx.Commit())
		got(raw.Exec("DELETE FROM settings WHERE instr(name, ?1); DELETE FROM session_text WHERE body = ?1", marker))(t)
	}
	return kept
}

func TestAScrubLeavesNothingDeletedAndAllElse(t *testing.T) {
	t.Parallel()
	file := dbtest.SQLiteFile(t)
	kept := churn(t, file)
	if copiesIn(t, file, marker) < 1000 {
		t.Fatal("the deleted rows left too little behind to test with")
	}
	d := dbtest.Open(t, db.Options{Database: file, NoSync: true})
	written := whileWriting(t, d, func() { must(t, d.Scrub(t.Context())) })

	count := func(rows string, args ...any) int {
		return got(d.Number(t.Context(), "SELECT COUNT(*) FROM "+rows, args...))(t)
	}
	same(t, "faults", count("pragma_integrity_check WHERE integrity_check <> 'ok'"), 0)
	must(t, d.Exec(t.Context(), "INSERT INTO session_search (session_search, rank) VALUES ('integrity-check', 1)"))
	for name, value := range kept {
		same(t, "a kept row", count("settings WHERE name = ? AND value = ?", name, value), 1)
	}
	same(t, "sessions written meanwhile", count("sessions"), len(written))
	same(t, "copies of the marker", copiesIn(t, file, markerTrigram), 0)
}

func TestAScrubSaysWhenAReaderKeepsTheLogAndHoldsNoWriteForIt(t *testing.T) {
	t.Parallel()
	file := dbtest.SQLiteFile(t)
	d := dbtest.Open(t, db.Options{Database: file, NoSync: true})
	raw := got(sql.Open("sqlite", file))(t)
	defer func() { must(t, raw.Close()) }()
	backup := got(raw.Begin())(t)
	must(t, backup.QueryRow("SELECT COUNT(*) FROM sessions").Scan(new(int)))
	session := newSession("acme", "a")
	session.Title = marker
	put(t, d, fleet.Tx.PutSession, session, newSession("acme", "a"))

	written := whileWriting(t, d, func() {
		if err := d.Scrub(t.Context()); err == nil || !strings.Contains(err.Error(), "such as a backup") {
			t.Errorf("with a reader in the log, the scrub gave %v", err)
		}
	})
	if len(written) < 20 {
		t.Errorf("only %d writes got through meanwhile", len(written))
	}
	must(t, backup.Rollback())
	must(t, d.Scrub(t.Context()))
	same(t, "copies of the marker", copiesIn(t, file, markerTrigram), 0)
}

// whileWriting adds sessions for as long as work runs, and returns how long each write took.
func whileWriting(t testing.TB, d *db.DB, work func()) (took []time.Duration) {
	t.Helper()
	working, done := context.WithCancel(t.Context())
	defer done()
	var writer errgroup.Group
	writer.Go(func() error {
		for working.Err() == nil {
			session := newSession("busy", fmt.Sprintf("chat-%x", rand.Uint64()))
			began := time.Now()
			if err := d.Update(t.Context(), func(tx fleet.Tx) error { return tx.PutSession(session) }); err != nil {
				return err
			}
			took = append(took, time.Since(began))
			time.Sleep(2 * time.Millisecond)
		}
		return nil
	})
	work()
	done()
	must(t, writer.Wait())
	return took
}
