package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth/oidctest"
)

// visitor keeps cookies, as a browser does, and follows no redirect.
type visitor struct {
	t      *testing.T
	client *http.Client
}

func newVisitor(t *testing.T) visitor {
	jar, err := cookiejar.New(nil)
	must(t, err)
	return visitor{t, &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

// opens returns where the answer redirects to, if anywhere.
func (v visitor) opens(url string, status int, text string) string {
	v.t.Helper()
	response, err := v.client.Get(url)
	must(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(v.t, err)
	if response.StatusCode != status || !strings.Contains(string(body), text) {
		v.t.Fatalf("%s: want %d and %q, got %s: %.2000s", url, status, text, response.Status, body)
	}
	return response.Header.Get("Location")
}

func TestSingleSignOnTheAuditAndTheWayBackIn(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address, site := free.Addr().String(), "http://"+free.Addr().String()
	idp := oidctest.Start(t, site+"/signin/oidc/callback", oidctest.Account{Email: "sam@example.com", Groups: []string{"help"}})
	client := idp.Config()
	in := install(t, fmt.Sprintf(`access: {oidc: {issuer: %q, client_id: %q, client_secret: "${OIDC_SECRET}",
  groups: [{group: help, role: support, tenants: [acme]}]}}`, client.Issuer, client.ClientID))
	in.env["OIDC_SECRET"], in.env["SANDBOARD_LISTEN"] = client.ClientSecret, address
	_, err = binary()
	must(t, err)
	must(t, free.Close())
	server := in.start()
	server.begin("acme/one", "{}", "a.txt", "private words")

	sam := newVisitor(t)
	answer := idp.LogIn(t, sam.opens(site+"/signin/oidc", http.StatusSeeOther, ""), "sam@example.com")
	sam.opens(site+"/signin/oidc/callback?"+answer.Encode(), http.StatusSeeOther, "")
	sam.opens(site+"/sessions/acme/one/files?path=/workspace/a.txt", http.StatusOK, "private words")
	server.kill()

	// The sign-in and the look outlive the crash, and the console needs no identity provider.
	idp.Close()
	in.start()
	sam.opens(site+"/audit", http.StatusForbidden, "may not read the audit")
	admin := newVisitor(t)
	admin.opens(site+"/signin/oidc", http.StatusServiceUnavailable, "dashboard sign-in-link")
	admin.opens(linkLine.FindStringSubmatch(in.succeeds("sign-in-link"))[1], http.StatusSeeOther, "")
	admin.opens(site+"/audit/export?action=looks", http.StatusOK, ",sam@example.com,file.viewed,acme,one,/workspace/a.txt,")
}
