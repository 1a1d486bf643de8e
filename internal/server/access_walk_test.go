package server_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/servertest"
)

// walkRules says who may use each route. It is written apart from the server's
// own rules, so that a wrong right there shows here. An owner is an admin of all
// tenants. S stands for a session's page, A for its API, and V for /api/v1.
var walkRules = map[string][]string{
	"anyone": {
		"GET /healthz", "HEAD /healthz", "GET /readyz", "HEAD /readyz", "GET /static/:name",
		"GET /signin", "POST /signin", "GET /signin/oidc", "GET /signin/oidc/callback", "GET /shared", "GET /.well-known/sandboard", "POST /.well-known/sandboard", "POST /demo/return",
	},
	"viewer support admin app": {
		"POST /signout", "GET V/me", "GET V/openapi.json", "GET A", "GET A/stat", "GET A/files", "GET A/archives", "GET A/checkpoints", "GET A/versions", "GET A/resources", "GET V/sessions",
		"GET V/events", "GET V/events/ws", "GET A/steps", "GET A/turns",
	},
	"viewer support admin": {
		"GET /", "GET /metrics", "GET /sessions", "GET /sandboxes", "GET /events", "GET /providers", "GET /plans", "GET /plans/:plan",
		"GET S", "GET S/archives", "GET S/checkpoints", "GET S/versions", "GET S/ticket", "GET S/files", "POST /demo/role",
		"GET /failures", "GET /failures/:group", "GET V/failures", "GET V/failures/:group",
		"GET /suspensions", "GET V/suspensions", "POST V/mcp",
		"GET V/sandboxes", "GET V/profiles", "GET V/providers", "GET V/plans", "GET V/plans/:id", "GET V/disk",
		"GET /tenants", "GET /tenants/:tenant", "GET /usage/export", "GET V/usage", "GET V/usage/export", "GET /plans/:plan/receipt", "GET V/plans/:id/receipt", "POST /demo/tour",
	},
	"support admin app": {
		"GET S/files/raw", "GET S/files/download", "GET S/files/frame", "GET S/files/zip", "GET S/files/follow", "POST S/reason", "GET A/file",
		"GET A/zip", "POST A/links", "GET A/commands", "GET A/commands/:command", "GET A/commands/:command/output", "POST A/commands/:command/signal",
		"GET V/commands", "GET A/outbound", "GET A/cells/:command", "GET A/commands/:command/processes", "POST A/processes/:pid/signal",
		"GET A/diff", "GET A/rewind", "POST A/rewind", "GET A/turns/:turn/undo", "POST A/turns/:turn/undo",
	},
	"support admin": {
		"POST S/processes/:pid/stop",
		"POST /failures/reason", "POST /failures/:group/mute", "POST /failures/:group/unmute", "PUT V/failures/:group/mute", "DELETE V/failures/:group/mute",
		"GET S/commands", "GET S/commands/:command", "POST S/commands/:command/stop", "GET S/ports/:port", "POST S/wake", "POST S/files/wake", "POST A/wake",
		"GET S/commands/:command/output", "GET S/diff", "GET S/rewind", "POST S/rewind", "GET S/turns/:turn/undo", "POST S/turns/:turn/undo",
	},
	"admin app": {
		"POST S/pause", "POST S/end", "PUT A", "DELETE A", "POST A/resolve", "POST A/pause", "POST A/exec", "PUT A/file", "DELETE A/file",
		"POST A/mcp", "POST A/cells", "GET A/contexts", "DELETE A/contexts/:context",
		"PUT A/turns/:turn", "PUT A/files", "POST A/commands", "POST A/commands/:command/input", "POST A/checkpoints", "POST A/fork", "POST S/checkpoints", "POST S/fork",
	},
	"admin": {
		"GET /audit", "GET /audit/export", "POST /scans", "POST /plans", "POST /plans/:plan", "POST /plans/:plan/cancel", "POST /plans/:plan/undo",
		"POST S/suspend", "POST /suspensions/:suspension/lift", "POST V/suspensions", "DELETE V/suspensions/:suspension",
		"POST S/resume", "POST S/hold", "POST S/lift-hold", "POST S/restore", "POST S/purge",
		"GET S/terminal", "POST S/terminal", "GET S/terminal/:command", "GET S/terminal/:command/cast",
		"GET V/audit", "GET V/audit/export", "POST V/scans", "POST V/plans", "POST V/plans/:id/apply", "POST V/plans/:id/cancel", "POST V/plans/:id/undo",
		"POST A/resume", "PUT A/hold", "DELETE A/hold", "POST A/restore", "DELETE A/archives",
	},
	"owner": {
		"GET /access", "GET /access/invite", "POST /access/invite", "GET /access/token", "POST /access/token", "POST /access/revoke", "POST /access/remove",
		"POST /providers", "POST /demo/trouble", "POST /review/release", "GET V/review", "POST V/review/release",
		"GET V/tokens", "POST V/tokens", "DELETE V/tokens/:id", "POST V/invitations", "POST V/providers/:name/check",
		"POST /providers/:name/drain", "POST /providers/:name/uncordon", "PUT V/providers/:name/cordon", "DELETE V/providers/:name/cordon",
		"POST V/secret-key/rotate", "POST V/secret-key/retire",
		"POST /config/reload", "POST V/config/reload", "GET V/config", "POST /webhooks/:name/test", "GET V/webhooks", "POST V/webhooks/:name/test",
	},
}

