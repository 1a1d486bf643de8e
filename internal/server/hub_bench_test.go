package server_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

const apiEventsPerSecond = 200

// BenchmarkBroadcast commits 200 events a second with 1,000 sockets open. It times
// each from the start of its commit to its arrival at each client, all in this
// process. The target is a p99 at most 250 ms over that of a bare loop.
func BenchmarkBroadcast(b *testing.B) {
	for _, kind := range []struct{ name, path string }{
		{"api", apiRoot + "/events/ws?after="},
		{"feed-page", "/live?feed=events&after="},
		// A list is only told to fetch itself again, and that fetch is not timed.
		{"list-page", "/live?after="},
	} {
		b.Run(kind.name, func(b *testing.B) { apiBenchBroadcast(b, kind.path) })
	}
}

func apiBenchBroadcast(b *testing.B, path string) {
	app := servertest.Start(b, servertest.Options{DB: dbtest.Open(b, db.Options{Database: dbtest.SQLiteFile(b)})})
	viewer := app.As(auth.Viewer, "acme")
	var ours, baseline []time.Duration
	for b.Loop() {
		last, err := app.DB.LastSeq(b.Context())
		apiMust(b, err)
		ours = append(ours, apiBroadcast(b, app.DB, viewer, fmt.Sprint(path, last), last, func() {})...)
		message := app.Admin.Get(apiRoot + "/events?limit=1").Body
		url, committed, stop := apiBareLoop(b, []byte(message[len(`{"items":[`):len(message)-len(`],"next_cursor":"1"}`)]))
		baseline = append(baseline, apiBroadcast(b, app.DB, viewer.At(url), "/", 0, committed)...)
		stop()
	}
	percentile := func(delays []time.Duration, p int) float64 {
		slices.Sort(delays)
		return delays[len(delays)*p/100].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(ours, 50), "p50-ms")
	b.ReportMetric(percentile(ours, 99), "p99-ms")
	b.ReportMetric(percentile(baseline, 99), "baseline-p99-ms")
	b.ReportMetric(percentile(ours, 99)-percentile(baseline, 99), "ms-over-baseline")
}

// apiBareLoop writes a message to each socket in turn, for each call of committed.
func apiBareLoop(b *testing.B, message []byte) (url string, committed, stop func()) {
	var (
		mu      sync.Mutex
		sockets []*websocket.Conn
		loop    sync.WaitGroup
	)
	bare := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if ws, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			sockets = append(sockets, ws)
		}
	}))
	prepared, err := websocket.NewPreparedMessage(websocket.TextMessage, message)
	apiMust(b, err)
	queue := make(chan struct{}, 1<<20)
	loop.Go(func() {
		for range queue {
			mu.Lock()
			for _, ws := range sockets {
				_ = ws.WritePreparedMessage(prepared) // A client that misses one fails the benchmark.
			}
			mu.Unlock()
		}
	})
	return bare.URL, func() { queue <- struct{}{} }, func() {
		close(queue)
		loop.Wait()
		for _, ws := range sockets {
			_ = ws.Close()
		}
		bare.Close()
	}
}

// apiBroadcast returns how long each event took to reach each client. The
// events are numbered from after last.
func apiBroadcast(b *testing.B, store *db.DB, client *servertest.Client, path string, last int64, committed func()) []time.Duration {
	clients, events := apiSize(1000, 100), apiSize(10, 2)*apiEventsPerSecond
	var (
		start   = time.Now()
		began   = make([]atomic.Int64, events)
		started atomic.Int64
		delays  = make([]time.Duration, clients*events)
		reading sync.WaitGroup
	)
	for i := range clients {
		ws, status := client.Dial(path)
		if ws == nil {
			b.Fatalf("%s: status %d", path, status)
		}
		_ = ws.SetReadDeadline(time.Now().Add(5 * time.Minute))
		reading.Go(func() {
			defer ws.Close()
			var message bytes.Buffer
			for seen := 0; seen < events; message.Reset() {
				_, from, err := ws.NextReader()
				if err == nil {
					_, err = message.ReadFrom(from)
				}
				if err != nil {
					b.Errorf("after %d events: %v", seen, err)
					return
				}
				through := seen + 1
				if seq, isRows := apiLastRow(message.Bytes()); isRows {
					through = int(seq - last)
				} else if bytes.HasPrefix(message.Bytes(), []byte(`{"changed"`)) {
					through = int(started.Load())
				}
				for now := time.Since(start); seen < through; seen++ {
					delays[i*events+seen] = now - time.Duration(began[seen].Load())
				}
			}
		})
	}
	// Each commit has a goroutine, as each request has, so that a slow one does not lower the rate.
	var writing sync.WaitGroup
	for i, first := 0, time.Now(); i < events; i++ {
		time.Sleep(time.Until(first.Add(time.Duration(i) * time.Second / apiEventsPerSecond)))
		began[i].Store(int64(time.Since(start)))
		started.Add(1)
		writing.Go(func() {
			err := store.Update(b.Context(), func(tx lifecycle.Tx) error {
				return tx.Append(lifecycle.Event{
					Time: time.Now(), Type: lifecycle.EventFileWritten, Session: lifecycle.SessionKey{Tenant: "acme", ID: "chat-1"},
					Sandbox: lifecycle.SandboxRef{Provider: "local", ID: "sandbox-1"}, Actor: servertest.Tester, Path: "/workspace/report.txt",
				})
			})
			if err != nil {
				b.Error(err)
			}
			committed()
		})
	}
	writing.Wait()
	reading.Wait()
	return delays
}

// apiLastRow returns the number of the last event in a message to the feed page.
func apiLastRow(message []byte) (seq int64, isRows bool) {
	const mark = `data-seq="`
	if bytes.HasPrefix(message, []byte("{")) {
		return 0, false
	}
	digits, _, _ := bytes.Cut(message[bytes.LastIndex(message, []byte(mark))+len(mark):], []byte(`"`))
	seq, err := strconv.ParseInt(string(digits), 10, 64)
	return seq, err == nil
}
