package auth

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limits on failed attempts, for each address on each replica.
const (
	FailureBurst = 20
	FailureEvery = 6 * time.Second
	// maxAddresses bounds the table. Addresses that find it full share one allowance.
	maxAddresses = 10_000
)

// attempts limits how fast an address may fail to sign in.
type attempts struct {
	mu        sync.Mutex
	allowance map[netip.Prefix]*rate.Limiter
	swept     time.Time
	// proven have shown the admin's token, so a neighbour's failures do not lock them out.
	proven map[string]bool
}

// fail counts a failure, and reports whether it was within the limit.
func (a *attempts) fail(from string, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.limiter(from, now).AllowN(now, 1)
}

func (a *attempts) exhausted(from string, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.limiter(from, now).TokensAt(now) < 1
}

// pass reports whether a right guess from an address may be acknowledged.
func (a *attempts) pass(from string, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.proven[from] {
		return true
	}
	if a.limiter(from, now).TokensAt(now) < 1 {
		return false
	}
	if a.proven == nil || len(a.proven) >= maxAddresses {
		a.proven = map[string]bool{}
	}
	a.proven[from] = true
	return true
}

func (a *attempts) limiter(from string, now time.Time) *rate.Limiter {
	if a.allowance == nil {
		a.allowance = map[netip.Prefix]*rate.Limiter{}
	}
	if now.Sub(a.swept) >= time.Minute {
		a.swept = now
		for key, limiter := range a.allowance {
			if limiter.TokensAt(now) >= FailureBurst {
				delete(a.allowance, key)
			}
		}
	}
	key := network(from)
	if a.allowance[key] == nil && len(a.allowance) >= maxAddresses {
		key = netip.Prefix{}
	}
	if a.allowance[key] == nil {
		a.allowance[key] = rate.NewLimiter(rate.Every(FailureEvery), FailureBurst)
	}
	return a.allowance[key]
}

// network counts an IPv6 /64 as one address, because one machine holds all of it.
func network(from string) netip.Prefix {
	addr, _ := netip.ParseAddr(from)
	addr = addr.Unmap()
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return prefix
}