// walkAllowed maps each route, spelled out, to those who may use it.
func walkAllowed() map[string][]string {
	spell := strings.NewReplacer(" S", " /sessions/:tenant/:id", " A", " /api/v1/tenants/:tenant/sessions/:id", " V", " /api/v1")
	allowed := map[string][]string{}
	for who, routes := range walkRules {
		for _, route := range routes {
			allowed[spell.Replace(route)] = strings.Fields(who)
		}
	}
	return allowed
}

// walker is one kind of caller.
type walker struct {
	role    auth.Role
	tenants []string
	person  bool
}

func walkers() (all []walker) {
	for _, role := range auth.Roles() {
		all = append(all, walker{role: role}, walker{role: role, tenants: []string{"acme"}, person: role != auth.App})
	}
	return all
}

func (w walker) String() string { return fmt.Sprintf("%s of %v", w.role, w.tenants) }

func (w walker) client(app *servertest.App) *servertest.Client {
	if w.person {
		return app.Person(w.String(), w.role, w.tenants...)
	}
	return app.As(w.role, w.tenants...)
}

func (w walker) among(who []string) bool {
	return slices.Contains(who, "anyone") || slices.Contains(who, string(w.role)) ||
		slices.Contains(who, "owner") && w.role == auth.Admin && w.tenants == nil
}

// walk calls a route on one of a tenant's sessions, or on its plan.
func (p tenantPair) walk(c *servertest.Client, route, tenant, session string) *servertest.Reply {
	method, path, _ := strings.Cut(route, " ")
	plan := "/plans/" + string(p.plans[tenant])
	path = strings.NewReplacer("/plans/:plan", plan, "/plans/:id", plan, ":tenant", tenant, ":id", session, ":name", "absent", ":pid", "1", ":turn", "first").Replace(path)
	if strings.HasSuffix(path, "/mcp") {
		return callTool(c, path, toolCall{name: "find_sessions", arguments: "{}"})
	}
	if strings.HasPrefix(path, "/api/") && method != http.MethodGet && method != http.MethodDelete {
		return c.With("Content-Type", "application/json").Do(method, path, "{}")
	}
	if strings.Contains(route, "/file") {
		path += guardedFile
	}
	return c.Do(method, path, "")
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	app, allowed := twoTenants(t, servertest.Options{Demo: sampleDemo{}}), walkAllowed()
	routes, unguarded := app.Server.Routes()
	if len(unguarded) > 0 {
		t.Fatalf("routes with no rule: %q", unguarded)
	}
	for route := range allowed {
		if !slices.Contains(routes, route) {
			t.Errorf("%s is in walkRules, but is not a route", route)
		}
	}
	for _, route := range routes {
		if allowed[route] == nil {
			t.Fatalf("%s is not in walkRules: say there who may use it", route)
		}
		reply := app.walk(app.Anonymous(), route, "acme", "chat-1").Without(guardedContent)
		turnedAway := reply.Status == http.StatusUnauthorized || strings.HasPrefix(reply.Header.Get("Location"), auth.SignInPath)
		if !turnedAway && allowed[route][0] != "anyone" {
			t.Errorf("%s: status %d with no sign-in", route, reply.Status)
		}
		if !strings.Contains(reply.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has no strict content security policy", route)
		}
	}
	for i, w := range walkers() {
		t.Run(w.String(), func(t *testing.T) {
			scratch := app.Session("acme", fmt.Sprint("scratch-", i), "", "")
			before, refusals := len(app.Audit(auth.Filter{Action: auth.Refused})), 0
			for _, route := range routes {
				if allowed[route][0] != "anyone" {
					refusals += app.walkRoute(t, w, route, w.among(allowed[route]), scratch)
				}
			}
			if audited := len(app.Audit(auth.Filter{Action: auth.Refused})) - before; audited != refusals {
				t.Errorf("%d refusals, of which %d are in the audit", refusals, audited)
			}
		})
	}
	app.Admin.Get("/api/v1/tenants/zebra/sessions/zebra-chat-1/file"+guardedFile).Want(http.StatusOK, guardedContent)
	app.Admin.Get("/api/v1/plans/"+string(app.plans[hiddenMark])).Want(http.StatusOK, `"draft"`)
}

