package server

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
)

// signInCookie is named for the deployment. Browsers share cookies among a host's
// ports, so a demo beside a real server would otherwise sign its admin out.
func (s Site) signInCookie() string {
	return fmt.Sprintf("sandboard_%08x", crc32.ChecksumIEEE([]byte(s.Deployment)))
}

// cookieName takes the strongest prefix that the site allows. With __Host-, a
// sibling host cannot plant a cookie of its own.
func (s Site) cookieName(name string) string {
	switch {
	case !s.isHTTPS():
		return name
	case s.Base == "":
		return "__Host-" + name
	default:
		return "__Secure-" + name
	}
}

// WriteCookie deletes the cookie if it lasts no time. It is Lax, so that a link in
// a ticket opens signed in. Anyone may claim https, since that only narrows where
// their own cookie goes.
func (r *Request) WriteCookie(name, value string, lasts time.Duration) {
	cookie := &http.Cookie{
		Name: r.Site.cookieName(name), Value: value, Path: "/", MaxAge: int(lasts.Seconds()),
		HttpOnly: true, Secure: r.Site.isHTTPS() || r.Scheme() == "https", SameSite: http.SameSiteLaxMode,
	}
	if r.Site.Base != "" {
		cookie.Path = r.Site.Base
	}
	if lasts <= 0 {
		cookie.MaxAge = -1
	}
	r.SetCookie(cookie)
}

// ReadCookie returns what [Request.WriteCookie] set.
func (r *Request) ReadCookie(name string) (value string, found bool) {
	cookie, err := r.Cookie(r.Site.cookieName(name))
	if err != nil {
		return "", false
	}
	return cookie.Value, true
}

// SetSignIn gives the browser a sign-in. The zero one takes it away.
func (r *Request) SetSignIn(in auth.SignIn) {
	r.WriteCookie(r.Site.signInCookie(), string(in.Secret), in.Lasts)
}

// SignedInAs is for a route that is open to anyone. It looks at the cookie only,
// and leaves the caller as nobody.
func (r *Request) SignedInAs() auth.Principal {
	cookie, found := r.ReadCookie(r.Site.signInCookie())
	if !found {
		return auth.Principal{}
	}
	who, _ := r.Authenticator().Cookie(r.Ctx(), auth.Secret(cookie), r.RealIP()) // One that has ended is nobody's.
	return who
}

// HadSignIn reports whether the browser sent a sign-in, ended or not.
func (r *Request) HadSignIn() bool {
	_, found := r.ReadCookie(r.Site.signInCookie())
	return found
}

// isOurCookie reports whether a name=value pair is one that any deployment may have set.
func isOurCookie(pair string) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(pair), "__Host-"), "__Secure-")
	return strings.HasPrefix(name, "sandboard_")
}
