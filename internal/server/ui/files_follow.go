package ui

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/internal/workspace"
	"github.com/sandboard/sandboard/web/templates"
)

// followEvery is how often a followed file is looked at.
const followEvery = time.Second

// followMessage is what js/files.js receives.
type followMessage struct {
	// Note marks a break, and HTML holds the lines after it.
	Note string `json:"note,omitempty"`
	HTML string `json:"html,omitempty"`
	// Status takes the place of the page's range.
	Status string `json:"status"`
	// State is the session's badge, since nothing else updates the page.
	State string `json:"state"`
	// Away leads to the saved files while there are no live ones, and Over means that there never will be.
	Away string `json:"away,omitempty"`
	Over bool   `json:"over,omitempty"`
}

func followFile(r request) error {
	path, err := workspace.ParsePath(r.QueryParam("path"))
	if err != nil {
		return err
	}
	follower, err := preview.Follow(r.QueryParam("encoding"))
	if err != nil {
		return err
	}
	if err := r.CheckOrigin(); err != nil { // Another site must not get to write to the audit.
		return err
	}
	if !live.WantsSocket(r.base) { // The page asks why its socket was refused. That is no look.
		return mayFollow(r)
	}
	open, err := r.Session.Follow(r.Ctx(), path)
	if err != nil {
		return err
	}
	return r.live.ServeSocket(r.base, func(ctx context.Context, sock *live.Socket) error {
		var last followMessage
		for {
			message, more, err := pollFile(ctx, r, follower, open, path)
			if err == nil && (message.HTML != "" || message != last) {
				data, _ := json.Marshal(message) // Strings cannot fail.
				last, err = message, sock.Send(data)
				last.Note, last.HTML = "", ""
			}
			if err != nil {
				return err
			}
			wait := followEvery
			if more {
				wait /= 10
			}
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(wait):
			}
		}
	})
}

func mayFollow(r request) error {
	needsReason, err := r.Session.NeedsReason(r.Ctx())
	if err := cmp.Or(err, errorOf(r.Session.Get(r.Ctx()))); err != nil {
		return err
	} else if needsReason {
		return r.NoContent(http.StatusForbidden)
	}
	return r.NoContent(http.StatusNoContent)
}

// pollFile says what has become of a sandbox that cannot be read, and waits for it.
func pollFile(ctx context.Context, r request, follower *preview.Follower, open preview.Reopener, path workspace.Path) (message followMessage, more bool, err error) {
	update, unread := follower.Poll(ctx, open)
	if errs.CodeOf(unread) == errs.CodeInternal {
		return message, false, cmp.Or(ctx.Err(), unread)
	}
	session, err := r.Session.Get(ctx)
	if err != nil {
		return message, false, err
	}
	var state, lines strings.Builder
	err = cmp.Or(templates.SessionBadge(session).Render(ctx, &state), templates.FollowedLines(session.Key, path, update.Lines).Render(r.linkContext(), &lines))
	message = followMessage{Note: update.Note, HTML: lines.String(), State: state.String(), Status: "Following · " + templates.Bytes(update.Size)}
	if unread != nil {
		message.Status, message.Over = templates.WhyNotFollowing(session, unread), session.IsEnded()
		if session.State() != fleet.SessionRunning && hasCheckpoints(ctx, r) {
			message.Away = templates.FileEndHref(r.linkContext(), session.Key, path)
		}
	}
	return message, update.More, err
}

func hasCheckpoints(ctx context.Context, r request) bool {
	saved, _ := r.Session.CheckpointPage(ctx, fleet.CheckpointsAll, db.Paging{Limit: 1}) // The next poll asks again.
	return len(saved.Items) > 0
}
