package ui

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/web/templates"
)

// downloadCookie has the file page start the download for which a reason was asked.
const downloadCookie = "sandboard_download"

var fileDownloads = []string{"zip", "download"}

// mayLook comes before a page that is audited as a look. If it returns false, it has answered.
func (r request) mayLook(tab templates.SessionTab) (bool, error) {
	// Pages are not for an app's token, and another site must not get to write to the audit.
	if err := cmp.Or(r.Caller.Require(auth.See), r.CheckOrigin()); err != nil {
		return false, err
	}
	needsReason, err := r.Session.NeedsReason(r.Ctx())
	if err == nil && needsReason {
		return false, r.askReason(http.StatusOK, tab)
	}
	return err == nil, err
}

// askReason answers in place of a session's contents.
func (r request) askReason(status int, tab templates.SessionTab) error {
	session, err := r.Session.Get(r.Ctx())
	if err != nil {
		return err
	}
	return r.html(status, templates.ReasonPage(session, tab))
}

// reasonInForce is empty off a session's pages. Without it a page is still of use, so a failure is only logged.
func (r request) reasonInForce() string {
	if r.Session.Key().IsZero() {
		return ""
	}
	reason, err := r.Session.Reason(r.Ctx())
	if err != nil {
		r.LogError(err)
	}
	return reason
}

func giveReason(r request) error {
	if err := r.Session.GiveReason(r.Ctx(), r.FormValue("reason")); err != nil {
		return err
	}
	files := templates.SessionPath(r.Session.Key()) + string(templates.TabFiles)
	next := cmp.Or(r.FormValue("next"), files)
	// A download would leave the question on the screen, so its page comes first.
	route, query, _ := strings.Cut(strings.TrimPrefix(next, files+"/"), "?")
	if slices.Contains(fileDownloads, route) {
		r.WriteCookie(downloadCookie, route, time.Minute)
		next = files + "?" + query
	}
	return r.redirect(next)
}

func (r request) startAskedDownload(view *templates.Files) {
	route, _ := r.ReadCookie(downloadCookie)
	if !slices.Contains(fileDownloads, route) {
		return
	}
	r.WriteCookie(downloadCookie, "", 0)
	query := url.Values{"path": {string(view.Path)}}
	if view.Archive != nil {
		query.Set("archive", string(view.Archive.ID))
	}
	r.Response().Header().Set("Refresh", "0; url="+r.Site.Base+r.Request().URL.EscapedPath()+"/"+route+"?"+query.Encode())
}
