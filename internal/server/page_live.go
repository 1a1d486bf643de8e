package server

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Other than the event feed's, a live page's socket carries no data. It nudges the
// page, which fetches its own URL again and so passes the same guard as at first.
const (
	// nudgesPerSecond is shared by many sockets. It bounds what open pages cost,
	// however many there are and however much happens: each just waits longer.
	nudgesPerSecond = 100
	// nudgeGap is the least time between two nudges of one page.
	nudgeGap = 500 * time.Millisecond
	// nudgeAnyway brings what changes with no event, such as a provider's latency.
	nudgeAnyway = 30 * time.Second
)

var nudge = []byte(`{"changed":true}`)

const seqKey = "seq"

// livePage registers a page that follows events. It notes the latest one before
// the handler reads anything, so that none falls between the page and its socket.
func (s *Server) livePage(path string, right auth.Right, h handler) {
	s.get(path, right, func(c *call) error {
		c.Set(seqKey, s.hub.latest())
		return h(c)
	})
}

func (s *Server) liveRoutes() {
	// A session's own pages never wait behind the lists, which every event changes.
	lists, sessions, rows := s.newNudger(), s.newNudger(), &feedRows{server: s}
	s.get("/live", auth.See, func(c *call) error {
		if c.QueryParam("feed") != "" {
			return s.serveFeed(c, rows, lists)
		}
		if id := field[lifecycle.SessionID](c, "session"); id != "" {
			return s.serveNudges(c, sessions, lifecycle.SessionKey{Tenant: field[lifecycle.Tenant](c, "tenant"), ID: id})
		}
		return s.serveNudges(c, lists, lifecycle.SessionKey{})
	})
}

// nudger shares a budget of nudges among sockets.
type nudger struct {
	hub   *hub
	turns *rate.Limiter
}

func (s *Server) newNudger() *nudger {
	return &nudger{s.hub, rate.NewLimiter(nudgesPerSecond, nudgesPerSecond)}
}

// nudge waits its turn, and returns the latest event that the page is sure to fetch.
func (n *nudger) nudge(ctx context.Context, sock *socket) (seen int64, err error) {
	if err := n.turns.Wait(ctx); err != nil {
		return 0, err
	}
	seen = n.hub.latest()
	return seen, sock.send(nudge)
}

func (s *Server) serveNudges(c *call, n *nudger, session lifecycle.SessionKey) error {
	seen := s.hub.latest()
	current := c.QueryParam("after") == strconv.FormatInt(seen, 10)
	return s.serveSocket(c, func(ctx context.Context, sock *socket) (err error) {
		if current {
			err = s.awaitChange(ctx, c.who.Scope, session, seen)
		}
		for err == nil {
			if seen, err = n.nudge(ctx, sock); err == nil {
				rest(ctx, nudgeGap)
				err = s.awaitChange(ctx, c.who.Scope, session, seen)
			}
		}
		return err
	})
}

// awaitChange returns at the next event of a session, or with a zero session at
// any event in scope, and at the latest after nudgeAnyway.
func (s *Server) awaitChange(ctx context.Context, scope lifecycle.Scope, session lifecycle.SessionKey, after int64) error {
	waiting, stop := context.WithTimeout(ctx, nudgeAnyway)
	defer stop()
	concerns := func(event lifecycle.Event) bool {
		return session.IsZero() || event.Session == session ||
			event.Type == lifecycle.EventProviderDown || event.Type == lifecycle.EventProviderUp
	}
	errChanged := errors.New("changed")
	err := s.hub.follow(waiting, scope, after, func(events []lifecycle.Event) error {
		if slices.ContainsFunc(events, concerns) {
			return errChanged
		}
		return nil
	})
	if errors.Is(err, errChanged) || waiting.Err() != nil {
		return ctx.Err()
	}
	return err
}
