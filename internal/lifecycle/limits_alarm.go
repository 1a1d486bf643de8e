package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// A spell of refusals raises an alarm once it has this many, or has lasted this long. A pause as long ends it.
const (
	alarmingRefusals = 10
	alarmingSpell    = time.Minute
)

// spell is a run of refusals.
type spell struct {
	first, last, recorded time.Time
	count                 int
}

// add reports whether the alarm is to be recorded now.
func (s *spell) add(now time.Time) bool {
	if now.Sub(s.last) > alarmingSpell {
		*s = spell{first: now}
	}
	s.last = now
	s.count++
	lasts := s.count >= alarmingRefusals || now.Sub(s.first) >= alarmingSpell
	if !lasts || now.Sub(s.recorded) < alarmingSpell {
		return false
	}
	s.recorded = now
	return true
}

// noteRefusal comes after the change that was refused, since that was undone. It ignores any other error.
func (l *limits) noteRefusal(ctx context.Context, tenant fleet.Tenant, err error) {
	refusal, ok := errors.AsType[limitError](err)
	if !ok {
		return
	}
	l.mu.Lock()
	refusals := &l.of(tenant).refusals
	due := refusals.add(l.db.now())
	since := refusals.first
	l.mu.Unlock()
	if due {
		// The next refusals record it if this fails.
		_, _ = l.db.commit(context.WithoutCancel(ctx), fleet.SessionKey{}, byScan(), func(c *change) error {
			c.raiseLimitAlarm(tenant, fleet.LimitAlarm{Limit: refusal.limit, Since: since, Last: c.now})
			return nil
		})
	}
}

func (c *change) raiseLimitAlarm(tenant fleet.Tenant, alarm fleet.LimitAlarm) {
	in := c.Installation()
	in.Limited = in.LimitedIn(fleet.AllTenants(), c.now)
	if old, stands := in.Limited[tenant]; stands {
		alarm.Since = old.Since
	} else {
		c.Emit(fleet.Event{Type: fleet.EventTenantLimited, Session: fleet.SessionKey{Tenant: tenant}, Detail: "its limit is " + string(alarm.Limit)})
	}
	in.Limited[tenant] = alarm
	c.PutInstallation(in)
}
