package fleet

import (
	"cmp"
	"maps"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// SessionDetails are what a caller may set on a session. A nil field, or an
// empty provider or profile, stays as it is.
type SessionDetails struct {
	User     *string
	Title    *string
	Provider sandbox.ProviderName
	Labels   sandbox.Labels
	Profile  ProfileName
	Env      map[string]string
	Outbound *OutboundRequest
}

// Limits on what describes a session.
const (
	MaxUserLength  = 320
	MaxTitleLength = 500
	MaxLabels      = 64
	MaxLabelLength = 1024
	// MaxHold bounds a hold, so that a forgotten one does not leak for ever.
	MaxHold = 366 * 24 * time.Hour
)

// Apply copies the user, the title and the labels to a session, where they are given.
func (d SessionDetails) Apply(session *Session) {
	if d.User != nil {
		session.User = *d.User
	}
	if d.Title != nil {
		session.Title = *d.Title
	}
	if d.Labels != nil {
		session.Labels = maps.Clone(d.Labels)
	}
}

// Check refuses details that are past a limit, or are not valid text.
func (d SessionDetails) Check() error {
	var given Session
	d.Apply(&given)
	if len(given.Labels) > MaxLabels {
		return errs.Invalid("labels has %d entries; the limit is %d", len(given.Labels), MaxLabels)
	}
	for name, value := range given.Labels {
		if name == "" {
			return errs.Invalid("labels may not have an empty name")
		}
		if err := CheckText("a name in labels", name, ident.MaxLength); err != nil {
			return err
		}
		if err := CheckText("labels."+name, value, MaxLabelLength); err != nil {
			return err
		}
	}
	return cmp.Or(
		CheckText("user", given.User, MaxUserLength),
		CheckText("title", given.Title, MaxTitleLength),
		sandbox.CheckEnv(d.Env),
	)
}

// CheckText refuses a field's text if it has more characters than the limit, is not UTF-8, or holds a NUL.
func CheckText(field, text string, limit int) error {
	switch n := utf8.RuneCountInString(text); {
	case n > limit:
		return errs.Invalid("%s is %d characters long; the limit is %d", field, n, limit).At(field)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return errs.Invalid("%s must be UTF-8 text with no NUL", field).At(field)
	}
	return nil
}

// Limits on waking a sandbox for a look.
const (
	DefaultWake = 15 * time.Minute
	MaxWake     = 4 * time.Hour
)
