package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/archive/s3test"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// startReplicas gives each of two a data folder of its own, as on two machines.
func startReplicas(t testing.TB, config string) (machines []*installation, replicas []*process) {
	database := dbtest.PostgresURL(t)
	for range 2 {
		machine := install(t, config)
		machine.env["SANDBOARD_DATABASE"] = database
		machines, replicas = append(machines, machine), append(replicas, machine.start())
	}
	return machines, replicas
}

func TestTwoReplicasKilledInTurnShareOneTruth(t *testing.T) {
	t.Parallel()
	machines, replicas := startReplicas(t, briskPolicy+startCloud(t).withBucket(s3test.Start(t)))
	load := startLoad(t, slices.Clone(replicas)...)
	feed := follow(t, load)

	for round := range 4 {
		victim := round % 2
		load.progress(20)
		load.kill(replicas[victim])
		load.progress(20)
		replicas[victim] = machines[victim].start()
		load.add(replicas[victim])
	}
	load.progress(20)
	load.stop()

	events := load.verify(replicas[0].api)
	testenv.Eventually(t, patience, "the socket to catch up", func() bool { return len(feed.received()) >= len(events) })
	for i, got := range feed.received()[:len(events)] {
		if got != events[i] {
			t.Fatalf("message %d on the socket is %+v, but the event is %+v", i+1, got, events[i])
		}
	}
}

func TestACommandIsFollowedAndRecordedOnceByAnyReplica(t *testing.T) {
	t.Parallel()
	_, replicas := startReplicas(t, "providers:\n"+startCloud(t).provider())
	first, second, session := replicas[0], replicas[1], sessionPath("acme/chat")
	first.call("PUT", session, "")
	start := func() string {
		return session + "/commands/" + ask[struct{ ID string }](first.api, "POST", session+"/commands", `{"command": "echo before; cat", "stdin": true}`).ID
	}
	for i, command := range []string{start(), start()} {
		if i == 1 {
			first.kill()
		}
		second.call("POST", command+"/input?close=true", "after")
		if events := second.call("GET", command+"/output", ""); !regexp.MustCompile(`(?s)before.*after.*"exit_code":0`).MatchString(events) {
			t.Errorf("command %d gave %s", i, events)
		}
	}
	if ends := list[event](second.api, "/events", url.Values{"type": {"command.finished,command.lost"}}); len(ends) != 2 {
		t.Errorf("the ends on record are %+v", ends)
	}
}

func TestABrowserNeedsNoStickyRouting(t *testing.T) {
	t.Parallel()
	_, replicas := startReplicas(t, "providers:\n"+startCloud(t).provider())
	var turn atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(replicas[turn.Add(1)%2].url, "http://")
		},
	})
	t.Cleanup(balancer.Close)
	admin := signIn(t, &process{api: api{t, balancer.URL}, link: strings.Replace(replicas[0].link, replicas[0].url, balancer.URL, 1)})

	// Whichever replica holds the page's socket, one of these is written at the other.
	admin.visit("/sessions")
	admin.WaitLive()
	for n, replica := range replicas {
		name := fmt.Sprint("acme/chat-", n)
		replica.begin(name, "{}", "a.txt", "text")
		admin.WaitText(row(name), "Running")
	}
	admin.reclaim("acme", "Through the balancer", len(replicas))

	expectRevocationAcross(t, replicas[0].api, replicas[1].api)
	// The open page finds out by itself, wherever its socket is.
	replicas[0].invited(t, "ada", "admin").post(replicas[0].url+"/access/remove", url.Values{"name": {"admin"}})
	admin.WaitText(".callout", "Your sign-in has ended")
}

// expectRevocationAcross ends at one replica what is in use at another.
func expectRevocationAcross(t *testing.T, here, there api) {
	const chat = "acme/revoked"
	here.begin(chat, "{}", "a.txt", "private words")
	token := ask[struct{ ID, Token string }](here, "POST", "/tokens", `{"name": "script", "role": "support"}`)
	script := newVisitor(t)
	script.header = http.Header{"Authorization": {"Bearer " + token.Token}, "Content-Type": {"application/json"}}
	var shared struct{ URL string }
	_, made := script.do("POST", there.url+"/api/v1"+sessionPath(chat)+"/links", `{"path": "/workspace/a.txt"}`)
	must(t, json.Unmarshal([]byte(made), &shared))
	newVisitor(t).get(shared.URL, http.StatusOK, "private words")
	// Browsers share cookies among a host's ports.
	sam := filePages{here.invited(t, "sam", "support"), there, chat}
	sockets := []*websocket.Conn{script.dial(there.url + "/api/v1/events/ws?after=0"), sam.dial(sam.url("/follow", "a.txt"))}
	awaitMessage(t, sockets[1], "private words")

	here.call("DELETE", "/tokens/"+token.ID, "")
	here.invited(t, "lee", "admin").post(here.url+"/access/remove", url.Values{"name": {"sam"}})
	script.get(there.url+"/api/v1/me", http.StatusUnauthorized, "revoked")
	newVisitor(t).get(shared.URL, http.StatusNotFound, "withdrawn")
	sam.get(sam.url("", "a.txt"), http.StatusSeeOther, "")
	for _, socket := range sockets {
		var err error
		for err == nil {
			_, _, err = socket.ReadMessage()
		}
		if !websocket.IsCloseError(err, 4401) {
			t.Errorf("a revoked socket ended with %v", err)
		}
	}
}

// A follower reads the event socket, and moves to another replica when its own dies.
type follower struct {
	mu     sync.Mutex
	events []event
}

func follow(t testing.TB, l *load) *follower {
	f := &follower{}
	var reading sync.WaitGroup
	t.Cleanup(reading.Wait)
	reading.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			if server := l.pick(); server != nil {
				f.read(t.Context(), server.url)
			}
		}
	})
	return f
}

func (f *follower) read(ctx context.Context, server string) {
	var after int64
	if seen := f.received(); len(seen) > 0 {
		after = seen[len(seen)-1].Seq
	}
	url := fmt.Sprintf("ws%s/api/v1/events/ws?after=%d", strings.TrimPrefix(server, "http"), after)
	conn, resp, err := websocket.DefaultDialer.DialContext(ctx, url, http.Header{"Authorization": {"Bearer " + adminToken}})
	if err != nil {
		return
	}
	defer resp.Body.Close()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for {
		var e event
		if conn.ReadJSON(&e) != nil {
			return
		}
		f.mu.Lock()
		f.events = append(f.events, e)
		f.mu.Unlock()
	}
}

func (f *follower) received() []event {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.events)
}
