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

// A live page's socket carries no data. It nudges the page, which then fetches
// its own URL again, so what it shows passes the same guard as on its first load.
const (
	// nudgesPerSecond is shared by all sockets. It bounds what open pages cost,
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
	turns := rate.NewLimiter(nudgesPerSecond, nudgesPerSecond)
	s.get("/live", auth.See, func(c *call) error {
		session := lifecycle.SessionKey{Tenant: lifecycle.Tenant(c.QueryParam("tenant")), ID: lifecycle.SessionID(c.QueryParam("session"))}
		seen := s.hub.latest()
		stale := c.QueryParam("after") != strconv.FormatInt(seen, 10)
		return s.serveSocket(c, func(ctx context.Context, sock *socket) error {
			for ; ; stale = false {
				if !stale {
					if err := s.awaitChange(ctx, c.who.Scope, session, seen); err != nil {
						return err
					}
				}
				if err := turns.Wait(ctx); err != nil {
					return err
				}
				seen = s.hub.latest()
				if err := sock.send(nudge); err != nil {
					return err
				}
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(nudgeGap):
				}
			}
		})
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
