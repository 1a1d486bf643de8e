package app

import (
	"context"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
)

// Contacts returns the hosts that the session has asked for. They say as much as command lines do.
func (s Session) Contacts(ctx context.Context) (fleet.Contacts, error) {
	return with(s, auth.SeeCommands, func() (fleet.Contacts, error) {
		if _, err := s.engine().Sessions.Get(ctx, s.key); err != nil {
			return nil, err
		}
		_ = s.engine().Proxy.Store(ctx, s.key) // What is stored already can still be shown.
		return s.caller.app.db.Contacts(ctx, s.key)
	})
}
