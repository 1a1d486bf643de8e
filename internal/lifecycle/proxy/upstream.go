package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/outbound"
)

const (
	// dialTimeout covers the lookup and all of a name's addresses, and eachAddress one of several.
	dialTimeout = 30 * time.Second
	eachAddress = 5 * time.Second
)

// upstream is a connection that the rules have allowed.
type upstream struct {
	net.Conn
	proxy   *Proxy
	from    source
	target  outbound.Target
	address netip.Addr
	// near is the program's side.
	near net.Conn
	// unreported counts bytes in both directions.
	unreported atomic.Int64
}

func (u *upstream) Read(data []byte) (int, error) {
	n, err := u.Conn.Read(data)
	u.unreported.Add(int64(n))
	return n, err
}

func (u *upstream) Write(data []byte) (int, error) {
	n, err := u.Conn.Write(data)
	u.unreported.Add(int64(n))
	return n, err
}

func (u *upstream) report() {
	if bytes := u.unreported.Swap(0); bytes > 0 {
		u.proxy.tally.add(u.from.session, fleet.Contact{Target: u.target, Bytes: bytes, Last: u.proxy.now()})
	}
}

func (u *upstream) Close() error {
	u.proxy.mu.Lock()
	delete(u.proxy.open, u)
	u.proxy.mu.Unlock()
	u.report()
	return u.Conn.Close()
}

// cut also drops what is on its way to the program.
func (u *upstream) cut() {
	_ = u.near.Close()
	_ = u.Close()
}

type refusedError struct {
	target  outbound.Target
	refusal outbound.Refusal
}

func (e refusedError) Error() string {
	return fmt.Sprintf("Sandboard refused %s, as %s", e.target, e.refusal.Why())
}

// refuse records a refusal while the program still waits, and so can be told from the others.
func (c *client) refuse(ctx context.Context, target outbound.Target, refusal outbound.Refusal) error {
	ctx, cancel := context.WithTimeout(ctx, eachAddress)
	defer cancel()
	contact := fleet.Contact{Target: target, Refusal: refusal, Count: 1, Last: c.proxy.now()}
	if step := fleet.StepID(c.conn.Origin(ctx)); step.WellFormed() {
		contact.Step = step
	}
	c.proxy.tally.add(c.from.session, contact)
	return refusedError{target, refusal}
}

// checkName returns the rules as they are now, or records that they refuse the target.
func (c *client) checkName(ctx context.Context, target outbound.Target) (outbound.Policy, error) {
	policy, stopped, err := c.proxy.policyOf(ctx, c.from)
	if err != nil {
		return policy, err
	}
	if refusal := cmp.Or(stopped, policy.CheckName(target)); refusal != "" {
		return policy, c.refuse(ctx, target, refusal)
	}
	return policy, nil
}

// dial resolves a name once, and connects to an address that it has checked. So a second answer cannot change where it goes.
func (c *client) dial(ctx context.Context, target outbound.Target) (*upstream, outbound.Policy, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	policy, err := c.checkName(ctx, target)
	if err != nil {
		return nil, policy, err
	}
	addresses, err := c.proxy.resolve(ctx, target)
	if err != nil {
		return nil, policy, err
	}
	var allowed []netip.Addr
	var refusal outbound.Refusal
	for _, address := range addresses {
		if refusal = policy.Check(target, address); refusal == "" {
			allowed = append(allowed, address.Unmap())
		}
	}
	if len(allowed) == 0 {
		return nil, policy, c.refuse(ctx, target, refusal)
	}
	far, err := c.connect(ctx, target, allowed)
	return far, policy, err
}

func (p *Proxy) resolve(ctx context.Context, target outbound.Target) ([]netip.Addr, error) {
	if address, ok := target.Address(); ok {
		return []netip.Addr{address}, nil
	}
	addresses, err := p.Network.Resolve(ctx, target.Host)
	if err != nil || len(addresses) == 0 {
		// The resolver's own words would name the server's network.
		return nil, errs.Errorf(errs.CodeNotFound, "the name %s was not found", target.Host)
	}
	return addresses, nil
}

func (c *client) connect(ctx context.Context, target outbound.Target, addresses []netip.Addr) (*upstream, error) {
	p := c.proxy
	p.tally.add(c.from.session, fleet.Contact{Target: target, Count: 1, Last: p.now()})
	for i, address := range addresses {
		patience := eachAddress
		if i == len(addresses)-1 {
			patience = dialTimeout
		}
		try, cancel := context.WithTimeout(ctx, patience)
		conn, err := p.Network.Dial(try, netip.AddrPortFrom(address, target.Port))
		cancel()
		if err != nil {
			continue
		}
		far := &upstream{Conn: conn, proxy: p, from: c.from, target: target, address: address, near: c.conn}
		p.mu.Lock()
		p.open[far] = true
		p.mu.Unlock()
		return far, nil
	}
	return nil, errs.Errorf(errs.CodeNotFound, "%s did not answer", target)
}

// explain returns what a program is told of a failure. It is one line, and says nothing of the server.
func explain(err error) (status int, why string) {
	if refused, ok := errors.AsType[refusedError](err); ok {
		return http.StatusForbidden, refused.Error()
	}
	if isUntrusted(err) {
		return http.StatusBadGateway, "Sandboard does not trust the host's certificate"
	}
	switch errs.CodeOf(err) { //nolint:exhaustive // No other is about the request.
	case errs.CodeInvalid:
		return http.StatusBadRequest, err.Error()
	case errs.CodeNotFound:
		return http.StatusBadGateway, err.Error()
	}
	return http.StatusBadGateway, "Sandboard could not carry the request"
}
