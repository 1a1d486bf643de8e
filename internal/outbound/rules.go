package outbound

import (
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandboard/sandboard/internal/errs"
)

// Rules are a profile's. With nothing to allow, its sandboxes have no way out.
type Rules struct {
	Allow       List
	Credentials []Credential
}

// On reports whether anything is allowed.
func (r Rules) On() bool { return len(r.Allow) > 0 }

// Overlaps reports whether the rules allow any of what an entry names.
func (r Rules) Overlaps(entry Entry) bool {
	return slices.ContainsFunc(r.Allow, func(allowed Entry) bool { return allowed.overlaps(entry) })
}

// Credential is a header that the server adds to each request to one host, over HTTPS. It is a stored format.
type Credential struct {
	Host   Entry  `json:"host"`
	Header string `json:"header"`
	Value  string `json:"value"`
}

// Limits on credentials.
const (
	MaxCredentials = 100
	MaxValueLength = 8 << 10
)

// framingHeaders say where a request goes and where it ends.
var framingHeaders = []string{"host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"}

// NewCredential never repeats the value in its error.
func NewCredential(host, header, value string) (Credential, error) {
	entry, err := ParseEntry(host)
	switch {
	case err != nil || !entry.IsOneHost():
		return Credential{}, errs.Invalid("a credential is for one name or address, and %.300q is not one", host)
	case !httpguts.ValidHeaderFieldName(header) || slices.Contains(framingHeaders, strings.ToLower(header)):
		return Credential{}, errs.Invalid("%.100q is not a header that can be set", header)
	case value == "" || len(value) > MaxValueLength || !httpguts.ValidHeaderFieldValue(value):
		return Credential{}, errs.Invalid("the value of %s for %s must be one line of 1 to %d bytes", header, host, MaxValueLength)
	}
	return Credential{Host: entry, Header: header, Value: value}, nil
}

// Narrowing is what a session gives up of its profile's rules: all in Deny that is not in Allow. It is a stored format.
type Narrowing struct {
	Allow List `json:"allow,omitempty"`
	Deny  List `json:"deny,omitempty"`
}

// Only gives up all but a list.
func Only(allow List) Narrowing { return Narrowing{Allow: allow, Deny: Everything()} }

// Equal reports whether both were written alike.
func (n Narrowing) Equal(other Narrowing) bool {
	return slices.Equal(n.Allow, other.Allow) && slices.Equal(n.Deny, other.Deny)
}

// CheckWithin refuses an entry that could have no effect, since its writer expects one.
func (n Narrowing) CheckWithin(rules Rules) error {
	for _, entry := range n.Allow {
		if !rules.Overlaps(entry) && !entry.isEverything() {
			return errs.Invalid("the session's profile does not allow %s, and a session can only narrow that", entry).
				WithRemedy("An admin can add it to the profile's outbound.allow.")
		}
	}
	return nil
}

// Refusal is why a connection is not made. The zero Refusal is none. It is a stored format.
type Refusal string

// The refusals.
const (
	RefusedByProfile Refusal = "profile"
	RefusedBySession Refusal = "session"
	RefusedAsPrivate Refusal = "private"
	// RefusedAsStopped is for a session that is suspended or has ended, or whose sandbox is no longer this one.
	RefusedAsStopped Refusal = "stopped"
)

var reasons = map[Refusal]string{
	RefusedByProfile: "the profile does not allow it",
	RefusedBySession: "the session's own list does not allow it",
	RefusedAsPrivate: "its address is private, and the profile does not name that address",
	RefusedAsStopped: "the session is suspended, or has given up this sandbox",
}

// Why completes the sentence "It was refused, as ...".
func (r Refusal) Why() string { return reasons[r] }

// Policy is all that decides for one session.
type Policy struct {
	Rules
	Narrowing Narrowing
}

// CheckName comes before a name is resolved, since even a lookup can carry data out.
func (p Policy) CheckName(target Target) Refusal {
	if !p.Allow.matches(target) {
		return RefusedByProfile
	}
	own := p.Narrowing
	mayBeAllowed := own.Allow.matches(target) || slices.ContainsFunc(own.Allow, Entry.isAddresses)
	if own.Deny.matches(target) && !mayBeAllowed {
		return RefusedBySession
	}
	return ""
}

// Check decides on a target at one of its addresses.
func (p Policy) Check(target Target, address netip.Addr) Refusal {
	address = address.Unmap()
	if refusal := p.CheckName(target); refusal != "" {
		return refusal
	}
	if !IsPublic(address) && !p.Allow.names(address, target.Port) {
		return RefusedAsPrivate
	}
	has := func(list List) bool { return list.matches(target) || list.names(address, target.Port) }
	if has(p.Narrowing.Deny) && !has(p.Narrowing.Allow) {
		return RefusedBySession
	}
	return ""
}

// CredentialsFor returns those that are added to requests to a target, of which a later one wins.
func (r Rules) CredentialsFor(target Target) (found []Credential) {
	for _, credential := range r.Credentials {
		if credential.Host.Matches(target) {
			found = append(found, credential)
		}
	}
	return found
}
