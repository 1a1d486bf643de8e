package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const (
	loadWorkers = 6
	// maxCalls bounds a load that nobody stops.
	maxCalls = 50_000
)

// A load is a backend that works in a few sessions at once, through whichever
// servers are up, and remembers all that they acknowledge.
type load struct {
	t testing.TB
	// stop waits for the calls that are under way.
	stop func()

	mu      sync.Mutex
	servers []*process
	// current holds the sessions in use. One that is ended makes way for a new one.
	current  [4]string
	sessions map[string]*acknowledged
	writes   int
}

type acknowledged struct {
	created, ending, ended bool
	sandbox                string
	files                  map[string]string
}

func startLoad(t testing.TB, servers ...*process) *load {
	l := &load{t: t, servers: servers, sessions: map[string]*acknowledged{}}
	for slot := range l.current {
		l.renew(slot)
	}
	stopping, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	l.stop = func() {
		cancel()
		workers.Wait()
	}
	t.Cleanup(l.stop)
	for worker := range loadWorkers {
		random := rand.New(rand.NewPCG(uint64(worker), 0))
		workers.Go(func() {
			for n := 0; n < maxCalls/loadWorkers && stopping.Err() == nil; n++ {
				l.judge(l.work(random, fmt.Sprintf("w%d-%d.txt", worker, n)))
			}
		})
	}
	return l
}

func (l *load) locked(fn func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fn()
}

func (l *load) renew(slot int) {
	l.current[slot] = fmt.Sprintf("acme/s%d", len(l.sessions))
	l.sessions[l.current[slot]] = &acknowledged{files: map[string]string{}}
}

// pick returns a server as a load balancer would, or nil while none is up.
func (l *load) pick() (p *process) {
	l.locked(func() {
		if len(l.servers) > 0 {
			p = l.servers[rand.IntN(len(l.servers))]
		}
	})
	return p
}

func (l *load) add(p *process) { l.locked(func() { l.servers = append(l.servers, p) }) }

// kill takes a server down with its calls under way.
func (l *load) kill(p *process) {
	l.locked(func() {
		p.kill()
		l.servers = slices.DeleteFunc(l.servers, func(other *process) bool { return other == p })
	})
}

// progress waits until n more writes are acknowledged.
func (l *load) progress(n int) {
	l.t.Helper()
	l.locked(func() { n += l.writes })
	testenv.Eventually(l.t, patience, "the load to make progress", func() (done bool) {
		l.locked(func() { done = l.writes >= n })
		return done
	})
}

var errAllDown = errors.New("no server is up")

func (l *load) work(random *rand.Rand, file string) error {
	server, slot := l.pick(), random.IntN(len(l.current))
	if server == nil {
		return errAllDown
	}
	var name string
	var known *acknowledged
	var created bool
	roll := random.IntN(100)
	l.locked(func() {
		name = l.current[slot]
		known = l.sessions[name]
		if created = known.created; created && roll < 4 {
			known.ending = true
			l.renew(slot)
		}
	})
	call := func(method, path, body string, remember func(resolution)) error {
		answer, err := server.try(l.t.Context(), method, path, body)
		if err != nil {
			return err
		}
		var res resolution
		if err := json.Unmarshal(answer, &res); len(answer) > 0 && err != nil || res.Outcome == "replaced" || res.Outcome == "restored" {
			l.t.Errorf("%s %s answered %s, though no sandbox was lost", method, path, answer)
		}
		l.locked(func() { remember(res) })
		return nil
	}
	switch {
	case !created:
		return call("PUT", sessionPath(name), "{}", func(resolution) { known.created = true })
	case roll < 4:
		return call("DELETE", sessionPath(name), "", func(resolution) { known.ended = true })
	case roll < 9:
		return call("POST", sessionPath(name)+"/pause", "", func(resolution) {})
	case roll < 35:
		return call("POST", sessionPath(name)+"/resolve", "", func(res resolution) {
			if known.sandbox != "" && known.sandbox != res.Sandbox.ID {
				l.t.Errorf("%s was handed sandbox %s, and then %s", name, known.sandbox, res.Sandbox.ID)
			}
			known.sandbox = res.Sandbox.ID
		})
	}
	content := strings.Repeat(name+file+"\n", 1+random.IntN(2000))
	return call("PUT", filePath(name, file), content, func(resolution) {
		known.files[file] = content
		l.writes++
	})
}

// judge allows a call to be cut off, or to lose a race with a pause or an end.
func (l *load) judge(err error) {
	allowed := []int{http.StatusNotFound, http.StatusConflict, http.StatusGone, http.StatusServiceUnavailable}
	if r, answered := errors.AsType[refusal](err); answered && !slices.Contains(allowed, r.status) {
		l.t.Errorf("under load: %v", r)
	}
	if err != nil {
		time.Sleep(20 * time.Millisecond)
	}
}

// verify checks that all that was acknowledged is there, and that nothing leaks.
// It returns every event.
func (l *load) verify(a api) []event {
	t := l.t
	t.Helper()
	var fleet []sandbox
	testenv.Eventually(t, patience, "interrupted work to be finished, and leaks to be reaped", func() bool {
		fleet = a.scan()
		return count(fleet, ofClass("bound")) == len(fleet)
	})
	for _, name := range slices.Sorted(maps.Keys(l.sessions)) {
		if known := l.sessions[name]; known.created {
			l.verifySession(a, name, known)
		}
		if n := count(fleet, func(s sandbox) bool { return s.Tenant+"/"+s.Session == name }); n > 1 {
			t.Errorf("%s has %d sandboxes", name, n)
		}
	}
	events, written := list[event](a, "/events", nil), map[string]bool{}
	for i, e := range events {
		if e.Seq != int64(i+1) {
			t.Fatalf("event %d has seq %d", i+1, e.Seq)
		}
		written[e.Tenant+"/"+e.Session+e.Path] = written[e.Tenant+"/"+e.Session+e.Path] || e.Type == "file.written"
	}
	for name, known := range l.sessions {
		for file := range known.files {
			if !written[name+"/workspace/"+file] {
				t.Errorf("the write of %s in %s has no event", file, name)
			}
		}
	}
	t.Logf("%d writes in %d sessions, %d events", l.writes, len(l.sessions), len(events))
	return events
}

func (l *load) verifySession(a api, name string, known *acknowledged) {
	l.t.Helper()
	ended, where := a.session(name).State == "ended", ""
	switch {
	case ended && !known.ending || known.ended && !ended:
		l.t.Errorf("%s: ended is %t; an end was sent: %t, and acknowledged: %t", name, ended, known.ending, known.ended)
	case len(known.files) == 0:
	case ended:
		// The newest archive may be that of an empty duplicate.
		for _, archive := range a.archives(name) {
			if len(ask[struct{ Items []struct{} }](a, "GET", sessionPath(name)+"/files?path=/workspace&archive="+archive, "").Items) > 0 {
				where = "&archive=" + archive
				break
			}
		}
	default:
		if res := ask[resolution](a, "POST", sessionPath(name)+"/resolve", ""); known.sandbox != "" && res.Sandbox.ID != known.sandbox {
			l.t.Errorf("%s had sandbox %s, and now has %+v", name, known.sandbox, res)
		}
	}
	for file, want := range known.files {
		if got, err := a.try(l.t.Context(), "GET", filePath(name, file)+where, ""); string(got) != want {
			l.t.Errorf("%s of %s was acknowledged, but reads as %d of %d bytes: %v", file, name, len(got), len(want), err)
		}
	}
}
