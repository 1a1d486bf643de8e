package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Action names what an audit entry records. A change to a session or a sandbox
// has the type of its event as its action.
type Action = fleet.EventType

// The actions that have no event.
const (
	FileViewed     Action = "file.viewed"
	FileFollowed   Action = "file.followed"
	FileDownloaded Action = "file.downloaded"
	FileShared     Action = "file.shared"
	OutputViewed   Action = "output.viewed"
	ErrorsViewed   Action = "errors.viewed"
	PortOpened     Action = "port.opened"
	ReasonGiven    Action = "reason.given"

	Refused        Action = "access.refused"
	SignedInAction Action = "signin.started"
	SignInRefused  Action = "signin.refused"
	SignedOut      Action = "signin.ended"
	SignInRevoked  Action = "signin.revoked"
	LinkCreated    Action = "link.created"
	LinkWithdrawn  Action = "link.withdrawn"
	TokenCreated   Action = "token.created"
	TokenRevoked   Action = "token.revoked"
	PersonRemoved  Action = "person.removed"
	AuditExported  Action = "audit.exported"
	KeyRotated     Action = "key.rotated"
	KeyRetired     Action = "key.retired"
)

// Looks are the actions by which a sandbox's contents reach someone.
func Looks() []Action {
	return []Action{FileViewed, FileFollowed, FileDownloaded, FileShared, OutputViewed, ErrorsViewed, PortOpened, fleet.EventTerminalOpened}
}

// AnyLook, in a [Filter], stands for all of [Looks].
const AnyLook Action = "looks"

// Actions lists all that the audit records, by name.
func Actions() []Action {
	changes := slices.DeleteFunc(fleet.EventTypes(), func(t Action) bool { return !fleet.Event{Type: t}.Audited() })
	return slices.Sorted(slices.Values(append(changes, FileViewed, FileFollowed, FileDownloaded, FileShared, OutputViewed, ErrorsViewed, PortOpened, ReasonGiven, Refused,
		SignedInAction, SignInRefused, SignedOut, SignInRevoked, LinkCreated, LinkWithdrawn, TokenCreated, TokenRevoked, PersonRemoved, KeyRotated, KeyRetired, AuditExported)))
}

// CodeReasonRequired refuses a person who has not said why they open a session's files.
const CodeReasonRequired errs.Code = "reason_required"

// Entry is one line of the audit. It is never changed, and only retention deletes it.
// It has an event's fields, with the action as its type.
type Entry = fleet.Event

// Filter narrows the audit. Zero fields match everything.
type Filter struct {
	Actor   string
	Tenant  fleet.Tenant
	Session fleet.SessionID
	Action  Action
	// Since is included, and Until is not.
	Since, Until time.Time
}

// Actions returns those that the filter keeps, or nil for all.
func (f Filter) Actions() []Action {
	switch f.Action {
	case "":
		return nil
	case AnyLook:
		return Looks()
	default:
		return []Action{f.Action}
	}
}

// Looker sums up one person's or token's looks at a session's files.
type Looker struct {
	Actor string
	Last  time.Time
	Count int
	// Reason is that of the latest look.
	Reason string
}

// Look is a request for contents: those of a file or a folder, a command's output, or a port.
type Look struct {
	Action  Action
	Session fleet.SessionKey
	Path    workspace.Path
	// Archive is empty for the live workspace.
	Archive fleet.CheckpointID
	// ComparedWith is the other side of a diff.
	ComparedWith fleet.CheckpointID
	Command      fleet.CommandID
	Port         uint16
	// Reason, if empty, is the one that the person gave earlier.
	Reason string
	// Part marks what a page loads by itself. It needs no entry of its own if the page has one.
	Part bool
}

func (s *Service) entry(by fleet.Actor, action Action, detail string) Entry {
	return Entry{Time: s.now(), Actor: by, Type: action, Detail: detail}
}

// Record audits something that p did or was refused, even if p has hung up.
func (s *Service) Record(ctx context.Context, p Principal, entry Entry) error {
	entry.Time, entry.Actor = s.now(), p.Actor()
	if err := s.store.Record(context.WithoutCancel(ctx), entry); err != nil {
		return fmt.Errorf("write the audit: %w", err)
	}
	return nil
}

