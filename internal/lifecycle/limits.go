package lifecycle

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

// limits decides whether a tenant may have another sandbox. Caps are counted in the
// database, and hold across replicas. The rate is each replica's own.
type limits struct {
	db *DB

	mu      sync.Mutex
	tenants map[fleet.Tenant]*allowance
}

// allowance is what this replica knows of one tenant.
type allowance struct {
	creates *rate.Limiter
	// admitted are the sessions that have a place, and do not count in the database yet.
	admitted map[fleet.SessionID]*admission
	refusals spell
	queues   queues
}

type admission struct {
	user    string
	callers int
}

// of needs the lock.
func (l *limits) of(tenant fleet.Tenant) *allowance {
	if l.tenants == nil {
		l.tenants = map[fleet.Tenant]*allowance{}
	}
	if l.tenants[tenant] == nil {
		l.tenants[tenant] = &allowance{
			admitted: map[fleet.SessionID]*admission{},
			queues:   queues{asking: semaphore.NewWeighted(1), creating: semaphore.NewWeighted(1)},
		}
	}
	return l.tenants[tenant]
}

// Admit keeps a place for a session's next sandbox, so that a refusal comes before the session is made.
// The caller releases the place once it has resolved the session, or has failed to.
func (s *Sessions) Admit(ctx context.Context, key fleet.SessionKey, user *string) (release func(), err error) {
	queues := s.limits.queuesOf(key.Tenant)
	if err := queues.asking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	leave := func() {}
	isNew := false
	_, err = s.db.commit(ctx, key, fleet.BySystem(), func(c *change) (err error) {
		name := c.session.User
		if user != nil {
			name = *user
		}
		if err := c.checkNotSuspended(name); err != nil || takesNoPlace(c.session) {
			return err
		}
		isNew = true
		leave, err = s.limits.reserve(c, name)
		return err
	})
	queues.asking.Release(1)
	s.limits.noteRefusal(ctx, key.Tenant, err)
	if err == nil && isNew {
		err = queues.creating.Acquire(ctx, 1)
	}
	if err != nil {
		leave()
		return nil, err
	}
	if !isNew {
		return leave, nil
	}
	endTurn := sync.OnceFunc(func() { queues.creating.Release(1) })
	time.AfterFunc(longestTurn, endTurn)
	return func() {
		endTurn()
		leave()
	}, nil
}

// longestTurn covers a create's own work here. What is left after that is waiting for its provider.
const longestTurn = 25 * time.Millisecond

// queues keep a flood of one tenant's creates from filling the database's queue, which all commands wait in.
// There are two, so that a refusal waits for no create.
type queues struct{ asking, creating *semaphore.Weighted }

func (l *limits) queuesOf(tenant fleet.Tenant) queues {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.of(tenant).queues
}

// takesNoPlace reports whether the session counts already.
func takesNoPlace(session fleet.Session) bool { return session.IsBound() || session.Attempt != "" }

func (l *limits) reserve(c *change, user string) (release func(), _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := c.session.Key
	own := l.of(key.Tenant)
	place := own.admitted[key.ID]
	if place == nil {
		if err := own.admit(c, user); err != nil {
			return func() {}, err
		}
		place = &admission{user: user}
		own.admitted[key.ID] = place
	}
	place.callers++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if place.callers--; place.callers == 0 && own.admitted[key.ID] == place {
			delete(own.admitted, key.ID)
		}
	}, nil
}

// takePlace is for the change that begins a create.
func (l *limits) takePlace(c *change) error {
	if takesNoPlace(c.session) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.of(c.session.Key.Tenant)
	if own.admitted[c.session.Key.ID] == nil {
		return own.admit(c, c.session.User)
	}
	delete(own.admitted, c.session.Key.ID)
	return own.checkCaps(c, c.session.User) // Another replica may have taken the place.
}

// checkCaps is for a change that leads to a create.
func (l *limits) checkCaps(c *change) error {
	if takesNoPlace(c.session) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.of(c.session.Key.Tenant).checkCaps(c, c.session.User)
}

func (a *allowance) admit(c *change, user string) error {
	tenant := c.session.Key.Tenant
	perMinute := c.settings.Policy.For(tenant).CreatesPerMinute
	if err := a.checkCaps(c, user); err != nil || perMinute == 0 {
		return err
	}
	if a.creates == nil || a.creates.Burst() != perMinute {
		a.creates = rate.NewLimiter(rate.Limit(float64(perMinute)/time.Minute.Seconds()), perMinute)
	}
	if a.creates.AllowN(c.now, 1) {
		return nil
	}
	const format = "tenant %s asks for sandboxes too fast; its limit (%s) is %d"
	return refusedBy(fleet.LimitCreates, errs.Errorf(errs.CodeTenantLimit, format, tenant, fleet.LimitCreates, perMinute).
		WithRemedy("Try again shortly, or raise the limit."))
}

func (a *allowance) checkCaps(c *change, user string) error {
	const remedy = "End or reclaim one of its sessions, or raise the limit."
	tenant := c.session.Key.Tenant
	rules := c.settings.Policy.For(tenant)
	if rules.MaxLive > 0 {
		live, err := c.tx.LiveSessions(tenant)
		c.check(err)
		if live += len(a.admitted); live >= rules.MaxLive {
			const format = "tenant %s has %d live sandboxes; its limit (%s) is %d"
			return refusedBy(fleet.LimitLive, errs.Errorf(errs.CodeTenantLimit, format, tenant, live, fleet.LimitLive, rules.MaxLive).
				WithRemedy(remedy))
		}
	}
	if rules.MaxLivePerUser == 0 || user == "" {
		return nil
	}
	live, err := c.tx.LiveSessionsOf(tenant, user)
	for _, place := range a.admitted {
		if strings.EqualFold(place.user, user) {
			live++
		}
	}
	if err != nil || live < rules.MaxLivePerUser {
		return err
	}
	const format = "the session's user has %d live sandboxes; the limit (%s) is %d"
	return refusedBy(fleet.LimitLivePerUser, errs.Errorf(errs.CodeTenantLimit, format, live, fleet.LimitLivePerUser, rules.MaxLivePerUser).
		WithRemedy(remedy))
}

type limitError struct {
	error
	limit fleet.Limit
}

func (e limitError) Unwrap() error { return e.error }

func refusedBy(limit fleet.Limit, err error) error { return limitError{err, limit} }
