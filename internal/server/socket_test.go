package server_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// apiFeed is a client of the events socket.
type apiFeed struct {
	*websocket.Conn
	t *testing.T
}

func (a apiCaller) follow(query string) apiFeed {
	a.t.Helper()
	ws, status := a.client.Dial(apiRoot + "/events/ws" + query)
	if ws == nil {
		a.t.Fatalf("the socket was refused with %d", status)
	}
	apiMust(a.t, ws.SetReadDeadline(time.Now().Add(2*time.Minute)))
	return apiFeed{ws, a.t}
}

func (f apiFeed) next() apiObject {
	f.t.Helper()
	event := apiObject{t: f.t}
	apiMust(f.t, f.ReadJSON(&event.fields))
	return event
}

// wantSeqs reads the events from one number to another, in steps.
func (f apiFeed) wantSeqs(first, last, step int) {
	f.t.Helper()
	for want := first; want <= last; want += step {
		if got := f.next().text("seq"); got != fmt.Sprint(want) {
			f.t.Fatalf("got event %s, want %d", got, want)
		}
	}
}

// end reads until the socket fails, and returns the close code if there was one.
func (f apiFeed) end() int {
	for {
		if _, _, err := f.ReadMessage(); err != nil {
			if closed, ok := errors.AsType[*websocket.CloseError](err); ok {
				return closed.Code
			}
			return 0
		}
	}
}

// emit commits n events in one transaction, for each tenant in turn.
func (a apiCaller) emit(n int, tenants ...fleet.Tenant) {
	err := a.DB.Update(a.t.Context(), func(tx fleet.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			key := fleet.SessionKey{Tenant: tenants[i%len(tenants)], ID: "chat-1"}
			err = tx.Append(fleet.Event{Time: time.Now(), Type: fleet.EventSandboxProgress, Session: key, Detail: strings.Repeat("x", 500)})
		}
		return err
	})
	if err != nil {
		a.t.Error(err)
	}
}

func TestEventsSocketSaysWhatTheListSays(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.Session("acme", "earlier", "", "")
	news, all := a.follow(""), a.follow("?after=0")
	a.working(apiChat)
	a.ok("DELETE "+apiChat+"?reason=closed", "")
	events := a.get("/events").list("items")
	if len(events) < 5 {
		t.Fatalf("only %d events", len(events))
	}
	for i, listed := range events {
		apiEqual(t, "replayed", all.next().fields, listed.fields)
		if i > 0 {
			apiEqual(t, "new", news.next().fields, listed.fields)
		}
	}
}

func TestEventsListPagesAndFilters(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.emit(6, "acme", "globex")
	a.Session("acme", "chat-2", "", "")
	a.ok("DELETE /tenants/acme/sessions/chat-2", "")
	for query, want := range map[string]string{
		"after=2&limit=2": "3 4 5 6 7 8", "after=8": "", "tenant=globex&limit=1": "2 4 6",
		"tenant=acme&session=chat-1&after=1": "3 5", "type=session.ended,session.created": "7 8",
	} {
		apiEqual(t, query, strings.Join(a.all("/events?"+query, "seq"), " "), want)
	}
	apiEqual(t, "a viewer's", a.as(auth.Viewer, "globex").all("/events", "seq"), []string{"2", "4", "6"})
}

func TestEventsResumeWithNoGapOrRepeatWhileOthersWrite(t *testing.T) {
	t.Parallel()
	const writers, rounds, batch = 4, 60, 5
	run := func(t *testing.T, replicas ...apiCaller) {
		var writing sync.WaitGroup
		defer writing.Wait()
		for i := range writers {
			writing.Go(func() {
				for range rounds {
					replicas[i%len(replicas)].emit(batch, "acme")
				}
			})
		}
		for seen, i := 0, 0; seen < writers*rounds*batch; seen, i = seen+48, i+1 {
			feed := replicas[i%len(replicas)].follow(fmt.Sprint("?after=", seen))
			feed.wantSeqs(seen+1, seen+48, 1)
			apiMust(t, feed.Close())
		}
	}
	t.Run("sqlite", func(t *testing.T) { run(t, apiStart(t, servertest.Options{})) })
	t.Run("postgres replicas", func(t *testing.T) {
		shared := db.Options{Database: dbtest.PostgresURL(t), Deployment: dbtest.Deployment}
		run(t, apiStart(t, servertest.Options{DB: dbtest.Open(t, shared)}), apiStart(t, servertest.Options{DB: dbtest.Open(t, shared)}))
	})
}

func TestEventsKeepToTenantsLiveAndReplayed(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	viewer := a.as(auth.Viewer, "globex")
	live := viewer.follow("")
	const n = 3 * (app.RecentEvents/3 + 300)
	a.emit(n, "acme", "", "globex")
	live.wantSeqs(3, n, 3)
	replayed, quiet := viewer.follow("?after=0"), a.as(auth.Viewer, "initech").follow("?after=0")
	replayed.wantSeqs(3, n, 3)
	a.emit(3, "acme", "initech", "globex")
	replayed.wantSeqs(n+3, n+3, 1)
	quiet.wantSeqs(n+2, n+2, 1)
}

