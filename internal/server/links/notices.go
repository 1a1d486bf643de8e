package links

import (
	"errors"
	"net/http"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server"
)

const unavailable = "Not available"

func noticeOf(err error) server.VisitorNotice {
	notice := server.VisitorNotice{Title: unavailable}
	switch errs.CodeOf(err) {
	case errs.CodeNotFound:
		notice.Status = http.StatusNotFound
		notice.Text = "This link has expired, was withdrawn, or never existed. Ask for a new one."
	case errs.CodeSandboxPaused, errs.CodeNoLiveSandbox:
		notice.Status = http.StatusServiceUnavailable
		notice.Text = "The sandbox is not running, and a link does not wake it. Use the session, and then reload."
	case errs.CodeSessionEnded:
		notice.Status = http.StatusGone
		notice.Text = "The session has ended."
	case errs.CodeSuspended:
		notice.Status = http.StatusForbidden
		notice.Text = "This app is suspended."
	default:
		notice.Status = http.StatusBadGateway
		notice.Text = "Nothing answers on this port of the sandbox. Its web server may have stopped, or not have started yet."
	}
	return notice
}

// noticeForUser is for a link that wakes, whose visitor knows of an app and of no sandbox.
func noticeForUser(err error, starting bool) server.VisitorNotice {
	switch code := errs.CodeOf(err); {
	case code == errs.CodeNotFound || code == errs.CodeSessionEnded || code == errs.CodeSuspended:
		return noticeOf(err)
	case starting || errors.Is(err, errStarting):
		return server.VisitorNotice{
			Status:       http.StatusServiceUnavailable,
			Title:        "Starting…",
			Text:         "The app is starting, and opens here in a moment.",
			RetrySeconds: 1,
		}
	}
	return server.VisitorNotice{
		Status:       http.StatusBadGateway,
		Title:        unavailable,
		Text:         "The app does not answer. This page keeps trying.",
		RetrySeconds: 10,
	}
}
