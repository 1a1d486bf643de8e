package auth

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/fleet"
)

// Store is the database, as access control needs it. All state is there, so any
// replica can serve any request. A method that takes an [Entry] commits it to the
// audit with its change. A missing row is [fleet.ErrNoRecord].
type Store interface {
	// Credential finds one by its digest, expired or not.
	Credential(ctx context.Context, digest Digest) (Credential, error)
	CredentialByID(ctx context.Context, id ID) (Credential, error)
	// Credentials lists every token, and the links and sign-ins that have not
	// expired, newest first.
	Credentials(ctx context.Context, now time.Time) ([]Credential, error)
	// Standing returns those of ids that have not been deleted.
	Standing(ctx context.Context, ids []ID) ([]ID, error)
	// Issue also deletes the links and sign-ins that have expired.
	Issue(ctx context.Context, issue Issue) error
	TouchCredential(ctx context.Context, id ID, at time.Time, from string) error
	// Revoke deletes a credential, and audits what describe says of it.
	Revoke(ctx context.Context, id ID, describe func(Credential) (Entry, error)) error

	People(ctx context.Context) ([]Person, error)
	// RemovePerson deletes a person with their links and sign-ins.
	RemovePerson(ctx context.Context, name string, entry Entry) error

	// Reason is the one that a sign-in gave for opening a session's files.
	Reason(ctx context.Context, id ID, key fleet.SessionKey) (string, error)
	// PutReason takes the session and the reason from the entry.
	PutReason(ctx context.Context, id ID, entry Entry) error

	PutShare(ctx context.Context, share Share) error
	// Share finds one that has not expired, and whose maker's credential stands.
	Share(ctx context.Context, digest Digest, now time.Time) (Share, error)

	// LatestEntries returns the last few hundred of an actor's in a session.
	LatestEntries(ctx context.Context, key fleet.SessionKey, actor string) ([]Entry, error)
	// Record is durable when it returns nil.
	Record(ctx context.Context, entry Entry) error
}

// Issue is a new credential, with all that must commit together with it.
type Issue struct {
	Credential Credential
	// Spends is a link that is used up. If it is gone, nothing is issued.
	Spends ID
	// Person is set for a link or a sign-in. Their earlier links and sign-ins
	// that carry another grant are deleted. A zero SignedIn keeps the stored one.
	Person *Person
	Entry  Entry
}
