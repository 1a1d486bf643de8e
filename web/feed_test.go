package web_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

var eventRow = regexp.MustCompile(`data-seq="(\d+)"`)

func TestFeedPushesTheRowsThatThePageWouldList(t *testing.T) {
	f := start(t)
	f.lose(f.working("globex", "hidden"))
	f.lose(f.working("acme", "mine"))
	f.scan()
	f.working("globex", "later")
	f.working("acme", "last")
	for _, client := range []*servertest.Client{f.Admin, f.As(auth.Viewer, "acme")} {
		for _, filter := range []string{"", "tenant=acme", "kind=key", "kind=trouble", "type=file.written"} {
			want := captures(eventRow, client.Get("/events?"+filter).Want(http.StatusOK).Body)
			slices.Reverse(want)
			ws, _ := client.Dial("/events?after=0&" + filter)
			f.must(ws.SetReadDeadline(time.Now().Add(time.Minute)))
			var got []string
			for len(got) < max(len(want), 1) {
				_, message, err := ws.ReadMessage()
				f.must(err)
				got = append(got, captures(eventRow, string(message))...)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%q: pushed %v, but the page lists %v", filter, got, want)
			}
		}
	}
	if _, status := f.Admin.Dial("/events?after=x"); status != http.StatusBadRequest {
		t.Errorf("a bad position got status %d", status)
	}
}

func TestFeedNudgesAPageThatIsFarBehind(t *testing.T) {
	f := start(t)
	for i := range 300 {
		f.Session("acme", fmt.Sprint("job-", i), "", "")
	}
	f.until("the server has seen every event", func() bool { return strings.Contains(f.Admin.Get("/events").Body, "after=300") })
	ws, _ := f.Admin.Dial("/events?after=0")
	f.must(ws.SetReadDeadline(time.Now().Add(time.Minute)))
	f.expectMessage(ws, `{"changed":true}`)
	f.Session("acme", "one-more", "", "")
	f.expectMessage(ws, `<li id="event-301"`)
}

func TestFeedStaysInOrderAndPagesOn(t *testing.T) {
	f := start(t)
	made := 0
	create := func(tenant string, n int) {
		for range n {
			made++
			f.Session(tenant, fmt.Sprint("job-", made), "", "")
		}
	}
	b := f.browse("/events?limit=4")
	rows := func(want string) {
		t.Helper()
		b.Wait(fmt.Sprintf(`[...document.querySelectorAll("#events > li")].map(e => e.dataset.seq).join(" ") === %q`, want))
	}
	create("acme", 1)
	rows("1")
	create("globex", 5)
	rows("6 5 4 3")
	b.WaitFor("[rel=next]")

	t.Log("rows arrive without the page being fetched")
	countFetches(b)
	create("acme", 2)
	rows("8 7 6 5")
	expect(t, b, "fetched", 0)

	t.Log("they do not move under the pointer")
	b.Hover("#event-6")
	create("acme", 1)
	rows("8 7 6 5 9")
	b.Hover("h1")
	rows("9 8 7 6")

	t.Log("the next page starts where this one now ends")
	create("globex", 1)
	rows("10 9 8 7")
	b.ClickText("Next page")
	rows("6 5 4 3")
	b.ClickText("First page")
	rows("10 9 8 7")

	t.Log("another filter gets its own rows, and so does a restart")
	b.Choose("[name=tenant]", "acme")
	rows("9 8 7 1")
	b.WaitLive()
	create("globex", 1)
	create("acme", 1)
	rows("12 9 8 7")
	f.Stop()
	b.WaitText("#connection", "Reconnecting")
	create("acme", 1)
	f.Restart()
	rows("13 12 9 8")
}
