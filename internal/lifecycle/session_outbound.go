package lifecycle

import (
	"context"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
)

// sealOutbound comes before the transaction, since the key may have to be read. The session need not exist yet.
func (s *Sessions) sealOutbound(ctx context.Context, key fleet.SessionKey, req *fleet.OutboundRequest) (fleet.SessionOutbound, error) {
	if req == nil {
		return fleet.SessionOutbound{}, nil
	}
	session, err := s.db.SessionIfAny(ctx, key)
	if err != nil {
		return fleet.SessionOutbound{}, err
	}
	session.Key = key
	sealed, err := s.settings.Profiles().SealCredentials(session, req.Credentials)
	return fleet.SessionOutbound{Narrowing: req.Narrowing, Credentials: sealed}, err
}

// narrow refuses rules that would not hold, so that no caller relies on them.
func (s *Sessions) narrow(c *change, req fleet.OutboundRequest, own fleet.SessionOutbound) error {
	profile, err := s.settings.Profiles().Of(c.session)
	if err != nil {
		return err
	}
	prov, err := s.settings.Provider(c.NextProvider())
	if err != nil {
		return err
	}
	enforced := prov.Caps.NoInternet || profile.Outbound.On() && !prov.Caps.OpenNetwork
	if !enforced && (len(req.Deny) > 0 || len(req.Credentials) > 0) {
		return errs.Invalid("outbound rules cannot be enforced on provider %q, whose sandboxes have a network", prov.Name).
			WithRemedy("Use a profile with outbound.allow, on a provider that gives no network.")
	}
	if enforced {
		if err := req.CheckWithin(profile.Outbound); err != nil {
			return err
		}
	}
	c.session.Outbound = own
	return nil
}

// checkEnforceable keeps a session that a move or a tenant's rule has placed from getting around its rules.
func checkEnforceable(session fleet.Session, profile fleet.Profile, prov *settings.Provider) error {
	if prov.Caps.OpenNetwork && (profile.Outbound.On() || len(session.Outbound.Deny) > 0) {
		return errs.Errorf(errs.CodeConflict, "session %s has outbound rules, and provider %q gives its sandboxes a network", session.Key.ID, prov.Name).
			WithRemedy("Put the session on a provider that gives none.")
	}
	return nil
}

func (c *change) forgetSecrets() {
	c.session.Env = ""
	c.session.Outbound.Credentials = ""
}
