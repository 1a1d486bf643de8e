package db_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	pt "github.com/sandboard/sandboard/internal/providers/providertest"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// BenchmarkErasure erases one user from 1,000,000 sessions and 10,000,000 events on SQLite (a
// twentieth of that with -short), while another caller writes. It fails if the name is left in the file.
func BenchmarkErasure(b *testing.B) {
	size := 1_000_000
	if testing.Short() {
		size /= 20
	}
	for b.Loop() {
		file := filepath.Join(b.TempDir(), "sandboard.db")
		d := dbtest.Open(b, db.Options{Database: file})
		must(b, d.Fill(b.Context(), size, size*eventsPerSession))
		plantUser(b, d, size)
		providers := []sandbox.NamedProvider{{Name: "memory", Provider: pt.NewMemory()}}
		admin := servertest.Start(b, servertest.Options{DB: d, Providers: providers}).Admin
		admin = admin.With("Content-Type", "application/json")
		idle := whileWriting(b, d, func() { time.Sleep(5 * time.Second) })

		var previewed time.Duration
		began := time.Now()
		busy := whileWriting(b, d, func() {
			draft := admin.Do("POST", "/api/v1/plans", `{"action": "erase", "user": "`+marker+`@example.com"}`)
			plan := "/api/v1/plans/" + servertest.Decode[struct{ ID string }](draft.Want(http.StatusCreated)).ID
			previewed = time.Since(began)
			admin.Do("POST", plan+"/apply", `{"reason": "a benchmark"}`).Want(http.StatusAccepted)
			testenv.Eventually(b, time.Hour, "the erasure to end", func() bool {
				time.Sleep(250 * time.Millisecond)
				return strings.Contains(admin.Get(plan).Body, `"state":"done"`)
			})
			admin.Get(plan+"/receipt").Want(http.StatusOK, "Result:    finished", "Erased: 20 sessions")
		})
		b.ReportMetric((time.Since(began) - previewed).Seconds(), "s-erasure")
		b.ReportMetric(previewed.Seconds(), "s-preview")
		b.ReportMetric(slices.Max(busy).Seconds()*1000, "ms-longest-write")
		b.ReportMetric(slices.Max(idle).Seconds()*1000, "ms-longest-idle")
		b.ReportMetric(float64(got(os.Stat(file))(b).Size())/(1<<30), "GiB")
		same(b, "copies of the marker", copiesIn(b, file, markerTrigram), 0)
	}
	b.ReportMetric(0, "ns/op")
}

// plantUser adds 20 ended sessions, one of them with a long history, and has others' events name their user.
// Exec does not zero what it replaces, so the file is as a release without secure_delete left it.
func plantUser(b *testing.B, d *db.DB, size int) {
	const user = marker + "@example.com"
	for i := range 20 {
		session := newSession("tenant-3", fmt.Sprint("hers-", i))
		session.User, session.Provider, session.Ended = user, "memory", noon
		put(b, d, fleet.Tx.PutSession, session)
	}
	written := fleet.Event{Time: noon, Type: fleet.EventFileWritten, Session: key("tenant-3", "hers-0")}
	written.Path = "/workspace/" + marker
	put(b, d, fleet.Tx.Append, slices.Repeat([]fleet.Event{written}, size/50)...)
	must(b, d.Exec(b.Context(), "UPDATE events SET reason = 'asked by "+user+"' WHERE seq % 1000 = 1"))
	must(b, d.Exec(b.Context(), "UPDATE events SET reason = '' WHERE seq % 2000 = 1"))
	must(b, d.Exec(b.Context(), "PRAGMA wal_checkpoint(TRUNCATE)"))
}
