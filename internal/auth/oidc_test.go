package auth_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/auth/oidctest"
	"github.com/sandboard/sandboard/internal/db/dbtest"
	"github.com/sandboard/sandboard/internal/errs"
)

const callback = site + "/signin/oidc/callback"

var rules = []auth.GroupRule{
	{Group: "staff", Role: auth.Viewer, Tenants: []string{"*"}},
	{Group: "acme-help", Role: auth.Support, Tenants: []string{"acme"}},
	{Group: "globex-help", Role: auth.Support, Tenants: []string{"globex"}},
	{Group: "acme-ops", Role: auth.Admin, Tenants: []string{"acme"}},
}

func TestOIDC(t *testing.T) {
	idp := oidctest.Start(t, callback,
		oidctest.Account{Email: "both@example.com", Groups: []string{"globex-help", "acme-help", "other"}},
		oidctest.Account{Email: "ops@example.com", Groups: []string{"staff", "acme-ops"}},
		oidctest.Account{Email: "lean@example.com", Groups: []string{"staff"}, UserInfoOnly: true},
		oidctest.Account{Email: "claimed@example.com", Groups: []string{"staff"}, UserInfoOnly: true, Unverified: true},
		oidctest.Account{Email: "heir@example.com", Address: "ops@example.com", Groups: []string{"staff"}},
		oidctest.Account{Email: "guest@example.com", Groups: []string{"Staff", "visitors"}},
	)
	f := start(t, dbtest.SQLite(t), auth.Options{OIDC: idp.Config(rules...)})
	logIn := func(t *testing.T, email string) (auth.Flow, url.Values) {
		to, flow, err := f.BeginOIDC(t.Context(), callback)
		must(t, err)
		if !strings.Contains(to, "code_challenge_method=S256") || strings.Contains(to, flow.Verifier) {
			t.Fatalf("no proper PKCE in %s", to)
		}
		return flow, idp.LogIn(t, to, email)
	}

	for email, want := range map[string]string{
		"both@example.com":    "both@example.com: support in acme, globex",
		"ops@example.com":     "ops@example.com: admin in acme",
		"lean@example.com":    "lean@example.com: viewer in all tenants",
		"claimed@example.com": "oidc:id-of-claimed@example.com: viewer in all tenants",
	} {
		t.Run(email, func(t *testing.T) {
			flow, answer := logIn(t, email)
			in, err := f.FinishOIDC(t.Context(), callback, flow, answer, here)
			must(t, err)
			who, err := f.Cookie(t.Context(), in.Secret, here)
			must(t, err)
			if got := who.Name + ": " + who.Describe(); got != want || in.Lasts != 12*time.Hour {
				t.Errorf("got %s for %v, want %s", got, in.Lasts, want)
			}
			_, err = f.FinishOIDC(t.Context(), callback, flow, answer, here)
			wantCode(t, err, refused) // A code works once.
		})
	}

	t.Run("two accounts with one address are two people", func(t *testing.T) {
		var secrets []auth.Secret
		for _, login := range []string{"ops@example.com", "heir@example.com", "heir@example.com"} {
			flow, answer := logIn(t, login)
			in, err := f.FinishOIDC(t.Context(), callback, flow, answer, here)
			must(t, err)
			secrets = append(secrets, in.Secret)
		}
		var names []string
		for _, secret := range secrets {
			who, err := f.Cookie(t.Context(), secret, here)
			must(t, err)
			names = append(names, who.Name)
		}
		if names[0] != "ops@example.com" || !strings.HasPrefix(names[1], "ops@example.com (") || names[2] != names[1] {
			t.Errorf("signed in as %q", names)
		}
	})

	t.Run("no match, no entry", func(t *testing.T) {
		flow, answer := logIn(t, "guest@example.com")
		_, err := f.FinishOIDC(t.Context(), callback, flow, answer, here)
		wantCode(t, err, errs.CodeForbidden)
		entries := f.audit(auth.Filter{Actor: "guest@example.com"})
		if len(entries) != 1 || entries[0].Type != auth.SignInRefused || !strings.Contains(entries[0].Detail, "visitors") {
			t.Errorf("audited %+v", entries)
		}
	})

	for name, spoil := range map[string]func(*auth.Flow, url.Values){
		"another state":    func(flow *auth.Flow, _ url.Values) { flow.State += "x" },
		"no state":         func(flow *auth.Flow, answer url.Values) { flow.State = ""; answer.Del("state") },
		"another nonce":    func(flow *auth.Flow, _ url.Values) { flow.Nonce += "x" },
		"another verifier": func(flow *auth.Flow, _ url.Values) { flow.Verifier += "x" },
		"denied":           func(_ *auth.Flow, answer url.Values) { answer.Set("error", "access_denied") },
	} {
		t.Run(name, func(t *testing.T) {
			flow, answer := logIn(t, "ops@example.com")
			spoil(&flow, answer)
			_, err := f.FinishOIDC(t.Context(), callback, flow, answer, here)
			wantCode(t, err, refused)
		})
	}

	t.Run("a provider that is down stops only its own sign-ins", func(t *testing.T) {
		idp.Close()
		fresh := start(t, f.db, auth.Options{OIDC: idp.Config(rules...)})
		_, _, err := fresh.BeginOIDC(t.Context(), callback)
		wantCode(t, err, errs.CodeProviderUnavailable)
		fresh.signIn("invited", auth.Admin)
	})
}

