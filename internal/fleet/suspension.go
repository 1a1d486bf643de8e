package fleet

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
)

// SuspensionID names a suspension.
type SuspensionID string

// MaxSuspensions bounds those in force for one tenant.
const MaxSuspensions = 10_000

// Suspect is whom a suspension stops: one session of a tenant, one of its users, or else all of it.
type Suspect struct {
	Tenant  Tenant    `json:"tenant,omitzero"`
	User    string    `json:"user,omitzero"`
	Session SessionID `json:"session,omitzero"`
}

// Check refuses a suspect that could be read in two ways.
func (s Suspect) Check() error {
	switch {
	case s.Tenant == "":
		return errs.Invalid("tenant is required").At("tenant")
	case s.User != "" && s.Session != "":
		return errs.Invalid("name a user or a session, not both").At("user")
	case s.User != "" && strings.TrimSpace(s.User) == "":
		return errs.Invalid("user is blank").WithRemedy("Leave it out to suspend the whole tenant.").At("user")
	}
	_, err := ParseSessionKey(string(s.Tenant), string(cmp.Or(s.Session, "any")))
	return cmp.Or(err, SessionDetails{User: &s.User}.Check())
}

// Is ignores the letter case of a user, as a suspension does.
func (s Suspect) Is(other Suspect) bool {
	return s.Tenant == other.Tenant && s.Session == other.Session && strings.EqualFold(s.User, other.User)
}

func (s Suspect) String() string {
	switch {
	case s.Session != "":
		return "session " + string(s.Session)
	case s.User != "":
		return "user " + s.User
	}
	return "tenant " + string(s.Tenant)
}

// Suspension refuses all of a suspect's work until it is lifted. It is a stored format.
type Suspension struct {
	ID SuspensionID `json:"id"`
	Suspect
	Reason string    `json:"reason,omitzero"`
	By     string    `json:"by,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	// Lifted ones keep only their id, so that an older copy stays lifted.
	Lifted bool `json:"lifted,omitzero"`
}

// SuspensionStore keeps a copy of each deployment's suspensions, where restoring the database does not take them back.
type SuspensionStore interface {
	ReadSuspensions(ctx context.Context, deployment Deployment) ([]Suspension, error)
	WriteSuspensions(ctx context.Context, deployment Deployment, all []Suspension) error
}

// IsSuspended reports whether a suspension covers the session.
func (s Session) IsSuspended() bool { return s.Suspension != "" }

// CheckWork refuses a session that cannot be given work now.
func (s Session) CheckWork() error {
	if err := s.CheckUsable(); err != nil || !s.IsSuspended() {
		return err
	}
	return Suspended(s.Key)
}

// Kept reports whether a hold or a suspension stops all cleanup of the session.
func (s Session) Kept(now time.Time) bool { return s.Hold.Active(now) || s.IsSuspended() }

// KeptFrom is [Session.Kept] for one sandbox. An admin may still reclaim what is only suspended.
func (s Session) KeptFrom(loss Loss, now time.Time) bool {
	return s.Hold.Active(now) || s.IsSuspended() && loss != LossReclaimed
}

// Suspended leaves the reason out, since backends show errors to their users.
func Suspended(key SessionKey) error {
	return errs.Errorf(errs.CodeSuspended, "session %s is suspended", key.ID).
		WithRemedy("An admin can lift the suspension.")
}
