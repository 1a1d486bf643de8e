package browsertest_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/testing/browsertest"
)

// recorder collects the failures that would fail a test.
type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func TestFaultsOfAPageFailTheTest(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'")
		_, _ = io.WriteString(w, `<!doctype html><html lang="en"><title>Faults</title><script>1</script>
			<main><h1>Hello `+r.FormValue("name")+`</h1><form><input name="name"><button>Greet</button></form></main>`)
	}))
	defer site.Close()

	seen := &recorder{}
	ran := false
	t.Run("visit", func(t *testing.T) {
		seen.TB = t
		b := browsertest.New(seen)
		b.Open(site.URL)
		b.Type("input", "Ada")
		b.ClickText("Greet")
		b.WaitText("h1", "Hello Ada")
		b.CheckAccessible()
		ran = true
	})
	if !ran {
		t.Skip("the visit did not run")
	}
	for _, want := range []string{"Content Security Policy", "label at input"} {
		if !strings.Contains(strings.Join(seen.failures, "\n"), want) {
			t.Errorf("no failure mentions %q: %q", want, seen.failures)
		}
	}
}