// Check refuses p unless it holds a right.
func Check(p Principal, right Right) error {
	switch {
	case p.Can(right):
		return nil
	case p.IsZero():
		return errs.Errorf(errs.CodeUnauthorized, "you are not signed in").
			WithRemedy("Sign in, or send a token as Authorization: Bearer TOKEN.")
	case right == Manage:
		return errs.Errorf(errs.CodeForbidden, "only an admin of all tenants may %s", right).WithRemedy("Ask one to do it.")
	default:
		return errs.Errorf(errs.CodeForbidden, "the %s role may not %s", p.Role, right).
			WithRemedy("Ask an admin to do it, or for another role.")
	}
}

const liveFiles = "the live files"

// Admit decides whether p may have a file's contents. When it returns nil the
// audit's entry is durable, and the bytes may leave.
func (s *Service) Admit(ctx context.Context, p Principal, look Look) error {
	if !p.Scope.Has(look.Session.Tenant) {
		return fleet.SessionNotFound(look.Session)
	}
	if err := Check(p, ReadFiles); err != nil || p.Role == App {
		return err
	}
	reason, err := cleanReason(look.Reason)
	if err == nil && reason == "" {
		reason, err = s.reasonOf(ctx, p, look.Session)
	}
	if err != nil {
		return err
	}
	if look.Part {
		if covered, err := s.covered(ctx, p, look, reason); covered || err != nil {
			return err
		}
	}
	entry := Entry{Type: look.Action, Session: look.Session, Path: look.Path, Command: look.Command, Reason: reason}
	if look.ComparedWith != "" {
		entry.Detail = fmt.Sprintf("a diff of checkpoint %s and %s", look.ComparedWith, cmp.Or(string(look.Archive), liveFiles))
	} else if look.Archive != "" {
		entry.Detail = "from archive " + string(look.Archive)
	} else if look.Port != 0 {
		entry.Detail = fmt.Sprint(look.Port)
	}
	return s.Record(ctx, p, entry)
}

// NeedsReason reports whether p must say why before opening a session's files.
func (s *Service) NeedsReason(ctx context.Context, p Principal, key fleet.SessionKey) (bool, error) {
	_, err := s.reasonOf(ctx, p, key)
	if errs.CodeOf(err) == CodeReasonRequired {
		return p.Can(ReadFiles), nil
	}
	return false, err
}

// Reason is the one that p's looks at a session are audited under, or "".
func (s *Service) Reason(ctx context.Context, p Principal, key fleet.SessionKey) (string, error) {
	reason, err := s.reasonOf(ctx, p, key)
	if errs.CodeOf(err) == CodeReasonRequired {
		return "", nil
	}
	return reason, err
}

func (s *Service) reasonOf(ctx context.Context, p Principal, key fleet.SessionKey) (string, error) {
	if !s.rules.Load().RequireReason || !p.IsPerson() && !p.Assistant {
		return "", nil
	}
	if !p.IsPerson() {
		return "", errs.Errorf(CodeReasonRequired, "a reason is required before you read a customer's content").
			WithRemedy("Ask the person whom you help for one, such as a ticket number, and send it as reason.")
	}
	reason, err := s.store.Reason(ctx, p.Credential, key)
	if errors.Is(err, fleet.ErrNoRecord) {
		return "", errs.Errorf(CodeReasonRequired, "a reason is required before you open this session's files").
			WithRemedy("Open the session's files page, and give one such as a ticket number.")
	}
	return reason, err
}

// GiveReason opens a session's files to a person for the rest of their sign-in, in
// place of any reason that they gave before.
func (s *Service) GiveReason(ctx context.Context, p Principal, key fleet.SessionKey, reason string) error {
	reason, err := cleanReason(reason)
	switch {
	case err != nil:
		return err
	case reason == "":
		return errs.Invalid("reason is required").WithRemedy("Give a ticket number, or a few words.").At("reason")
	case !p.IsPerson():
		return errs.Invalid("a token gives its reason with each read, in the reason parameter")
	}
	entry := s.entry(p.Actor(), ReasonGiven, "")
	entry.Session, entry.Reason = key, reason
	return s.store.PutReason(ctx, p.Credential, entry)
}

func cleanReason(reason string) (string, error) {
	switch n := utf8.RuneCountInString(reason); {
	case n > fleet.MaxReasonLength:
		return "", errs.Invalid("reason is %d characters long; the limit is %d", n, fleet.MaxReasonLength).At("reason")
	case !utf8.ValidString(reason) || strings.ContainsRune(reason, 0):
		return "", errs.Invalid("reason must be UTF-8 text with no NUL").At("reason")
	}
	return strings.TrimSpace(reason), nil
}
