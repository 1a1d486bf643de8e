package server_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

func gunzip(message []byte) (string, error) {
	from, err := gzip.NewReader(bytes.NewReader(message))
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(from)
	return string(text), err
}

// pageSocket is a client of a live page's socket.
type pageSocket struct {
	*websocket.Conn
	t *testing.T
}

func openPageSocket(t *testing.T, c *servertest.Client, address string) pageSocket {
	t.Helper()
	ws, status := c.Dial(address)
	if ws == nil {
		t.Fatalf("%s: status %d", address, status)
	}
	apiMust(t, ws.SetReadDeadline(time.Now().Add(2*time.Minute)))
	return pageSocket{ws, t}
}

func (p pageSocket) next() string {
	p.t.Helper()
	_, message, err := p.ReadMessage()
	apiMust(p.t, err)
	drawing, err := gunzip(message)
	apiMust(p.t, err)
	return drawing
}

// wantNext fails unless the very next drawing has the text.
func (p pageSocket) wantNext(text string) {
	p.t.Helper()
	if drawing := p.next(); !strings.Contains(drawing, text) {
		p.t.Fatalf("the next drawing lacks %q: %s", text, drawing)
	}
}

// stillClock keeps the times on a page from changing.
func stillClock() servertest.Options {
	now := time.Now()
	return servertest.Options{Now: func() time.Time { return now }}
}

// caughtUp returns the number of the latest event, once pages know of it.
func caughtUp(t testing.TB, app *servertest.App) int64 {
	t.Helper()
	last, err := app.DB.LastSeq(t.Context())
	apiMust(t, err)
	testenv.Eventually(t, time.Minute, "the server to see every event", func() bool {
		return strings.Contains(app.Admin.Get("/").Body, fmt.Sprintf(`after=%d"`, last))
	})
	return last
}

var liveRegion = regexp.MustCompile(`<div [^>]* data-live>`)

// All the sockets stay open, so that a view that is wrongly shared would show.
func TestPageSocketSendsWhatItsPageShows(t *testing.T) {
	t.Parallel()
	app := twoTenants(t, stillClock())
	caughtUp(t, app.App)
	// With the clock still, a sandbox is measured once. That must not fall between a page and its socket.
	for session, err := range app.DB.MatchingSessions(t.Context(), fleet.AllTenants(), fleet.SessionFilter{State: fleet.SessionRunning}) {
		apiMust(t, err)
		testenv.Eventually(t, time.Minute, "a reading", func() bool {
			usage := app.Core.Monitor.Look(t.Context(), session)
			return usage.Current() || usage.Problem != ""
		})
	}
	callers := []walker{{role: auth.Admin}, {role: auth.Admin, tenants: []string{hiddenMark}}}
	for i, w := range append(callers, walkers()...) {
		c := w.client(app.App)
		for _, address := range []string{
			"/?range=", "/sessions?q=example", "/sessions?limit=1", "/sessions?state=typo", "/sandboxes?q=", "/providers?q=", "/events?cursor=5", "/plans?q=",
			"/plans/" + string(app.plans["acme"]) + "?q=", "/plans/" + string(app.plans[hiddenMark]) + "?q=", "/plans/absent?q=",
			ownSession + "?q=", ownSession + "/commands?q=", ownSession + "/archives?q=", "/sessions/zebra/zebra-chat-2/archives?q=", "/sessions/acme/absent?q=",
		} {
			page := c.Get(address)
			if page.Status != http.StatusOK {
				_, status := c.Dial(address + "&after=0")
				apiEqual(t, fmt.Sprint("the refusal of ", address, " to ", w), status, page.Status)
				continue
			}
			drawing := openPageSocket(t, c, address+"&after=0").next()
			regions := liveRegion.Split(drawing, -1)
			if regions[0] != "" || len(regions)-1 != len(liveRegion.FindAllString(page.Body, -1)) {
				t.Errorf("%s for %s: not the page's live regions alone: %s", address, w, drawing)
			}
			for _, region := range regions {
				if !strings.Contains(page.Body, region) {
					t.Errorf("%s for caller %d, %s: the page lacks %s", address, i, w, region)
				}
			}
		}
	}
}

