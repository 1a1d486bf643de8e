package app

import (
	"strings"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// E2BID returns a session's id for E2B's clients, or "" if it has none. Only a program that
// may work in the session gets the key to its ports. People open a port by an audited link.
func (c Caller) E2BID(session fleet.Session) (fleet.E2BID, error) {
	if session.E2B.ID == "" || !c.Can(auth.Work) || c.IsPerson() {
		return session.E2B.ID, nil
	}
	return c.app.auth.KeyedE2BID(session.E2B.ID)
}

// withoutPortKey lets the id that an E2B client holds name its session, in a path or a search.
func (a *App) withoutPortKey(text string) string {
	if id := fleet.E2BID(strings.TrimSpace(text)); a.auth.HasPortKey(id) {
		return string(id.Stored())
	}
	return text
}
