package server_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

func signInQuery(link string) string { return link[strings.LastIndex(link, auth.SignInPath):] }

func wantSentTo(t *testing.T, reply *servertest.Reply, path string) {
	t.Helper()
	if to := reply.Want(http.StatusSeeOther).Header.Get("Location"); to != path {
		t.Errorf("sent to %q, want %q", to, path)
	}
}

func TestSignInByTheConsolesLink(t *testing.T) {
	var log bytes.Buffer
	app := servertest.Start(t, servertest.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	wantSentTo(t, app.Anonymous().Get("/sessions?q=dana"), "/signin?next=%2Fsessions%3Fq%3Ddana")
	app.Anonymous().Get("/signin").Want(http.StatusOK, "dashboard sign-in-link")

	link := signInQuery(app.AdminLink())
	in := app.Anonymous().Get(link + "&next=/events")
	wantSentTo(t, in, "/events")
	admin := app.Anonymous().Keeping(in)
	admin.Get("/access").Want(http.StatusOK, "This browser")
	app.Anonymous().Get(link).Want(http.StatusUnauthorized, "has been used")
	wantSentTo(t, admin.Get(link), "/")
	for _, elsewhere := range []string{"//other.example", "https://other.example", `/\other.example`, "/\t/other.example"} {
		wantSentTo(t, admin.Get("/signin?next="+url.QueryEscape(elsewhere)), "/")
	}

	if out := admin.Form("/signout").Want(http.StatusSeeOther); out.Cookies[0].MaxAge >= 0 {
		t.Errorf("signing out left the cookie %v", out.Cookies[0])
	}
	admin.Get("/api/v1/me").Want(http.StatusUnauthorized)
	if entries := app.Audit(auth.Filter{Actor: "admin"}); len(entries) != 2 || entries[0].Type != auth.SignedOut || entries[1].Type != auth.SignedInAction {
		t.Errorf("audited %+v", entries)
	}
	app.Stop()
	if !strings.Contains(log.String(), "/signin") || regexp.MustCompile(`sandboard_(link|signin)_`).Match(log.Bytes()) {
		t.Errorf("the log must have the requests and not their secrets:\n%s", &log)
	}
}

func TestInvitationSurvivesLinkPreviews(t *testing.T) {
	app := servertest.Start(t, servertest.Options{})
	link := signInQuery(app.Invite("<b>sam</b>", auth.Support, "acme"))
	for range 2 {
		if page := app.Anonymous().Get(link).Want(http.StatusOK, "&lt;b&gt;sam", "support in acme"); len(page.Cookies) > 0 {
			t.Errorf("fetching the link set %v", page.Cookies)
		}
	}
	_, secret, _ := strings.Cut(link, "=")
	app.Anonymous().Keeping(app.Anonymous().Form("/signin", "token", secret)).Get("/api/v1/me").Want(http.StatusOK, `"support"`)
	app.Anonymous().Form("/signin", "token", secret).Want(http.StatusUnauthorized)
}

func TestSignInCookieFitsTheSite(t *testing.T) {
	for _, test := range []struct {
		publicURL, forwardedProto, prefix, path string
		secure                                  bool
	}{
		{"", "", "sandboard_", "/", false},
		{"", "https", "sandboard_", "/", true},
		{"https://ops.example.com", "", "__Host-sandboard_", "/", true},
		{"https://ops.example.com/sandboxes/", "", "__Secure-sandboard_", "/sandboxes", true},
	} {
		app := servertest.Start(t, servertest.Options{PublicURL: test.publicURL})
		in := app.Anonymous().With("X-Forwarded-Proto", test.forwardedProto).Get(signInQuery(app.AdminLink()))
		wantSentTo(t, in, strings.TrimSuffix(test.path, "/")+"/")
		c := in.Cookies[0]
		if !strings.HasPrefix(c.Name, test.prefix) || c.Path != test.path || c.Secure != test.secure ||
			!c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Domain != "" || c.MaxAge != 7*24*3600 {
			t.Errorf("%+v: got %v", test, c)
		}
		app.Anonymous().Keeping(in).Get("/api/v1/me").Want(http.StatusOK)
	}
}

func TestSignInAttemptsAreLimitedByRealAddress(t *testing.T) {
	for name, proxies := range map[string][]netip.Prefix{"direct": nil, "behind a proxy": {netip.MustParsePrefix("127.0.0.1/32")}} {
		t.Run(name, func(t *testing.T) {
			now := time.Now()
			app := servertest.Start(t, servertest.Options{TrustedProxies: proxies, Now: func() time.Time { return now }})
			from := func(forwarded string) *servertest.Client {
				return app.Bearer("wrong").With("X-Forwarded-For", forwarded)
			}
			for range auth.FailureBurst {
				from("192.0.2.1").Get("/api/v1/me").Want(http.StatusUnauthorized)
			}
			limited := from("192.0.2.77, 192.0.2.1").Get("/signin?token=wrong").Want(http.StatusTooManyRequests, "Too many failed attempts")
			if limited.Header.Get("Retry-After") == "" {
				t.Error("no Retry-After")
			}
			neighbour, address := http.StatusTooManyRequests, "127.0.0.1"
			if proxies != nil {
				neighbour, address = http.StatusUnauthorized, "192.0.2.2"
			}
			from("192.0.2.2").Get("/api/v1/me").Want(neighbour)
			from("192.0.2.2").Get(signInQuery(app.AdminLink())).Want(http.StatusSeeOther)
			if got := app.Audit(auth.Filter{})[0].Actor.From; got != address {
				t.Errorf("the audit has the address %s, want %s", got, address)
			}
		})
	}
}

func TestCrossSiteRequestsAreRefused(t *testing.T) {
	app := notesOnly(t, servertest.Options{PublicURL: "https://ops.example.com"})
	admin := app.Person("ada", auth.Admin)
	for _, c := range []*servertest.Client{
		admin.With("Origin", "https://other.example"),
		admin.With("Origin", "null").With("Sec-Fetch-Site", "cross-site"),
		admin.With("Origin", "https://blog.example.com").With("Sec-Fetch-Site", "same-site"),
	} {
		c.Form(ownSession+"/end").Want(http.StatusForbidden, "another site")
		c.Do(http.MethodDelete, ownSessionAPI, "").Want(http.StatusForbidden)
		c.Form("/signin", "token", "any").Want(http.StatusForbidden)
		for _, socket := range []string{"/?after=0", "/events?after=0", "/api/v1/events/ws", ownSession + "/files/follow" + guardedFile} {
			if _, status := c.Dial(socket); status != http.StatusForbidden {
				t.Errorf("%s: status %d", socket, status)
			}
		}
	}
	admin.Get(ownSessionAPI).Want(http.StatusOK, `"running"`)
	admin.With("Origin", "https://ops.example.com").Form(ownSession + "/pause").Want(http.StatusSeeOther)

	header := admin.Get("/").Want(http.StatusOK).Header
	if policy := header.Get("Content-Security-Policy"); strings.Contains(policy, "unsafe") || !strings.Contains(policy, "frame-ancestors 'none'") ||
		header.Get("Cache-Control") != "no-store" || header.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("headers: %v", header)
	}
}

