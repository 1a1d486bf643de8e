package server

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"time"
)

const flowCookie = "sandboard_oidc"

// signInCookie is named for the deployment. Browsers share cookies among a host's
// ports, so a demo beside a real server would otherwise sign its admin out.
func (s *Server) signInCookie() string {
	return fmt.Sprintf("sandboard_%08x", crc32.ChecksumIEEE([]byte(s.core.Deployment())))
}

// cookieName takes the strongest prefix that the site allows. With __Host-, a
// sibling host cannot plant a cookie of its own.
func (s site) cookieName(name string) string {
	switch {
	case !s.isHTTPS():
		return name
	case s.base == "":
		return "__Host-" + name
	default:
		return "__Secure-" + name
	}
}

// setCookie deletes the cookie if it lasts no time. It is Lax, so that a link in
// a ticket opens signed in. Anyone may claim https, since that only narrows where
// their own cookie goes.
func (c *call) setCookie(name, value string, lasts time.Duration) {
	cookie := &http.Cookie{
		Name: c.site.cookieName(name), Value: value, Path: "/", MaxAge: int(lasts.Seconds()),
		HttpOnly: true, Secure: c.site.isHTTPS() || c.Scheme() == "https", SameSite: http.SameSiteLaxMode,
	}
	if c.site.base != "" {
		cookie.Path = c.site.base
	}
	if lasts <= 0 {
		cookie.MaxAge = -1
	}
	c.SetCookie(cookie)
}
