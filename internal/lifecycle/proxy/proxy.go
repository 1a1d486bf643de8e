// Package proxy carries sandboxes' outbound connections, as far as their rules allow, and adds their credentials.
// A sandbox has no network of its own, so this is its only way out. All that comes from it may be hostile.
package proxy

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/outbound"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// TendEvery is how often open connections are held against the rules again, and their counts stored.
const TendEvery = time.Second

// Network is the server's own way out.
type Network struct {
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// Roots vouch for the hosts that get a credential. Nil means the system's.
	Roots *x509.CertPool
}

func systemNetwork() Network {
	return Network{
		Resolve: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
		Dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.String())
		},
	}
}

// Proxy serves the sandboxes that this replica can reach. Each replica has one, and any may get a connection.
type Proxy struct {
	db       *lifecycle.DB
	settings *settings.Current
	jobs     *background.Runner
	now      func() time.Time
	// Network may be replaced before the first command.
	Network Network

	authority authority
	tally     tally

	mu       sync.Mutex
	carriers map[sandbox.Ref]*carrier
	open     map[*upstream]bool
}

// New returns the proxy of an engine.
func New(core *lifecycle.Core) *Proxy {
	return &Proxy{
		db:        core.DB,
		settings:  core.Settings,
		jobs:      core.Jobs,
		now:       core.Now,
		Network:   systemNetwork(),
		authority: authority{deployment: core.Deployment, sealer: core.Settings.Sealer},
		carriers:  map[sandbox.Ref]*carrier{},
		open:      map[*upstream]bool{},
	}
}

// For returns what a process of a profile is started with. It is nil where the profile allows nothing.
func (p *Proxy) For(profile fleet.Profile) (*process.Outbound, error) {
	if !profile.Outbound.On() {
		return nil, nil //nolint:nilnil // There is no way out.
	}
	certificate, err := p.authority.certificatePEM()
	return &process.Outbound{Authority: certificate}, err
}

// source is a sandbox that makes connections.
type source struct {
	// session is zero for a spare.
	session fleet.SessionKey
	sandbox sandbox.Ref
}

// identify finds the session of a spare that has been taken since its connections were first carried.
func (p *Proxy) identify(ctx context.Context, from source) source {
	if from.session.IsZero() {
		row, _ := p.db.Sandbox(ctx, from.sandbox) // Without a row it has only what a spare's record allows.
		from.session = row.Session
	}
	return from
}

// policyOfSpare allows a profile's own rules, until the sandbox is taken or given up.
func (p *Proxy) policyOfSpare(ctx context.Context, ref sandbox.Ref) (outbound.Policy, outbound.Refusal, error) {
	spare, err := p.db.SpareAt(ctx, ref)
	if err != nil && !errors.Is(err, fleet.ErrNoRecord) {
		return outbound.Policy{}, "", err
	}
	if spare.State != fleet.SpareMaking && spare.State != fleet.SpareWaiting {
		return outbound.Policy{}, outbound.RefusedAsStopped, nil
	}
	policy, err := p.settings.Profiles().Outbound(fleet.Session{Profile: spare.Profile})
	return policy, "", err
}

// policyOf reads the rules as they are now, so that a reload, a narrowing or a suspension holds at once.
func (p *Proxy) policyOf(ctx context.Context, from source) (outbound.Policy, outbound.Refusal, error) {
	if from = p.identify(ctx, from); from.session.IsZero() {
		return p.policyOfSpare(ctx, from.sandbox)
	}
	session, err := p.db.SessionIfAny(ctx, from.session)
	if err != nil {
		return outbound.Policy{}, "", err
	}
	if session.Move.UnderWay() && session.Move.Target() == from.sandbox {
		session.Profile = session.Move.To.Profile // Its setup runs there before the switch.
	} else if session.Binding() != from.sandbox {
		return outbound.Policy{}, outbound.RefusedAsStopped, nil
	}
	if session.CheckWork() != nil {
		return outbound.Policy{}, outbound.RefusedAsStopped, nil //nolint:nilerr // It is a refusal.
	}
	policy, err := p.settings.Profiles().Outbound(session)
	return policy, "", err
}

// Tend cuts the connections that are no longer allowed, and stores what has been counted.
func (p *Proxy) Tend(ctx context.Context) error {
	bySource := map[source][]*upstream{}
	p.mu.Lock()
	for conn := range p.open {
		bySource[conn.from] = append(bySource[conn.from], conn)
	}
	p.mu.Unlock()
	var failures []error
	for from, conns := range bySource {
		policy, refusal, err := p.policyOf(ctx, from)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		for _, conn := range conns {
			conn.report()
			if refusal != "" || policy.Check(conn.target, conn.address) != "" {
				conn.cut()
			}
		}
	}
	for _, key := range p.tally.sessions() {
		failures = append(failures, p.Store(ctx, key))
	}
	return errors.Join(failures...)
}

// Store writes what this replica has counted for a session.
func (p *Proxy) Store(ctx context.Context, key fleet.SessionKey) error {
	return p.tally.drain(key, func(contacts []fleet.Contact) error { return p.db.AddContacts(ctx, key, contacts) })
}
