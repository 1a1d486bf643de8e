package e2e

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth/oidctest"
)

// visitor keeps cookies, as a browser does, and follows no redirect.
type visitor struct {
	t      *testing.T
	client *http.Client
	// header goes with every request.
	header http.Header
}

func newVisitor(t *testing.T) visitor {
	jar, err := cookiejar.New(nil)
	must(t, err)
	return visitor{t: t, client: &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

// opens returns where the answer redirects to, if anywhere.
func (v visitor) opens(url string, status int, text string) string {
	v.t.Helper()
	_, header := v.get(url, status, text)
	return header.Get("Location")
}

func (v visitor) get(url string, status int, text string) (string, http.Header) {
	v.t.Helper()
	response, body := v.do(http.MethodGet, url, "")
	if response.StatusCode != status || !strings.Contains(body, text) {
		v.t.Fatalf("%s: want %d and %q, got %s: %.2000s", url, status, text, response.Status, body[max(0, strings.Index(body, "<main")):])
	}
	return body, response.Header
}

// post sends a form that must succeed.
func (v visitor) post(address string, form url.Values) {
	v.t.Helper()
	v.header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	if response, body := v.do(http.MethodPost, address, form.Encode()); response.StatusCode != http.StatusSeeOther {
		v.t.Fatalf("%s: %s: %.2000s", address, response.Status, body)
	}
}

type reply struct {
	Status     string
	StatusCode int
	Header     http.Header
}

func (v visitor) do(method, address, body string) (reply, string) {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, address, strings.NewReader(body))
	must(v.t, err)
	maps.Copy(request.Header, v.header)
	response, err := v.client.Do(request)
	must(v.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	must(v.t, err)
	return reply{response.Status, response.StatusCode, response.Header}, string(content)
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
