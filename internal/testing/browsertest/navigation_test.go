package browsertest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/browsertest"
)

// countingSite has the same controls on every page. Link and Send lead to the next number.
func countingSite(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/nothing", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.FormValue("n"))
		_, _ = fmt.Fprintf(w, `<!doctype html><title>Count</title><h1>%d</h1>
			<a href="/?n=%[2]d">Link</a> <a href="#top">Top</a> <a href="/nothing">Nothing</a>
			<form method="post" action="/?n=%[2]d"><input><button>Send</button></form>`, n, n+1)
	})
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	return site.URL
}

func TestAStepNeverSeesThePageThatIsLeaving(t *testing.T) {
	site, b := countingSite(t), browsertest.New(t)
	b.Open(site)
	want := 0
	for range 10 {
		for _, step := range []struct {
			name  string
			do    func()
			pages int
		}{
			{"a link", func() { b.Click("a") }, 1},
			{"a link within the page", func() { b.ClickText("Top") }, 0},
			{"a button", func() { b.ClickText("Send") }, 1},
			{"a link that brings no page", func() { b.ClickText("Nothing") }, 0},
			{"Enter", func() { b.Type("input", "x\r") }, 1},
		} {
			step.do()
			want += step.pages
			if got := b.Text("h1"); got != strconv.Itoa(want) {
				t.Fatalf("after %s: on page %s, want %d", step.name, got, want)
			}
		}
	}
}