// walkRoute returns how many times the caller was refused. What may change a
// session is aimed at scratch.
func (p tenantPair) walkRoute(t *testing.T, w walker, route string, may bool, scratch fleet.SessionKey) (refusals int) {
	t.Helper()
	c, session := w.client(p.App), "chat-1"
	if !strings.HasPrefix(route, "GET ") {
		session = string(scratch.ID)
	}
	if w.tenants != nil && strings.Contains(route, ":tenant") && (may || strings.Contains(route, ":id")) {
		refusals += 2
		there, absent := p.walk(c, route, hiddenMark, "zebra-chat-1"), p.walk(c, route, hiddenMark, "zebra-chat-9")
		alike := !strings.Contains(route, "/api/") || strings.ReplaceAll(absent.Body, "chat-9", "chat-1") == there.Body
		if there.Status != http.StatusNotFound || absent.Status != there.Status || !alike {
			t.Errorf("%s: status %d for another tenant's session, and %d for one that does not exist", route, there.Status, absent.Status)
		}
		there.Without(append(p.hiddenIDs, "zebra.example", guardedContent)...)
	}
	if w.tenants != nil && may && strings.Contains(route, "/plans/:") {
		// An empty body is refused before the plan is looked for.
		if status := p.walk(c, route, hiddenMark, "").Without(hiddenMark).Status; status == http.StatusNotFound {
			refusals++
		} else if !strings.HasSuffix(route, "/apply") || status/100 != 4 {
			t.Errorf("%s: status %d for another tenant's plan", route, status)
		}
	}
	reply := p.walk(c, route, "acme", session)
	if !may {
		refusals++
	}
	if (reply.Status == http.StatusForbidden) == may || reply.Status == http.StatusUnauthorized || reply.Status == http.StatusInternalServerError {
		t.Errorf("%s: status %d, though allowed is %v: %.300s", route, reply.Status, may, reply.Body)
	}
	reply.Without(p.secretsFrom(w)...)
	return refusals
}

// secretsFrom lists what must appear in nothing that a caller is sent.
func (p tenantPair) secretsFrom(w walker) (secrets []string) {
	if w.tenants != nil {
		secrets = append(slices.Clone(p.hiddenIDs), hiddenMark)
	}
	if w.tenants != nil || w.role != auth.Admin {
		secrets = append(secrets, p.foreign)
	}
	if w.role == auth.Viewer {
		secrets = append(secrets, guardedContent, guardedCommand)
	}
	return secrets
}

var (
	walkLink  = regexp.MustCompile(`<a [^>]*?href="(/[^"#]*)`)
	walkForm  = regexp.MustCompile(`<form [^>]*?method="post"[^>]*? action="([^"?#]*)|formaction="([^"?#]*)`)
	walkParam = regexp.MustCompile(`:\w+`)
)