func TestEndedAccessClosesOpenSockets(t *testing.T) {
	var clock testClock
	app := notesOnly(t, servertest.Options{Now: clock.now})
	for name, end := range map[string]func(*servertest.Client){
		"signed out": func(c *servertest.Client) { c.Form("/signout").Want(http.StatusSeeOther) },
		"removed":    func(*servertest.Client) { app.Admin.Form("/access/remove", "name", "sam").Want(http.StatusSeeOther) },
		"demoted":    func(*servertest.Client) { app.Invite("sam", auth.Viewer, "acme") },
		"expired":    func(*servertest.Client) { clock.skip(8 * 24 * time.Hour) },
	} {
		sam, sockets := app.Person("sam", auth.Support, "acme"), map[string]*websocket.Conn{}
		for _, path := range []string{"/?after=0", "/events?after=0", "/api/v1/events/ws", ownSession + "/files/follow" + guardedFile} {
			if sockets[path], _ = sam.Dial(path); sockets[path] == nil {
				t.Fatalf("%s was refused", path)
			}
		}
		end(sam)
		for path, socket := range sockets {
			err := socket.SetReadDeadline(time.Now().Add(time.Minute))
			for err == nil {
				_, _, err = socket.ReadMessage()
			}
			if !websocket.IsCloseError(err, 4401) {
				t.Errorf("%s: %s ended with %v", name, path, err)
			}
		}
		sam.Get(ownSessionAPI).Want(http.StatusUnauthorized)
	}
}

func TestRevokingCutsADownload(t *testing.T) {
	const size = 32 << 20 // More than the sockets can buffer.
	app, check := servertest.Start(t, servertest.Options{}), accessCheck(t)
	app.Write(app.Session("acme", "chat-1", "", ""), "notes.txt", strings.Repeat("x", size))
	token := servertest.Decode[struct{ ID, Token string }](
		app.Admin.Do(http.MethodPost, "/api/v1/tokens", `{"name":"script","role":"support"}`).Want(http.StatusCreated))
	response, err := app.Bearer(token.Token).Stream(http.MethodGet, ownSessionAPI+"/file"+guardedFile, nil)
	check(err)
	defer response.Body.Close()
	if entries := app.Audit(auth.Filter{Action: auth.FileDownloaded}); len(entries) != 1 {
		t.Errorf("the download has begun, and the audit has %+v", entries)
	}
	app.Admin.Do(http.MethodDelete, "/api/v1/tokens/"+token.ID, "").Want(http.StatusNoContent)
	if n, err := io.Copy(io.Discard, response.Body); err == nil || n == size {
		t.Errorf("got %d bytes, and the error %v", n, err)
	}
}