// Okta's ID token has the address and the groups, and only its user info says that the address is verified.
func TestAnAddressMayBeVerifiedByTheUserInfoAlone(t *testing.T) {
	other, staff := []string{"other"}, []string{"staff"}
	idp := oidctest.Start(t, callback,
		oidctest.Account{Email: "lee@example.com", TokenAddress: "lee@example.com", Groups: other},
		oidctest.Account{Email: "ana@example.org", TokenAddress: "ana@example.org", Groups: other},
		oidctest.Account{Email: "typed@example.org", TokenAddress: "typed@example.org", Groups: other, Unverified: true},
		oidctest.Account{Email: "eve@example.net", TokenAddress: "lee@example.com", Groups: other},
		oidctest.Account{Email: "kim@example.org", TokenAddress: "kim@example.org", Groups: staff, NoUserInfo: true},
	)
	f := start(t, dbtest.SQLite(t), auth.Options{OIDC: idp.Config(
		auth.GroupRule{Email: "lee@example.com", Role: auth.Admin, Tenants: []string{"acme"}},
		auth.GroupRule{Domain: "example.org", Role: auth.Support, Tenants: []string{"acme"}},
		auth.GroupRule{Group: "staff", Role: auth.Viewer, Tenants: []string{"acme"}},
	)})
	for login, want := range map[string]auth.Role{
		"lee@example.com": auth.Admin, "ana@example.org": auth.Support, "kim@example.org": auth.Viewer,
		"typed@example.org": "", "eve@example.net": "",
	} {
		t.Run(login, func(t *testing.T) {
			to, flow, err := f.BeginOIDC(t.Context(), callback)
			must(t, err)
			in, err := f.FinishOIDC(t.Context(), callback, flow, idp.LogIn(t, to, login), here)
			if want == "" {
				wantCode(t, err, errs.CodeForbidden)
				return
			}
			must(t, err)
			who, err := f.Cookie(t.Context(), in.Secret, here)
			if must(t, err); who.Role != want || who.Name != login {
				t.Errorf("signed in as %s, %s", who.Name, who.Describe())
			}
		})
	}
}

func TestBadOIDCSettingsAreNamed(t *testing.T) {
	one := func(rule auth.GroupRule) func(*auth.OIDC) {
		return func(c *auth.OIDC) { c.Groups = []auth.GroupRule{rule} }
	}
	for want, spoil := range map[string]func(*auth.OIDC){
		"issuer must be an https URL":    func(c *auth.OIDC) { c.Issuer = "http://id.example.com" },
		"client_id is required":          func(c *auth.OIDC) { c.ClientID = "" },
		"groups is empty":                func(c *auth.OIDC) { c.Groups = nil },
		"groups[0]: tenants is required": one(auth.GroupRule{Group: "g", Role: auth.Admin}),
		"groups[0]: group is required":   one(auth.GroupRule{Role: auth.Admin, Tenants: []string{"*"}}),
		"groups[0]: role app":            one(auth.GroupRule{Group: "g", Role: auth.App, Tenants: []string{"*"}}),
		"groups[0]: role must be":        one(auth.GroupRule{Group: "g", Role: "root", Tenants: []string{"*"}}),
	} {
		config := auth.OIDC{Issuer: "https://id.example.com", ClientID: "sandboard", Groups: rules}
		spoil(&config)
		if _, err := auth.New(auth.Options{OIDC: &config}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