// Follows every link that a person is shown.
func TestPagesOfferOnlyWhatIsAllowed(t *testing.T) {
	app, posts := twoTenants(t, servertest.Options{Demo: sampleDemo{}}), map[*regexp.Regexp][]string{}
	for route, who := range walkAllowed() {
		if path, isPost := strings.CutPrefix(route, "POST "); isPost {
			posts[regexp.MustCompile("^"+walkParam.ReplaceAllString(path, "[^/]+")+"$")] = who
		}
	}
	for _, w := range walkers() {
		if w.person = true; w.role == auth.App {
			continue
		}
		t.Run(w.String(), func(t *testing.T) {
			c, queue, seen, forms := w.client(app.App), []string{"/", "/sessions?q=example"}, map[string]bool{}, 0
			for ; len(queue) > 0; queue = queue[1:] {
				page := c.Get(queue[0]).Without(app.secretsFrom(w)...)
				if page.Status >= http.StatusBadRequest && !strings.Contains(page.Body, "no live sandbox") {
					t.Errorf("a link leads to %s, which answers %d", queue[0], page.Status)
				}
				for _, link := range walkLink.FindAllStringSubmatch(page.Body, -1) {
					// Sorts and filters combine without end, so those beyond the first are not followed.
					to := html.UnescapeString(link[1])
					if kind, _, _ := strings.Cut(to, "&"); !seen[kind] && !strings.Contains(to, "cursor=") {
						seen[kind], queue = true, append(queue, to)
					}
				}
				for _, form := range walkForm.FindAllStringSubmatch(page.Body, -1) {
					may := false
					for route, who := range posts {
						may = may || route.MatchString(form[1]+form[2]) && w.among(who)
					}
					if forms++; !may {
						t.Errorf("%s offers a form for %s", queue[0], form[1]+form[2])
					}
				}
			}
			if !seen[ownSession+"/files?path=%2Fworkspace%2Fnotes.txt"] || forms == 0 {
				t.Errorf("the walk missed the file, or found no form, in %d pages", len(seen))
			}
		})
	}
}

func TestOtherTenantsCannotBeSearchedOrCounted(t *testing.T) {
	app := twoTenants(t, servertest.Options{})
	c := app.As(auth.Admin, "acme")
	for _, list := range []string{"sessions?q=zebra", "sessions?q=ze", "sessions?q=" + app.hiddenIDs[0], "sandboxes?class=foreign", "audit?session=zebra-chat-1"} {
		app.Admin.Get("/api/v1/" + list).Want(http.StatusOK).Without(`"items":[]`)
		c.Get("/api/v1/"+list).Want(http.StatusOK, `"items":[]`)
	}
	for _, list := range []string{"sessions", "sandboxes", "audit", "events"} {
		c.Get("/api/v1/"+list+"?tenant=zebra").Without("zebra-chat", app.hiddenIDs[0])
	}
	for _, selection := range []string{`"tenant":"zebra"`, `"sandbox_ids":["` + app.hiddenIDs[0] + `"]`, `"provider":"local"`} {
		c.Do(http.MethodPost, "/api/v1/plans", `{"action":"reclaim",`+selection+`}`).Without("zebra-chat", "zebra.example")
	}
	c.Do(http.MethodPost, "/api/v1/plans/"+string(app.plans[hiddenMark])+"/apply", `{"reason":"try"}`).Want(http.StatusNotFound)
	c.Get(ownSessionAPI + "/file" + guardedFile + "&archive=" + app.hiddenIDs[3]).Want(http.StatusNotFound)
	c.Do(http.MethodPost, ownSessionAPI+"/restore", `{"archive_id":"`+app.hiddenIDs[3]+`"}`).Want(http.StatusNotFound)

	// Nothing that is counted for acme moves when the other tenant grows.
	counted := func() (counts []string) {
		for _, path := range []string{"/metrics", "/api/v1/providers"} {
			counts = append(counts, c.Get(path).Want(http.StatusOK).Body)
		}
		return counts
	}
	before := counted()
	app.Write(app.Session(hiddenMark, "zebra-chat-3", "", ""), "more.txt", "more")
	if after := counted(); !slices.Equal(before, after) {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
}
