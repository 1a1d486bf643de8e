package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Limits on what describes a session.
const (
	MaxUserLength  = 320
	MaxTitleLength = 500
	MaxLabels      = 64
	MaxLabelLength = 1024
	// MaxHold bounds a hold, so that a forgotten one does not leak for ever.
	MaxHold = 366 * 24 * time.Hour
)

// Session returns a session, ended or not.
func (s *Service) Session(ctx context.Context, key SessionKey) (Session, error) {
	session, err := s.store.Session(ctx, key)
	if errors.Is(err, ErrNoRecord) {
		return Session{}, SessionNotFound(key)
	}
	return session, err
}

// PutSession creates a session or updates its details. It makes no sandbox.
func (s *Service) PutSession(ctx context.Context, key SessionKey, details SessionDetails, actor Actor) (session Session, created bool, err error) {
	if err := details.check(); err != nil {
		return Session{}, false, err
	}
	session, err = s.commit(ctx, s.store, key, Cause{Actor: actor}, func(c *change) error {
		if created = !c.known; created {
			c.open(s.preferred)
		}
		if err := c.usable(); err != nil {
			return err
		}
		before := c.session
		if err := s.moveSession(c, cmp.Or(details.Provider, before.Provider)); err != nil {
			return err
		}
		details.apply(&c.session)
		switch after := c.session; {
		case created:
			c.emit(Event{Type: EventSessionCreated})
		case before.User != after.User || before.Title != after.Title || before.Provider != after.Provider ||
			!maps.Equal(before.Labels, after.Labels):
			c.emit(Event{Type: EventSessionUpdated})
		}
		return nil
	})
	return session, created && err == nil, err
}

// open brings the change's session into being.
func (c *change) open(provider ProviderName) {
	c.known = true
	c.session.Provider, c.session.Created = provider, c.now
	c.touch(ActivityCreate)
}

func (s *Service) moveSession(c *change, to ProviderName) error {
	switch {
	case to == c.session.Provider:
		return nil
	case s.configured(to) == nil:
		return Invalid("provider %q is not configured", to).WithRemedy("Leave it out to use the default provider.")
	case c.session.IsBound() || c.session.Attempt != "":
		return Invalid("provider cannot change to %q: the session has a sandbox on %q", to, c.session.Provider).
			WithRemedy("Reclaim the sandbox first, then change the provider and restore its archive.")
	}
	c.session.Provider = to
	c.session.Epoch++ // A turn that is searching the old provider must start over.
	return nil
}

func (d SessionDetails) apply(session *Session) {
	if d.User != nil {
		session.User = *d.User
	}
	if d.Title != nil {
		session.Title = *d.Title
	}
	if d.Labels != nil {
		session.Labels = maps.Clone(d.Labels)
	}
}

func (d SessionDetails) check() error {
	var given Session
	d.apply(&given)
	if len(given.Labels) > MaxLabels {
		return Invalid("labels has %d entries; the limit is %d", len(given.Labels), MaxLabels)
	}
	for name, value := range given.Labels {
		if name == "" {
			return Invalid("labels may not have an empty name")
		}
		if err := cmp.Or(checkText("a name in labels", name, MaxIDLength), checkText("labels."+name, value, MaxLabelLength)); err != nil {
			return err
		}
	}
	return cmp.Or(checkText("user", given.User, MaxUserLength), checkText("title", given.Title, MaxTitleLength))
}

func checkText(field, text string, limit int) error {
	switch n := utf8.RuneCountInString(text); {
	case n > limit:
		return Invalid("%s is %d characters long; the limit is %d", field, n, limit)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return Invalid("%s must be UTF-8 text with no NUL", field)
	}
	return nil
}

// labelText makes a label from a provider, which nobody has checked, fit to store.
func labelText(text string, limit int) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
	return string(runes[:min(len(runes), limit)])
}

func (c Cause) check() error { return checkText("reason", c.Reason, MaxReasonLength) }

func (c Cause) requireReason() error {
	if strings.TrimSpace(c.Reason) == "" {
		return Invalid("reason is required").WithRemedy("Say why, for whoever reads the history later.")
	}
	return c.check()
}

// Hold stops all cleanup of a session, its sandboxes and its archives until a
// time. It replaces any earlier hold.
func (s *Service) Hold(ctx context.Context, key SessionKey, until time.Time, cause Cause) (Session, error) {
	if err := cause.requireReason(); err != nil {
		return Session{}, err
	}
	return s.commit(ctx, s.store, key, cause, func(c *change) error {
		switch {
		case !c.known:
			return SessionNotFound(key)
		case !until.After(c.now) || until.After(c.now.Add(MaxHold)):
			return Invalid("until must be in the future, and at most %.0f days away", MaxHold.Hours()/24)
		}
		c.session.Hold = Hold{Until: until, By: cause.Actor.Name, Reason: cause.Reason}
		c.emit(Event{Type: EventSessionHeld, Detail: "until " + stamp(until)})
		return nil
	})
}

// LiftHold ends a hold early. It does nothing if there is none.
func (s *Service) LiftHold(ctx context.Context, key SessionKey, cause Cause) (Session, error) {
	if err := cause.check(); err != nil {
		return Session{}, err
	}
	return s.commit(ctx, s.store, key, cause, func(c *change) error {
		if !c.known {
			return SessionNotFound(key)
		}
		if c.session.Hold.Active(c.now) {
			c.session.Hold = Hold{}
			c.emit(Event{Type: EventSessionHoldEnded})
		}
		return nil
	})
}

func sessionHeld(session Session) *Error {
	return Errorf(CodeSessionHeld, "session %s is on hold until %s", session.Key.ID, stamp(session.Hold.Until)).
		WithRemedy("Ask an admin to lift the hold.")
}
