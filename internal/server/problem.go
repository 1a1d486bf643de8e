package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	// ProblemType is the media type of a [Problem].
	ProblemType = "application/problem+json"
	// statusHungUp is only ever seen in the log and the metrics.
	statusHungUp = 499
)

var statuses = map[errs.Code]int{
	errs.CodeInvalid:             http.StatusBadRequest,
	errs.CodeTooLarge:            http.StatusRequestEntityTooLarge,
	errs.CodeSessionNotFound:     http.StatusNotFound,
	errs.CodeSessionEnded:        http.StatusGone,
	errs.CodeSessionHeld:         http.StatusConflict,
	errs.CodeSuspended:           http.StatusForbidden,
	errs.CodeSessionReadOnly:     http.StatusConflict,
	errs.CodeNoLiveSandbox:       http.StatusNotFound,
	errs.CodeSandboxPaused:       http.StatusConflict,
	errs.CodeSandboxBusy:         http.StatusConflict,
	errs.CodeSandboxReclaimed:    http.StatusConflict,
	errs.CodeSandboxReplaced:     http.StatusConflict,
	errs.CodeFileNotFound:        http.StatusNotFound,
	errs.CodeArchiveNotFound:     http.StatusNotFound,
	errs.CodeArchiveDamaged:      http.StatusInternalServerError,
	errs.CodeCommandNotFound:     http.StatusNotFound,
	errs.CodeCommandLost:         http.StatusConflict,
	errs.CodeSetupFailed:         http.StatusFailedDependency,
	errs.CodePlanNotFound:        http.StatusNotFound,
	errs.CodeNotFound:            http.StatusNotFound,
	errs.CodeConflict:            http.StatusConflict,
	errs.CodeTenantLimit:         http.StatusTooManyRequests,
	errs.CodeUnsupported:         http.StatusNotImplemented,
	errs.CodeDiskFull:            http.StatusInsufficientStorage,
	errs.CodeProviderUnavailable: http.StatusServiceUnavailable,
	errs.CodeUnauthorized:        http.StatusUnauthorized,
	errs.CodeForbidden:           http.StatusForbidden,
	errs.CodeRateLimited:         http.StatusTooManyRequests,
	auth.CodeReasonRequired:      http.StatusForbidden,
	codeMethodNotAllowed:         http.StatusMethodNotAllowed,
	codeBadRange:                 http.StatusRequestedRangeNotSatisfiable,
}

// Problem is an error as RFC 9457 writes it.
type Problem struct {
	Status int       `json:"status"`
	Title  string    `json:"title"`
	Code   errs.Code `json:"code" doc:"The kind of error, which stays the same from one version to the next."`
	Detail string    `json:"detail" doc:"What went wrong, and what to do."`
	// Message and Remedy are the two halves of Detail, which a page sets apart.
	Message string `json:"-"`
	Remedy  string `json:"-"`
}

// ProblemOf is the one place where an error gets its status. The text of an
// unexpected error goes to the log only.
func ProblemOf(err error) Problem {
	p := Problem{Code: errs.CodeOf(err), Message: err.Error(), Remedy: errs.RemedyOf(err)}
	if p.Status = statuses[p.Code]; p.Status == 0 {
		p.Status, p.Code = http.StatusInternalServerError, errs.CodeInternal
		p.Message, p.Remedy = "something went wrong on the server", "Try again. The server's log has the cause."
	}
	p.Title, p.Detail = http.StatusText(p.Status), p.Message
	if p.Remedy != "" {
		p.Detail = strings.TrimSuffix(p.Message, ".") + ". " + p.Remedy
	}
	return p
}

// Explain is for a handler that answers an error itself. It has err logged, audits
// it if it is a refusal, and sets the headers that go with it.
func (r *Request) Explain(err error) Problem {
	r.failure = err
	path, _ := workspace.ParsePath(r.QueryParam("path"))
	what := fmt.Sprintf("%s %.500s", r.Request().Method, r.Request().URL.EscapedPath())
	r.Caller.Audit().RecordRefusal(r.Ctx(), app.Attempt{What: what, Session: r.key, Path: path}, err)
	p, h := ProblemOf(err), r.Response().Header()
	for _, meantForContent := range []string{"Content-Length", "Content-Disposition", "Content-Type", "Etag", "Last-Modified"} {
		h.Del(meantForContent)
	}
	protect(h)
	switch {
	case p.Code == errs.CodeInternal && errors.Is(r.Ctx().Err(), context.Canceled):
		p.Status = statusHungUp
	case p.Code == errs.CodeUnauthorized:
		h.Set("WWW-Authenticate", `Bearer realm="sandboard"`)
	case p.Code == errs.CodeRateLimited:
		h.Set("Retry-After", "60")
	case p.Code == errs.CodeProviderUnavailable || p.Code == errs.CodeSandboxBusy || p.Code == errs.CodeTenantLimit:
		h.Set("Retry-After", "5")
	}
	return p
}

// fail answers with an error: as JSON to programs, and as a page to people.
func (s *Server) fail(r *Request, err error) {
	path, p := r.Request().URL.Path, r.Explain(err)
	if s.protocol != nil {
		err = s.protocol.Fail(r, p)
	} else if s.ErrorPage == nil || strings.HasPrefix(path, "/api/") || path == "/metrics" || path == "/readyz" || websocket.IsWebSocketUpgrade(r.Request()) {
		body, unfit := json.Marshal(p)
		err = cmp.Or(unfit, r.Blob(p.Status, ProblemType, append(body, '\n')))
	} else {
		err = s.ErrorPage(r, p)
	}
	if err != nil && !r.Response().Committed {
		http.Error(r.Response(), p.Detail, p.Status)
	}
}