func TestPageSocketSendsOnlyNews(t *testing.T) {
	t.Parallel()
	app := servertest.Start(t, stillClock())
	app.Session("acme", "mine", "", "Title 0")
	viewer := app.As(auth.Viewer, "acme")
	for i, address := range []string{"/sessions?q=mine&after=", "/sessions/acme/mine?after="} {
		before, after := fmt.Sprint("Title ", i), fmt.Sprint("Title ", i+1)
		current, behind := openPageSocket(t, viewer, fmt.Sprint(address, caughtUp(t, app))), openPageSocket(t, viewer, address+"0")
		behind.wantNext(before)
		app.Session("acme", "mine", "", after)
		current.wantNext(after)
		behind.wantNext(after)

		for _, tenant := range []string{"globex", "acme"} {
			app.Session(tenant, fmt.Sprint("other-", i), "", "")
		}
		caughtUp(t, app)
		time.Sleep(time.Second) // Room for a needless drawing to be sent.
		app.Session("acme", "mine", "", after+" again")
		current.wantNext(after + " again")
	}
	_, status := viewer.Dial("/sessions?after=latest")
	apiEqual(t, "the status for a bad position", status, http.StatusBadRequest)
}

// The clock moves, so that any drawing differs from the last and is sent.
func TestPageSocketStirsOnlyForWhatThePageMaySee(t *testing.T) {
	t.Parallel()
	for address, unrelated := range map[string]string{"/sessions": "globex", "/sessions/acme/mine": "acme"} {
		var clock testClock
		app := servertest.Start(t, servertest.Options{Now: clock.now})
		app.Session("acme", "mine", "", "Before")
		viewer := app.As(auth.Viewer, "acme")
		caughtUp(t, app)
		socket := openPageSocket(t, viewer, address+"?after=0")
		socket.wantNext("Before")

		clock.skip(time.Hour)
		app.Session(unrelated, "other", "", "")
		caughtUp(t, app)
		time.Sleep(time.Second) // Room for a needless drawing to be sent.
		app.Session("acme", "mine", "", "Afterwards")
		socket.wantNext("Afterwards")
	}
}

func TestPagesThatLookAlikeShareOneView(t *testing.T) {
	t.Parallel()
	app := servertest.Start(t, servertest.Options{})
	sam, kim := app.Person("sam", auth.Support, "acme"), app.Person("kim", auth.Support, "acme")
	after := fmt.Sprint("after=", caughtUp(t, app))
	first := openPageSocket(t, sam, "/sessions?q=job&tenant=acme&"+after)
	second := openPageSocket(t, kim, "/sessions?"+after+"&tenant=acme&q=job")
	apiEqual(t, "views", app.Live.OpenViews(), 1)

	t.Log("the view outlives the person who opened it")
	sam.Form("/signout").Want(http.StatusSeeOther)
	apiEqual(t, "close code", apiFeed(first).end(), 4401)
	app.Session("acme", "job-1", "", "")
	second.wantNext("job-1")

	apiMust(t, second.Close())
	testenv.Eventually(t, time.Minute, "the view to close", func() bool { return app.Live.OpenViews() == 0 })
}

func TestPageSocketClosesWhenItsPageIsGone(t *testing.T) {
	t.Parallel()
	app := twoTenants(t, servertest.Options{})
	plan := app.plans["acme"]
	address := fmt.Sprintf("/plans/%s?after=%d", plan, caughtUp(t, app.App))
	socket := openPageSocket(t, app.Admin, address)
	apiMust(t, app.DB.Prune(t.Context(), fleet.PruneBefore{Drafts: time.Now().Add(time.Hour)}))
	app.Session("acme", "news", "", "")
	apiEqual(t, "close code", apiFeed(socket).end(), websocket.CloseGoingAway)
	_, status := app.Admin.Dial(address)
	apiEqual(t, "status on reconnecting", status, http.StatusNotFound)
}
