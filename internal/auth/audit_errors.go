package auth

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// oneSitting is how long one entry covers a person's lists of failures, which their pages fetch again and again.
const oneSitting = 10 * time.Minute

// sittings says when this replica last audited each look.
type sittings struct {
	mu    sync.Mutex
	began map[string]time.Time
}

func (s *sittings) has(look string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return now.Sub(s.began[look]) < oneSitting
}

func (s *sittings) add(look string, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.began == nil {
		s.began = map[string]time.Time{}
	}
	maps.DeleteFunc(s.began, func(_ string, began time.Time) bool { return now.Sub(began) >= oneSitting })
	s.began[look] = now
}

// maxTenantsAudited is how many tenants get an entry of their own for one look.
const maxTenantsAudited = 20

// ErrorsLook is a request for the texts of failures, which are of many sessions.
type ErrorsLook struct {
	Scope fleet.Scope
	// Group is empty for a list.
	Group fleet.GroupID
	// Reason, if empty, is the one that the person gave for the zero session.
	Reason string
}

// AdmitToErrors is like [Service.Admit].
func (s *Service) AdmitToErrors(ctx context.Context, p Principal, look ErrorsLook) error {
	if err := Check(p, ReadFiles); err != nil || p.Role == App {
		return err
	}
	reason, err := cleanReason(look.Reason)
	if err == nil && reason == "" {
		reason, err = s.reasonOf(ctx, p, fleet.SessionKey{})
	}
	if errs.CodeOf(err) == CodeReasonRequired && p.IsPerson() {
		return errs.Errorf(CodeReasonRequired, "a reason is required before you read customers' errors").
			WithRemedy("Give one on the Failures page.")
	}
	if err != nil {
		return err
	}
	sitting := fmt.Sprint(p.Credential, look, reason)
	if p.IsPerson() && s.sittings.has(sitting, s.now()) {
		return nil
	}
	tenants := look.Scope.Tenants
	if look.Scope.All || len(tenants) > maxTenantsAudited {
		tenants = []fleet.Tenant{""}
	}
	for _, tenant := range tenants {
		entry := Entry{Type: ErrorsViewed, Session: fleet.SessionKey{Tenant: tenant}, Detail: string(look.Group), Reason: reason}
		if err := s.Record(ctx, p, entry); err != nil {
			return err
		}
	}
	if p.IsPerson() {
		s.sittings.add(sitting, s.now())
	}
	return nil
}
