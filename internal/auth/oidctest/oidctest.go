// Package oidctest starts a real OpenID provider on loopback: ZITADEL's
// implementation of the protocol, with its example login page and storage.
package oidctest

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/sandboard/sandboard/internal/auth"
)

// Password is that of every account.
const Password = "correct horse"

const clientID, clientSecret = "sandboard", "the-client-secret"

// Account is a person at the provider. Their email is their login.
type Account struct {
	Email string
	// Address, if set, is the email that the provider reports in place of the login.
	Address    string
	Groups     []string
	Unverified bool
	// UserInfoOnly keeps the groups out of the ID token.
	UserInfoOnly bool
	// TokenAddress, if set, is the email in the ID token, which then does not say whether it is verified.
	TokenAddress string
	// NoUserInfo makes the request for the user info fail.
	NoUserInfo bool
}

// Provider is a running identity provider.
type Provider struct{ *httptest.Server }

// Start starts a provider that sends browsers back to callback only.
func Start(t testing.TB, callback string, accounts ...Account) Provider {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	clients := map[string]*storage.Client{clientID: storage.WebClient(clientID, clientSecret, callback)}
	store := withGroups{storage.NewStorageWithClients(directory(accounts), clients), accounts}
	server.Config.Handler = exampleop.SetupServer("http://"+server.Listener.Addr().String(), store, nil, false)
	server.Start()
	t.Cleanup(server.Close)
	return Provider{server}
}

// Config is how Sandboard is set up to use the provider.
func (p Provider) Config(rules ...auth.GroupRule) *auth.OIDC {
	return &auth.OIDC{Issuer: p.URL, ClientID: clientID, ClientSecret: clientSecret, Groups: rules}
}

// LogIn does what a browser would from the address that starts a sign-in, and
// returns the query that the provider sends back to the callback.
func (p Provider) LogIn(t testing.TB, start, email string) url.Values {
	t.Helper()
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	sentTo := func(response *http.Response, err error) *url.URL {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		to, err := response.Location()
		if err != nil {
			t.Fatalf("the identity provider answered %s: %v", response.Status, err)
		}
		return to
	}
	login := sentTo(client.Get(start)) //nolint:bodyclose // sentTo closes it.
	form := url.Values{"id": {login.Query().Get("authRequestID")}, "username": {email}, "password": {Password}}
	accepted := sentTo(client.PostForm(p.URL+login.Path, form)) //nolint:bodyclose // sentTo closes it.
	return sentTo(client.Get(accepted.String())).Query()        //nolint:bodyclose // sentTo closes it.
}

// Subject is the provider's id for an account.
func Subject(email string) string { return "id-of-" + email }

type directory []Account

func (d directory) find(subject string) (Account, bool) {
	at := slices.IndexFunc(d, func(a Account) bool { return Subject(a.Email) == subject })
	if at < 0 {
		return Account{}, false
	}
	return d[at], true
}

func (d directory) GetUserByID(subject string) *storage.User {
	account, found := d.find(subject)
	if !found {
		return nil
	}
	name, _, _ := strings.Cut(account.Email, "@")
	return &storage.User{ID: subject, Username: account.Email, Password: Password, FirstName: name, Email: cmp.Or(account.Address, account.Email), EmailVerified: !account.Unverified}
}

func (d directory) GetUserByUsername(email string) *storage.User {
	return d.GetUserByID(Subject(email))
}

func (directory) ExampleClientID() string { return storage.ServiceUserID }

// withGroups adds the claims that the example storage lacks.
type withGroups struct {
	*storage.Storage
	accounts directory
}

func (s withGroups) SetUserinfoFromRequest(ctx context.Context, info *oidc.UserInfo, token op.IDTokenRequest, scopes []string) error {
	account, _ := s.accounts.find(token.GetSubject())
	if !account.UserInfoOnly {
		info.AppendClaims("groups", account.Groups)
	}
	if account.TokenAddress != "" {
		info.AppendClaims("email", account.TokenAddress)
	}
	return s.Storage.SetUserinfoFromRequest(ctx, info, token, scopes)
}

func (s withGroups) SetUserinfoFromToken(ctx context.Context, info *oidc.UserInfo, tokenID, subject, origin string) error {
	account, _ := s.accounts.find(subject)
	if account.NoUserInfo {
		return errors.New("there is no user info")
	}
	info.AppendClaims("groups", account.Groups)
	if account.Unverified {
		info.AppendClaims("email_verified", false) // The library leaves a false one out.
	}
	return s.Storage.SetUserinfoFromToken(ctx, info, tokenID, subject, origin)
}
