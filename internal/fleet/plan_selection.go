package fleet

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Selection narrows a plan. Every field that is set must match. A list that is
// empty but not nil is refused, lest "nothing ticked" mean "everything".
type Selection struct {
	Tenant     Tenant
	Provider   sandbox.ProviderName
	Class      Class
	SandboxIDs []sandbox.ID
	Sessions   []SessionKey
	// User is matched whole, in any case. Only an erasure takes it.
	User string
	// Matching selects the sessions that a search finds at the time of the preview.
	Matching *SessionFilter
}

// Summary describes the selection for a person, without the user's name.
func (sel Selection) Summary() string {
	var parts []string
	add := func(set bool, text string) {
		if set {
			parts = append(parts, text)
		}
	}
	add(sel.SandboxIDs != nil, english.Plural(len(sel.SandboxIDs), "chosen sandbox", "chosen sandboxes"))
	add(sel.Sessions != nil, english.Plural(len(sel.Sessions), "chosen session", ""))
	add(sel.User != "", "one user") // The plan outlives the name.
	add(sel.Class != "", "class "+string(sel.Class))
	add(sel.Tenant != "", "tenant "+string(sel.Tenant))
	add(sel.Provider != "", "provider "+string(sel.Provider))
	if m := sel.Matching; m != nil {
		add(m.State != "", string(m.State)+" sessions")
		add(m.Failed, "sessions whose last turn failed")
		add(m.Text != "", fmt.Sprintf("sessions matching %q", m.Text))
		add(m.Tenant != "", "tenant "+string(m.Tenant))
		add(m.Provider != "", "provider "+string(m.Provider))
	}
	add(len(parts) == 0, "all sandboxes")
	return strings.Join(parts, ", ")
}

var searchInSummary = regexp.MustCompile(`sessions matching "(?:[^"\\]|\\.)*"`)

// WithoutSearch takes the text that was searched for out of a [Selection.Summary].
func WithoutSearch(summary string) string {
	return searchInSummary.ReplaceAllLiteralString(summary, "sessions matching "+Redacted)
}