func TestEventsOfForeignSandboxesAreForAdminsOnly(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	admin, viewer := a.follow(""), a.as(auth.Viewer).follow("")
	foreign, err := a.Provider.Create(t.Context(), sandbox.CreateRequest{Labels: sandbox.Labels{"owner": "another program"}})
	apiMust(t, err)
	a.ok("POST /scans", "")
	a.Session("acme", "chat-1", "", "")
	admin.next().has("type=sandbox.found", "sandbox_id="+string(foreign.ID))
	viewer.next().has("type=session.created")
}

func TestEventsSocketRefusals(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	a.emit(3, "acme")
	for name, c := range map[string]struct {
		client *servertest.Client
		query  string
		want   int
	}{
		"no token":                 {a.Anonymous(), "", http.StatusUnauthorized},
		"another site":             {a.Admin.With("Origin", "https://elsewhere.example"), "", http.StatusForbidden},
		"not a number":             {a.Admin, "?after=latest", http.StatusBadRequest},
		"another database's seq":   {a.Admin, "?after=4", http.StatusBadRequest},
		"the latest, as a control": {a.Admin, "?after=3", http.StatusSwitchingProtocols},
	} {
		_, status := c.client.Dial(apiRoot + "/events/ws" + c.query)
		apiEqual(t, name, status, c.want)
	}
	a.refused(http.StatusBadRequest, "invalid_request", "GET /events/ws", "", "Upgrade")
}

func TestEventsSocketSaysWhyItCloses(t *testing.T) {
	t.Parallel()
	a := apiStart(t, servertest.Options{})
	token := a.want(http.StatusCreated, "POST /tokens", `{"name": "feed", "role": "viewer"}`)
	revoked, restarted, talkative := a.with("Authorization", "Bearer "+token.text("token")).follow(""), a.follow(""), a.follow("")
	a.call("DELETE /tokens/"+token.text("id"), "").Want(http.StatusNoContent)
	apiEqual(t, "after a revocation", revoked.end(), 4401)
	apiMust(t, talkative.WriteMessage(websocket.TextMessage, make([]byte, 4<<10+1)))
	testenv.Eventually(t, time.Minute, "a client that sent too much to be dropped", func() bool { return a.Live.OpenSockets() == 1 })

	a.Stop()
	apiEqual(t, "after a shutdown", restarted.end(), websocket.CloseServiceRestart)
	a.emit(3, "acme")
	a.Restart()
	a.follow("?after=1").wantSeqs(2, 3, 1)
}

// apiNarrowListener gives connections a small buffer, which a client that does not read soon fills.
type apiNarrowListener struct{ net.Listener }

func (l apiNarrowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		err = conn.(*net.TCPConn).SetWriteBuffer(128 << 10)
	}
	return conn, err
}

func apiStartPatient(t *testing.T, ping, silence, write time.Duration) apiCaller {
	return apiStart(t, servertest.Options{
		Listener:       apiNarrowListener{servertest.Listen(t)},
		SocketTimeouts: live.Timeouts{Ping: ping, Silence: silence, Write: write},
	})
}

func TestEventsStalledClientDelaysNobodyAndMissesNothing(t *testing.T) {
	t.Parallel()
	a := apiStartPatient(t, time.Hour, time.Hour, time.Hour)
	stalled, reading := a.follow(""), a.follow("")
	a.follow("") // This one never reads, and must not hold up the shutdown.
	const batch, n = app.RecentEvents / 4, 2 * app.RecentEvents
	for sent := 0; sent < n; sent += batch {
		a.emit(batch, "acme")
		reading.wantSeqs(sent+1, sent+batch, 1)
	}
	stalled.wantSeqs(1, n, 1)
	a.Stop()
	apiEqual(t, "sockets after a shutdown", a.Live.OpenSockets(), 0)
}

func TestEventsClientThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	a := apiStartPatient(t, time.Hour, time.Hour, 200*time.Millisecond)
	a.follow("")
	testenv.Eventually(t, time.Minute, "the socket to open", func() bool { return a.Live.OpenSockets() == 1 })
	a.emit(4000, "acme")
	testenv.Eventually(t, time.Minute, "the socket to be dropped", func() bool { return a.Live.OpenSockets() == 0 })
}

func TestEventsQuietSocketIsPingedAndADeadOneDropped(t *testing.T) {
	t.Parallel()
	const ping, silence = 20 * time.Millisecond, 3 * time.Second
	a := apiStartPatient(t, ping, silence, time.Minute)
	alive := a.follow("")
	go alive.end() // Reading is what answers pings.
	a.follow("")
	testenv.Eventually(t, time.Minute, "both sockets to open", func() bool { return a.Live.OpenSockets() == 2 })
	testenv.Eventually(t, time.Minute, "the dead socket to be dropped", func() bool { return a.Live.OpenSockets() < 2 })
	time.Sleep(5 * ping)
	apiEqual(t, "sockets, of which the older answered", a.Live.OpenSockets(), 1)
}
