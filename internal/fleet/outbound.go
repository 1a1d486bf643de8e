package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/outbound"
)

// SessionOutbound is what a session has changed of its profile's outbound rules. It is a stored format.
type SessionOutbound struct {
	outbound.Narrowing
	// Credentials are its own, beside its profile's.
	Credentials Sealed `json:"credentials,omitzero"`
}

// Equal reports whether both say the same.
func (o SessionOutbound) Equal(other SessionOutbound) bool {
	return o.Narrowing.Equal(other.Narrowing) && o.Credentials == other.Credentials
}

// OutboundRequest replaces a session's [SessionOutbound].
type OutboundRequest struct {
	outbound.Narrowing
	Credentials []outbound.Credential
}

// MaxContacts bounds what is kept of a session's allowed hosts, and again of its refusals. The latest stay.
const MaxContacts = 200

// Contact counts a session's connections to one host and port. It never has a path or a body.
type Contact struct {
	outbound.Target
	// Refusal is zero for those that were allowed. Step is the one that met it, if that is known.
	Refusal outbound.Refusal
	Step    StepID
	Count   int64
	// Bytes counts both directions.
	Bytes int64
	Last  time.Time
}

// Contacts are a session's, the latest first.
type Contacts []Contact

// RefusedIn returns the refusals that a step met.
func (all Contacts) RefusedIn(step StepID) (refused Contacts) {
	for _, contact := range all {
		if contact.Refusal != "" && contact.Step == step {
			refused = append(refused, contact)
		}
	}
	return refused
}

// ByHost adds up the refusals of different steps, and keeps the latest step of each.
func (all Contacts) ByHost() (sums Contacts) {
	type key struct {
		target  outbound.Target
		allowed bool
	}
	places := map[key]int{}
	for _, contact := range all {
		k := key{contact.Target, contact.Refusal == ""}
		if i, seen := places[k]; seen {
			sums[i].Count += contact.Count
			continue
		}
		places[k] = len(sums)
		sums = append(sums, contact)
	}
	return sums
}
