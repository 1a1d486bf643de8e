package fleet

import (
	"cmp"
	"context"
	"iter"
	"regexp"
	"time"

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

// Plus returns the sum of two holdings.
func (h Holdings) Plus(o Holdings) Holdings {
	return Holdings{
		Sessions:     h.Sessions + o.Sessions,
		Sandboxes:    h.Sandboxes + o.Sandboxes,
		Checkpoints:  h.Checkpoints + o.Checkpoints,
		StoredBytes:  h.StoredBytes + o.StoredBytes,
		Commands:     h.Commands + o.Commands,
		Outputs:      h.Outputs + o.Outputs,
		Recordings:   h.Recordings + o.Recordings,
		Events:       h.Events + o.Events,
		AuditEntries: h.AuditEntries + o.AuditEntries,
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
	// User is that user. It is dropped once the erasure has looked again.
	User string `json:"user,omitzero"`
	// Open means that it selects all of a user or a tenant, so a later session is one that remains.
	Open  bool  `json:"open,omitzero"`
	Reach Reach `json:"reach,omitzero"`
	// KeepsNames means that the user has other sessions, so the name stays where others mention it.
	KeepsNames bool `json:"keeps_names,omitzero"`

	// Expected are the mentions that the preview found, and Mentions those that the erasure did.
	Expected Mentions `json:"expected,omitempty"`
	Mentions Mentions `json:"mentions,omitempty"`
	// Looked is when it looked again for what remains. Unchecked are sentences on where it could not.
	Looked    time.Time `json:"looked,omitzero"`
	Unchecked []string  `json:"unchecked,omitempty"`
	// Scrubbed is when the database's own leftovers were removed, which is the last step.
	Scrubbed time.Time `json:"compacted,omitzero"`
	// Problem is why the last steps have failed so far.
	Problem string `json:"problem,omitzero"`
}

// KnownMentions returns the mentions that the preview found, until the erasure has looked for itself.
func (e Erasure) KnownMentions() Mentions {
	if e.Looked.IsZero() {
		return e.Expected
	}
	return e.Mentions
}

const erasedPrefix = "erased-"

var erasedID = regexp.MustCompile(`^` + erasedPrefix + `[0-9a-f]{16}$`)

// Pseudonym replaces an erased session's key in what is kept. Whoever knows the id can work it out.
func (d Deployment) Pseudonym(key SessionKey) SessionKey {
	return SessionKey{Tenant: key.Tenant, ID: SessionID(erasedPrefix + d.Digest(key)[:16])}
}

// Erased reports whether the key is a pseudonym.
func (k SessionKey) Erased() bool { return erasedID.MatchString(string(k.ID)) }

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
	// EndedSessions yields the sessions that ended before the time given, the earliest first.
	EndedSessions(ctx context.Context, before time.Time) iter.Seq2[Session, error]
	// FindMentions searches every column that can hold people's text.
	FindMentions(ctx context.Context, search MentionSearch) (Findings, error)
	// RedactExports takes erased sessions' ids out of the queries of the audit's exports.
	RedactExports(ctx context.Context, ids ErasedIDs, reach Reach) error
	// RedactPlansOfErased removes what plans say of the sessions that have been erased since it last ran.
	RedactPlansOfErased(ctx context.Context) error
	// Scrub removes deleted bytes from the database's own files, while it stays in use.
	Scrub(ctx context.Context) error
}

// ForkOf and ForkedInto begin the details of the events of a fork and of its source. The other's id follows.
const (
	ForkOf     = "as a fork of "
	ForkedInto = "into "
)

// WhyErased replaces what a plan's item said of its session.
const WhyErased = "Its session has been erased."

// Erased reports whether the item's session has been erased.
func (i PlanItem) Erased() bool { return i.Session.Erased() }
