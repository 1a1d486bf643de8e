package fleet

import (
	"cmp"
	"context"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Holdings count what Sandboard keeps of some sessions.
type Holdings struct {
	Sessions     int   `json:"sessions"`
	Sandboxes    int   `json:"sandboxes"`
	Checkpoints  int   `json:"checkpoints"`
	StoredBytes  int64 `json:"stored_bytes"`
	Commands     int   `json:"commands"`
	Outputs      int   `json:"outputs"`
	Recordings   int   `json:"recordings"`
	Events       int   `json:"events"`
	AuditEntries int   `json:"audit_entries"`
}

// Plus returns the sum of two.
func (h Holdings) Plus(o Holdings) Holdings {
	return Holdings{
		h.Sessions + o.Sessions, h.Sandboxes + o.Sandboxes, h.Checkpoints + o.Checkpoints, h.StoredBytes + o.StoredBytes,
		h.Commands + o.Commands, h.Outputs + o.Outputs, h.Recordings + o.Recordings, h.Events + o.Events, h.AuditEntries + o.AuditEntries,
	}
}

// String lists what is deleted, which leaves out the sessions themselves and what is only blanked.
func (h Holdings) String() string {
	var parts []string
	add := func(n int, one, many, note string) {
		if n > 0 {
			parts = append(parts, english.Plural(n, one, many)+note)
		}
	}
	add(h.Sandboxes, "sandbox", "sandboxes", "")
	add(h.Checkpoints, "checkpoint", "", " ("+humanize.IBytes(uint64(max(h.StoredBytes, 0)))+")")
	add(h.Commands, "command line", "", "")
	add(h.Outputs, "output", "", "")
	add(h.Recordings, "recording", "", "")
	return cmp.Or(english.WordSeries(parts, "and"), "no files or commands")
}

// Erasure is what only an erase plan has.
type Erasure struct {
	// Found is counted at the preview, and Erased as each session goes.
	Found  Holdings `json:"found,omitzero"`
	Erased Holdings `json:"erased,omitzero"`
	// OfUser means that it selects by user, so a session that has since changed hands is skipped.
	OfUser bool `json:"of_user,omitzero"`
	// KeepsNames means that the user has other sessions, so the name stays where others mention it.
	KeepsNames bool `json:"keeps_names,omitzero"`
	// Compacted is when the database's own leftovers were removed, and Problem why that has failed so far.
	Compacted time.Time `json:"compacted,omitzero"`
	Problem   string    `json:"problem,omitzero"`
}

// Redacted stands where a name or a text was erased.
const Redacted = "[erased]"

const erasedPrefix = "erased-"

var erasedID = regexp.MustCompile(`^` + erasedPrefix + `[0-9a-f]{16}$`)

// Pseudonym replaces an erased session's key in what is kept. Whoever knows the id can work it out.
func (d Deployment) Pseudonym(key SessionKey) SessionKey {
	return SessionKey{Tenant: key.Tenant, ID: SessionID(erasedPrefix + d.Digest(key)[:16])}
}

// Erased reports whether the key is a pseudonym.
func (k SessionKey) Erased() bool { return erasedID.MatchString(string(k.ID)) }

// minName keeps a user named "a" from taking that word out of every reason.
const minName = 3

// Redactor takes users' names out of free text.
type Redactor struct{ patterns []*regexp.Regexp }

// NewRedactor matches whole names in any case, also as a query string spells them.
func NewRedactor(names []string) (r Redactor) {
	var spellings []string
	for _, name := range names {
		if name = strings.TrimSpace(name); utf8.RuneCountInString(name) >= minName {
			spellings = append(spellings, regexp.QuoteMeta(name), regexp.QuoteMeta(url.QueryEscape(name)))
		}
	}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(spellings))), 200) {
		pattern := regexp.MustCompile(`(?i)(^|[^\pL\pN])(?:` + strings.Join(some, "|") + `)($|[^\pL\pN])`)
		r.patterns = append(r.patterns, pattern)
	}
	return r
}

// IsZero reports whether it has no name to look for.
func (r Redactor) IsZero() bool { return len(r.patterns) == 0 }

// Redact replaces each name with [Redacted].
func (r Redactor) Redact(text string) string {
	for _, pattern := range r.patterns {
		// A match takes the character after it, which may be the one before the next.
		for range 2 {
			text = pattern.ReplaceAllString(text, "${1}"+Redacted+"${2}")
		}
	}
	return text
}

// Mentions are the names to take out of what was written about some tenants.
type Mentions struct {
	Redactor
	Tenants []Tenant
	// Spared sessions are on hold, or not selected.
	Spared []SessionKey
	// Erased has the tenants in which a session of each id goes.
	Erased map[SessionID][]Tenant
}

// RedactQuery is for the query of an export of the audit. An id may be a common word,
// so it is taken out only here, where it is known to name a session.
func (m Mentions) RedactQuery(query string) string {
	asked, _ := url.ParseQuery(query) // What cannot be parsed filtered nothing.
	params := strings.Split(query, "&")
	for i, param := range params {
		if one, _ := url.ParseQuery(param); m.erases(asked.Get("tenant"), one.Get("session")) {
			params[i] = "session=" + Redacted
		}
	}
	return m.Redact(strings.Join(params, "&"))
}

// erases takes a filter's fields. The session is an id or tenant/id, and no tenant means any.
func (m Mentions) erases(tenant, session string) bool {
	tenant, session = strings.TrimSpace(tenant), strings.TrimSpace(session)
	if of, id, both := strings.Cut(session, "/"); both {
		tenant, session = of, id
	}
	return slices.ContainsFunc(m.Erased[SessionID(session)], func(t Tenant) bool { return tenant == "" || t == Tenant(tenant) })
}

// TombstoneStore remembers erasures beside the checkpoints, where restoring the database does not undo that.
type TombstoneStore interface {
	WriteTombstone(ctx context.Context, deployment Deployment, key SessionKey, at time.Time) error
	// Tombstone returns when a session was erased, or zero.
	Tombstone(ctx context.Context, deployment Deployment, key SessionKey) (time.Time, error)
	Tombstones(ctx context.Context, deployment Deployment) (map[sandbox.Digest]bool, error)
}

// ErasureStore is what erasing needs of the [Store].
type ErasureStore interface {
	Holdings(ctx context.Context, key SessionKey) (Holdings, error)
	Forks(ctx context.Context, key SessionKey) ([]Session, error)
	// EndedSessions ended before the time given, the earliest first.
	EndedSessions(ctx context.Context, before time.Time) iter.Seq2[Session, error]
	// RedactMentions rewrites the reasons in events, the audit and plans.
	RedactMentions(ctx context.Context, mentions Mentions) error
	// RedactPlansOfErased removes what plans say of the sessions that have been erased since it last ran.
	RedactPlansOfErased(ctx context.Context) error
	// Compact removes deleted bytes from the database's own files. Writes may wait meanwhile.
	Compact(ctx context.Context) error
	// CompactSize is how many bytes that would rewrite.
	CompactSize(ctx context.Context) (int64, error)
}

// How the events of a fork and of its source begin, before the other's id.
const (
	ForkOf     = "as a fork of "
	ForkedInto = "into "
)

// WhyErased replaces what a plan's item said of its session.
const WhyErased = "Its session has been erased."

// Erased reports whether the item's session has been.
func (i PlanItem) Erased() bool { return i.Why == WhyErased }
