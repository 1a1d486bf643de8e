package servertest

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/auth"
)

// Client calls an [App] as one caller. It follows no redirect.
type Client struct {
	t         testing.TB
	url       string
	header    http.Header
	transport *http.Transport
}

// Anonymous calls with no credential.
func (a *App) Anonymous() *Client {
	return &Client{t: a.t, url: a.URL, header: http.Header{}, transport: a.transport}
}

// Bearer calls with a token.
func (a *App) Bearer(token string) *Client {
	return a.Anonymous().With("Authorization", "Bearer "+token)
}

// As calls with a new token of a role. No tenants means all.
func (a *App) As(role auth.Role, tenants ...string) *Client {
	return a.Bearer(a.Token(role, tenants...))
}

// Person calls with the cookie of someone who was invited and has signed in.
func (a *App) Person(name string, role auth.Role, tenants ...string) *Client {
	a.t.Helper()
	_, secret, _ := strings.Cut(a.Invite(name, role, tenants...), "?token=")
	return a.Anonymous().Keeping(a.Anonymous().Form(auth.SignInPath, "token", secret).Want(http.StatusSeeOther))
}

// With returns a copy of the client that also sends a header.
func (c *Client) With(name, value string) *Client {
	with := &Client{t: c.t, url: c.url, header: c.header.Clone(), transport: c.transport}
	with.header.Set(name, value)
	return with
}

// Keeping returns a copy of the client that also sends the cookies that a reply set.
func (c *Client) Keeping(reply *Reply) *Client {
	held, _ := http.ParseCookie(c.header.Get("Cookie")) // It may have none.
	byName := map[string]string{}
	for _, cookie := range slices.Concat(held, reply.Cookies) {
		byName[cookie.Name] = cookie.Name + "=" + cookie.Value
	}
	pairs := slices.Sorted(maps.Values(byName))
	return c.With("Cookie", strings.Join(pairs, "; "))
}

// At returns a copy of the client that calls another replica, or a proxy.
func (c *Client) At(url string) *Client {
	return &Client{t: c.t, url: url, header: c.header, transport: c.transport}
}

// Get asks for a path.
func (c *Client) Get(path string) *Reply {
	c.t.Helper()
	return c.Do(http.MethodGet, path, "")
}

// Form posts pairs of name and value.
func (c *Client) Form(path string, pairs ...string) *Reply {
	c.t.Helper()
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		form.Add(pairs[i], pairs[i+1])
	}
	return c.Submit(path, form)
}

// Submit posts a form.
func (c *Client) Submit(path string, form url.Values) *Reply {
	c.t.Helper()
	return c.With("Content-Type", "application/x-www-form-urlencoded").Do(http.MethodPost, path, form.Encode())
}

// Do sends a request, and reads the whole reply.
func (c *Client) Do(method, path, body string) *Reply {
	c.t.Helper()
	response, err := c.Stream(method, path, strings.NewReader(body))
	must(c.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	must(c.t, err)
	return &Reply{c.t, method + " " + path, response.StatusCode, response.Header, response.Cookies(), string(content)}
}

// Stream sends a request, and leaves its reply to the caller.
func (c *Client) Stream(method, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, body)
	if err != nil {
		return nil, err
	}
	request.Header = c.header.Clone()
	return c.transport.RoundTrip(request)
}

// Dial opens a WebSocket, which is closed when the test ends. If it is refused,
// the socket is nil and the status says why.
func (c *Client) Dial(path string) (*websocket.Conn, int) {
	c.t.Helper()
	ws, response, err := new(websocket.Dialer).DialContext(c.t.Context(), "ws"+strings.TrimPrefix(c.url, "http")+path, c.header)
	if response == nil {
		c.t.Fatal(err)
		return nil, 0
	}
	defer response.Body.Close()
	if ws != nil {
		c.t.Cleanup(func() { _ = ws.Close() })
	}
	return ws, response.StatusCode
}

// Reply is a whole answer. Its checks return it, so that they can be chained.
type Reply struct {
	t       testing.TB
	request string
	Status  int
	Header  http.Header
	Cookies []*http.Cookie
	Body    string
}

// Want ends the test unless the status is right and the body holds each text.
func (r *Reply) Want(status int, texts ...string) *Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%s: status %d, want %d: %.3000s", r.request, r.Status, status, r.Body)
	}
	for _, text := range texts {
		if !strings.Contains(r.Body, text) {
			r.t.Fatalf("%s: no %q in %.6000s", r.request, text, r.Body)
		}
	}
	return r
}

// Without fails the test if the body holds any of the texts.
func (r *Reply) Without(texts ...string) *Reply {
	r.t.Helper()
	for _, text := range texts {
		if at := strings.Index(r.Body, text); at >= 0 {
			r.t.Errorf("%s: found %q in …%.400s…", r.request, text, r.Body[max(at-200, 0):])
		}
	}
	return r
}

// Decode reads a reply's JSON.
func Decode[T any](r *Reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), &value); err != nil {
		r.t.Fatalf("%s: %v in %.3000s", r.request, err, r.Body)
	}
	return value
}
