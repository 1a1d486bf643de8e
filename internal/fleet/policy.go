package fleet

import (
	"cmp"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Rules are the cleanup settings that a tenant may override. A zero PauseAfter,
// ReapAfter, KeepArchives or limit turns that rule off.
type Rules struct {
	OrphanGrace time.Duration
	// AutoReap lets policy reap orphans and duplicates once their grace is over.
	AutoReap     bool
	PauseAfter   time.Duration
	ReapAfter    time.Duration
	KeepArchives time.Duration
	// KeepOutput is how long the ends of a command's output are kept. Zero keeps none.
	KeepOutput time.Duration
	// CheckpointAfter is how long work must be quiet before an automatic checkpoint. Zero takes none.
	CheckpointAfter time.Duration
	// CheckpointBudget bounds the bytes of a session's automatic checkpoints, beyond
	// the size of the largest. Zero is no bound.
	CheckpointBudget int64
	// MaxLive caps a tenant's sandboxes, running or paused.
	MaxLive int
	// MaxLivePerUser caps those of each of its users. Sessions that name no user are not counted.
	MaxLivePerUser int
	// CreatesPerMinute is how fast it may ask each replica for new sandboxes. A minute's worth may come at once.
	CreatesPerMinute int
	// Profile is that of new sessions which name none.
	Profile ProfileName
	// Provider takes new sessions which name none, in place of the default provider.
	Provider sandbox.ProviderName
	// KeepEnded is how long after its end a session is erased. Zero keeps it for ever.
	KeepEnded time.Duration
	// TemplateImages are patterns of the images that builds may start from, besides those of the tenant's profiles.
	TemplateImages []string
	// TemplateWarm is the size of the pool of each of its latest templates.
	TemplateWarm int
}

// Brake stops an automatic pass that would delete more than Floor sandboxes
// and more than Share of the fleet.
type Brake struct {
	Floor int
	Share float64
}

// Policy is all that Sandboard does unasked.
type Policy struct {
	ScanEvery time.Duration
	Rules
	// Tenants holds complete rules for each tenant that overrides any.
	Tenants map[Tenant]Rules
	Brake   Brake
	// KeepEvents and KeepAudit are retention periods. Zero keeps for ever.
	KeepEvents time.Duration
	KeepAudit  time.Duration
}

// DefaultPolicy is the policy of a server with no configuration.
func DefaultPolicy() Policy {
	const day = 24 * time.Hour
	return Policy{
		ScanEvery: 30 * time.Second,
		Rules: Rules{
			OrphanGrace:  10 * time.Minute,
			AutoReap:     true,
			PauseAfter:   15 * time.Minute,
			ReapAfter:    7 * day,
			KeepArchives: 30 * day,
			KeepOutput:   7 * day,

			CheckpointAfter:  5 * time.Second,
			CheckpointBudget: 1 << 30,

			MaxLivePerUser:   100,
			CreatesPerMinute: 600,
		},
		Brake:      Brake{Floor: 10, Share: 0.25},
		KeepEvents: 90 * day,
		KeepAudit:  400 * day,
	}
}

// For returns the rules for a tenant.
func (p Policy) For(tenant Tenant) Rules {
	if rules, ok := p.Tenants[tenant]; ok {
		return rules
	}
	return p.Rules
}

// ReapableAt returns the end of a sandbox's grace, or zero if its class has none.
func (p Policy) ReapableAt(row Sandbox) time.Time {
	if row.Class != ClassOrphan && row.Class != ClassDuplicate {
		return time.Time{}
	}
	return row.ClassSince.Add(p.For(row.Session.Tenant).OrphanGrace)
}

// Expiry returns when a checkpoint will be deleted, or zero for not yet known. An
// automatic one may be thinned out sooner, and a hold keeps them all.
//
// The checkpoint that a session would be restored from never expires while the session
// has a sandbox. After that its time counts from the loss, when it came to be needed.
func (p Policy) Expiry(checkpoint Checkpoint, session Session) time.Time {
	keep := p.For(checkpoint.Session.Tenant).KeepArchives
	needed := session.RestoreFrom == checkpoint.ID
	isLiveFallback := needed && session.IsBound()
	if keep == 0 || checkpoint.Cause == CauseSnapshot || isLiveFallback {
		return time.Time{}
	}
	from := checkpoint.Created
	if needed && session.BindingAt.After(from) {
		from = session.BindingAt
	}
	if checkpoint.Name != "" && session.LastActive.After(from) {
		from = session.LastActive
	}
	return from.Add(keep)
}

// Trips reports whether deleting n sandboxes of a fleet is too many to do unasked.
func (b Brake) Trips(n, fleet int) bool {
	return n > b.Floor && float64(n) > b.Share*float64(fleet)
}

// Shortest returns the least value of a setting that is on for any tenant,
// or zero if it is off for all.
func (p Policy) Shortest(setting func(Rules) time.Duration) time.Duration {
	least := setting(p.Rules)
	for _, rules := range p.Tenants {
		if d := setting(rules); d > 0 {
			least = min(cmp.Or(least, d), d)
		}
	}
	return least
}

// ErasedAt returns when a session will be erased, or zero for never. A hold or a snapshot puts that off.
func (p Policy) ErasedAt(session Session) time.Time {
	if keep := p.For(session.Key.Tenant).KeepEnded; keep > 0 && session.IsEnded() {
		return session.Ended.Add(keep)
	}
	return time.Time{}
}
