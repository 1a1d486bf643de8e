package fleet

import (
	"net/url"
	"slices"
	"strings"
)

// Reach is the text that an erasure may change.
type Reach struct {
	// All means every tenant's. Otherwise it is that of Tenants.
	All     bool     `json:"all,omitzero"`
	Tenants []Tenant `json:"tenants,omitempty"`
	// Shared adds what is no one tenant's, such as the reason for a reload.
	Shared bool `json:"shared,omitzero"`
}

// Scope returns the tenants.
func (r Reach) Scope() Scope { return Scope{All: r.All, Tenants: r.Tenants} }

// Within returns the part that a caller may change.
func (r Reach) Within(caller Scope) Reach {
	switch {
	case caller.All:
		return r
	case r.All:
		return Reach{Tenants: caller.Tenants}
	}
	outside := func(tenant Tenant) bool { return !caller.Has(tenant) }
	return Reach{Tenants: slices.DeleteFunc(slices.Clone(r.Tenants), outside)}
}

// Fate is what an erasure does about a mention of a name.
type Fate string

// The fates. A mention with any but the first remains.
const (
	// FateReplaced is the whole name, in text that can be changed.
	FateReplaced Fate = "replaced"
	// FateUnsure may be someone else's name, or a word.
	FateUnsure Fate = "unsure"
	// FateFixed is in an id, or in the record of what was done or who did it.
	FateFixed Fate = "fixed"
	// FateLabel is in the labels that a provider keeps with another session's sandbox.
	FateLabel Fate = "label"
	// FateStored is in the records of another session's checkpoints.
	FateStored Fate = "stored"
	// FateShared is in text that is no one tenant's, and so is out of the caller's reach.
	FateShared Fate = "shared"
	// FateCancelled would have been replaced, but the erasure was cancelled.
	FateCancelled Fate = "cancelled"
)

// Why says why a mention remains, and what would remove it.
func (f Fate) Why() string {
	switch f {
	case FateUnsure:
		return "It is part of a longer name or address, or is too short to tell, so it may mean someone else."
	case FateFixed:
		return "It is in an id, or in the record of what was done or who did it. Those are never rewritten."
	case FateLabel:
		return "A sandbox's labels cannot be changed. Reclaim or move the sandbox to remove them."
	case FateStored:
		return "A checkpoint's record cannot be changed. It goes when the session's checkpoints expire or are purged."
	case FateShared:
		return "This text is no one tenant's. An admin of all tenants can erase the name there."
	case FateCancelled:
		return "The erasure was cancelled."
	default:
		return ""
	}
}

// Mention counts the times that a name stands in one place, outside the erased sessions.
type Mention struct {
	// Place is a kind of record, such as "audit", and Field a part of it, such as "reason".
	Place string `json:"place"`
	Field string `json:"field"`
	// Tenant is empty for text that is no one tenant's. Session is empty if it is not about one.
	Tenant  Tenant    `json:"tenant,omitzero"`
	Session SessionID `json:"session,omitzero"`
	Fate    Fate      `json:"fate" enum:"replaced,unsure,fixed,label,stored,shared,cancelled"`
	Count   int       `json:"count"`
}

// Key returns the session, which may have no id.
func (m Mention) Key() SessionKey { return SessionKey{Tenant: m.Tenant, ID: m.Session} }

// Where names the place, such as "audit (reason) of acme/chat-1".
func (m Mention) Where() string {
	where := m.Place + " (" + m.Field + ")"
	switch {
	case m.Session != "":
		return where + " of " + m.Key().String()
	case m.Tenant != "":
		return where + " of tenant " + string(m.Tenant)
	}
	return where
}

// maxNamedMentions bounds the lines that name a session. Further mentions are counted by tenant.
const maxNamedMentions = 100

// Mentions have one line for each place and fate.
type Mentions []Mention

// Add counts more mentions. Only those that remain need to name their session.
func (all *Mentions) Add(more ...Mention) {
	for _, m := range more {
		if m.Count == 0 {
			continue
		}
		noRoom := all.index(m) < 0 && len(*all) >= maxNamedMentions
		if m.Fate == FateReplaced || noRoom {
			m.Session = ""
		}
		if i := all.index(m); i >= 0 {
			(*all)[i].Count += m.Count
		} else {
			*all = append(*all, m)
		}
	}
}

func (all Mentions) index(m Mention) int {
	return slices.IndexFunc(all, func(other Mention) bool {
		other.Count = m.Count
		return other == m
	})
}

// Replaced returns the mentions that are replaced.
func (all Mentions) Replaced() Mentions {
	return slices.DeleteFunc(slices.Clone(all), func(m Mention) bool { return m.Fate != FateReplaced })
}

// Remaining returns the mentions that are not replaced.
func (all Mentions) Remaining() Mentions {
	return slices.DeleteFunc(slices.Clone(all), func(m Mention) bool { return m.Fate == FateReplaced })
}

// Count sums the lines.
func (all Mentions) Count() (n int) {
	for _, m := range all {
		n += m.Count
	}
	return n
}

// MentionSearch asks for the mentions of some names.
type MentionSearch struct {
	Names Names
	Reach Reach
	// Plan is the erasure itself, and Skip are the users' own sessions. Neither is searched.
	Plan PlanID
	Skip map[SessionKey]bool
	// Replace carries out [FateReplaced]. Without it nothing changes.
	Replace bool
	// Rewritten is called in the transaction that has changed a session's own row.
	Rewritten func(tx Tx, before Session) error
}

// Findings are the result of a [MentionSearch].
type Findings struct {
	Mentions Mentions
	// Sessions are the sessions whose checkpoints may have a name in their records.
	Sessions map[SessionKey]bool
}

// ErasedIDs has the tenants in which a session of each id is erased.
type ErasedIDs map[SessionID][]Tenant

// RedactQuery takes erased ids out of the query of an export of the audit. An id may be a common word, so it is taken
// out only here, where it is known to name a session. A query with no tenant is shared text.
func (ids ErasedIDs) RedactQuery(query string, reach Reach) string {
	asked, _ := url.ParseQuery(query) // What cannot be parsed filtered nothing.
	params := strings.Split(query, "&")
	for i, param := range params {
		one, _ := url.ParseQuery(param)
		tenant := strings.TrimSpace(asked.Get("tenant"))
		id := strings.TrimSpace(one.Get("session"))
		if prefix, rest, found := strings.Cut(id, "/"); found {
			tenant = prefix
			id = rest
		}
		tenants := ids[SessionID(id)]
		erasedInSharedText := tenant == "" && reach.Shared && len(tenants) > 0
		if slices.Contains(tenants, Tenant(tenant)) || erasedInSharedText {
			params[i] = "session=" + Redacted
		}
	}
	return strings.Join(params, "&")
}
