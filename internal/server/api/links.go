package api

import (
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/links"
	"github.com/sandboard/sandboard/internal/workspace"
)

func linkRoutes(a *router) {
	a.tag = "Links"
	answer(a, endpoint{route: "POST " + sessionPath + "/links", right: auth.ReadFiles, id: "create-link", summary: "Make an expiring link to a port or a file", status: http.StatusCreated}, createLink)
}

type newShareJSON struct {
	Port    uint16  `json:"port,omitempty" minimum:"1" maximum:"65535" doc:"A web server on the sandbox's loopback."`
	Path    string  `json:"path,omitempty" doc:"A file, in place of a port."`
	Seconds float64 `json:"expires_s,omitempty" minimum:"1" maximum:"31536000" doc:"Defaults to an hour, and is at most a week. With wake, it defaults to 90 days."`
	Wake    bool    `json:"wake,omitempty" doc:"A visit resolves the session. Only for a port, and only from an app token."`
	Reason  string  `json:"reason,omitempty" doc:"Why, for the audit."`
}

type shareJSON struct {
	URL     string    `json:"url" doc:"Works with no token, until it expires or the token that made it is revoked."`
	Expires time.Time `json:"expires"`
}

func createLink(r *server.Request, in *struct {
	SessionParams
	Body newShareJSON
}) (shareJSON, error) {
	session, lasts := r.Session.Because(in.Body.Reason), seconds(in.Body.Seconds)
	if (in.Body.Port == 0) == (in.Body.Path == "") {
		return shareJSON{}, errs.Invalid("give either port or path")
	}
	if in.Body.Wake && in.Body.Port == 0 {
		return shareJSON{}, errs.Invalid("wake is only for a link to a port")
	}
	if in.Body.Port != 0 {
		secret, share, err := session.SharePort(r.Ctx(), in.Body.Port, auth.ShareTerms{Lasts: lasts, Wake: in.Body.Wake})
		return shareJSON{links.PortURL(r.Ctx(), r.Site, in.Body.Port, secret), share.Expires.UTC()}, err
	}
	path, err := workspace.ParsePath(in.Body.Path)
	if err != nil {
		return shareJSON{}, err
	}
	secret, share, err := session.ShareFile(r.Ctx(), path, lasts)
	return shareJSON{links.FileURL(r.Site, secret), share.Expires.UTC()}, err
}
