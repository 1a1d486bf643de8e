package server

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync"
)

// hostRefusal is how Vite, webpack, Rails and Django say that they answer only to localhost.
// Any other refusal stands, since an app may trust a caller who names localhost.
var hostRefusal = regexp.MustCompile(`Blocked request\. This host|Invalid Host header|Blocked hosts?:|Invalid HTTP_HOST header`)

// pickyHosts remembers the hosts behind which such a server runs, so that a request with a body needs no second try.
type pickyHosts struct {
	mu    sync.Mutex
	known map[string]bool
}

func (p *pickyHosts) has(host string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[host]
}

func (p *pickyHosts) add(host string) {
	const most = 10_000
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.known == nil || len(p.known) >= most {
		p.known = map[string]bool{}
	}
	p.known[host] = true
}

// devServerTransport passes the visitor's host on, and names localhost only to a server that refuses all others.
type devServerTransport struct {
	next  http.RoundTripper
	port  uint16
	picky *pickyHosts
}

func (t devServerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !t.picky.has(r.Host) {
		answer, err := t.next.RoundTrip(r)
		if err != nil || !t.refusesHost(r, answer) {
			return answer, err
		}
		t.picky.add(r.Host)
		if r.Body != nil {
			return answer, nil
		}
		_ = answer.Body.Close()
	}
	local := r.Clone(r.Context())
	local.Host = "localhost:" + strconv.Itoa(int(t.port))
	// Another site's origin is left for the app to refuse.
	if origin := r.Header.Get("Origin"); origin == "http://"+r.Host || origin == "https://"+r.Host {
		local.Header.Set("Origin", "http://"+local.Host)
	}
	return t.next.RoundTrip(local)
}

// refusesHost leaves the answer's body to be read again.
func (t devServerTransport) refusesHost(r *http.Request, answer *http.Response) bool {
	if answer.StatusCode != http.StatusBadRequest && answer.StatusCode != http.StatusForbidden {
		return false
	}
	if r.Header.Get("Upgrade") != "" {
		return t.refusesPage(r)
	}
	const enough = 16 << 10
	body := bufio.NewReaderSize(answer.Body, enough)
	start, _ := body.Peek(enough)
	answer.Body = struct {
		io.Reader
		io.Closer
	}{body, answer.Body}
	return hostRefusal.Match(start)
}

// refusesPage asks again without the upgrade, since a socket is refused without a word.
func (t devServerTransport) refusesPage(socket *http.Request) bool {
	page := socket.Clone(socket.Context())
	page.Header.Del("Upgrade")
	page.Header.Del("Connection")
	answer, err := t.next.RoundTrip(page)
	if err != nil {
		return false
	}
	defer answer.Body.Close()
	return t.refusesHost(page, answer)
}