func TestDemoSwitchesRoles(t *testing.T) {
	servertest.Start(t, servertest.Options{}).Admin.Form("/demo/role", "role", "admin").Want(http.StatusNotFound)

	app := servertest.Start(t, servertest.Options{Demo: sampleDemo{}})
	wantSentTo(t, app.Anonymous().Form("/demo/role", "role", "admin"), "/signin")
	presenter := app.Person("presenter", auth.Admin)
	presenter.Form("/demo/role", "role", "app").Want(http.StatusBadRequest)
	for _, next := range []struct{ role, tenants string }{{"support", `["acme"]`}, {"viewer", `["*"]`}, {"admin", `["*"]`}} {
		before := presenter
		presenter = presenter.Keeping(presenter.Form("/demo/role", "role", next.role).Want(http.StatusSeeOther))
		presenter.Get("/api/v1/me").Want(http.StatusOK, `"role":"`+next.role+`"`, next.tenants)
		before.Get("/api/v1/me").Want(http.StatusUnauthorized)
	}
}

func TestAccessFormsKeepBadInput(t *testing.T) {
	app := servertest.Start(t, servertest.Options{})
	for _, test := range []struct{ name, role, tenants, days, says string }{
		{"backend", "app", " , ", "", "Tenants is empty"},
		{"backend", "app", "*, acme", "", "both * and names"},
		{"backend", "root", "acme", "", "Role must be"},
		{"backend", "app", "acme", "soon", "Days must be"},
		{"policy", "app", "acme", "", "reserved"},
	} {
		app.Admin.Form("/access/token", "name", test.name, "role", test.role, "tenants", test.tenants, "days", test.days).
			Want(http.StatusBadRequest, test.says, `value="`+test.name+`"`, `value="`+test.tenants+`"`)
	}
	app.Admin.Form("/access/revoke", "kind", "other", "id", "t-1").Want(http.StatusBadRequest)
	app.Admin.Get("/api/v1/tokens").Want(http.StatusOK, `"items":[]`)

	app.Admin.Form("/access/token", "name", " backend ", "role", "app", "tenants", "globex;acme,\tinitech acme,", "days", "7").Want(http.StatusCreated)
	app.Admin.Get("/api/v1/tokens").Want(http.StatusOK, `"backend"`, `["acme","globex","initech"]`, `"expires"`).Without("sandboard_token_")
}

func TestAnInvitationMakesNoSecondPersonAndNamesUnknownTenants(t *testing.T) {
	app := notesOnly(t, servertest.Options{})
	invite := func(name, tenants string) *servertest.Reply {
		return app.Admin.Form("/access/invite", "name", name, "role", "support", "tenants", tenants).Want(http.StatusCreated)
	}
	invite("lee@example.com", "acme").Without("unknown-tenants")
	invite("Lee@Example.com", "*").Want(http.StatusCreated, "<strong>lee@example.com<").Without("unknown-tenants")
	app.Admin.With("Content-Type", "application/json").Do(http.MethodPost, "/api/v1/invitations", `{"name": "LEE@example.com", "role": "viewer"}`)
	invite("lee@example.com", "Acme Corp").Want(http.StatusCreated, "<q>Acme</q>", "Did you mean “acme”?", "<q>Corp</q>")
	people, err := app.Auth.People(t.Context())
	if links, _ := app.Auth.Credentials(t.Context(), auth.KindLink); err != nil || len(people) != 1 || len(links) != 1 {
		t.Errorf("there are %+v, with the links %+v: %v", people, links, err)
	}

	// A backend's token may come before its tenant, but not with a slip of the shift key.
	app.Admin.Form("/access/token", "name", "new", "role", "app", "tenants", "globex").Want(http.StatusCreated).Without("unknown-tenants")
	app.Admin.Form("/access/token", "name", "new", "role", "app", "tenants", "ACME").Want(http.StatusCreated, "Did you mean “acme”?")
}

func TestALinkWarnsBeforeItReplacesASignIn(t *testing.T) {
	app := servertest.Start(t, servertest.Options{})
	sam := app.Person("sam", auth.Support)
	for _, link := range []string{app.Invite("lee", auth.Viewer), app.AdminLink()} {
		if page := sam.Get(signInQuery(link)).Want(http.StatusOK, "signed in as <strong>sam<", "Keep my sign-in"); len(page.Cookies) > 0 {
			t.Errorf("opening the link set %v", page.Cookies)
		}
	}
	sam.Get(signInQuery(app.Invite("sam", auth.Support))).Want(http.StatusOK).Without("Keep my sign-in")
}

func TestAnEndedSignInSaysSoAndReturnsToAPage(t *testing.T) {
	app := notesOnly(t, servertest.Options{})
	sam := app.Person("sam", auth.Admin)
	sam.Form("/signout").Want(http.StatusSeeOther)
	wantSentTo(t, sam.Get("/plans"), "/signin?ended=1&next=%2Fplans")
	onPage := app.Anonymous().With("Referer", app.URL+"/plans")
	for _, download := range []string{"/audit/export", ownSession + "/files/zip", ownSession + "/files/download" + guardedFile, ownSession + "/terminal/c-1/cast"} {
		wantSentTo(t, onPage.Get(download), "/signin?ended=1&next=%2Fplans")
	}
	wantSentTo(t, onPage.Form("/scans"), "/signin?ended=1&next=%2Fplans")
	wantSentTo(t, app.Anonymous().With("Referer", "https://tickets.example/plans").Get("/events"), "/signin?next=%2Fevents")
}
