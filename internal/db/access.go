package db

import (
	"cmp"
	"context"
	"database/sql/driver"
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
)

var _ auth.Store = (*DB)(nil)

var credentials = &table[auth.Credential]{
	name:    "credentials",
	columns: "id, kind, digest, name, role, tenants, source, created, created_by, expires, last_used, last_from",
	fields: func(c *auth.Credential) []any {
		return []any{
			text(&c.ID), text(&c.Kind), text(&c.Digest), text(&c.Name), text(&c.Role), grantedTenants{&c.Grant}, text(&c.Source),
			asTime(&c.Created), text(&c.CreatedBy), asTime(&c.Expires), asTime(&c.LastUsed), text(&c.LastFrom),
		}
	},
}

var people = &table[auth.Person]{
	name: "people", key: "name",
	columns: "name, role, tenants, source, signed_in, subject",
	fields: func(p *auth.Person) []any {
		return []any{text(&p.Name), text(&p.Role), grantedTenants{&p.Grant}, text(&p.Source), asTime(&p.SignedIn), text(&p.Subject)}
	},
}

// grantedTenants is the column for a grant's tenants. It must follow the role's.
type grantedTenants struct{ grant *auth.Grant }

func (f grantedTenants) Value() (driver.Value, error) {
	return asJSON(new(f.grant.Tenants())).Value()
}

func (f grantedTenants) Scan(src any) (err error) {
	names := []string{} // Never nil, which would mean all.
	if err := asJSON(&names).Scan(src); err != nil {
		return err
	}
	*f.grant, err = auth.NewGrant(f.grant.Role, names)
	return err
}

// Credential implements [auth.Store].
func (d *DB) Credential(ctx context.Context, digest auth.Digest) (auth.Credential, error) {
	return credentials.one(d.reader(ctx), "WHERE digest = ?", digest)
}

// CredentialByID implements [auth.Store].
func (d *DB) CredentialByID(ctx context.Context, id auth.ID) (auth.Credential, error) {
	return credentials.one(d.reader(ctx), "WHERE id = ?", id)
}

// Credentials implements [auth.Store].
func (d *DB) Credentials(ctx context.Context, now time.Time) ([]auth.Credential, error) {
	return credentials.all(d.reader(ctx), "WHERE kind = ? OR expires > ? ORDER BY created DESC, id", auth.KindToken, now)
}

// Standing implements [auth.Store].
func (d *DB) Standing(ctx context.Context, ids []auth.ID) (standing []auth.ID, err error) {
	const perQuery = 64
	for some := range slices.Chunk(ids, perQuery) {
		// Padding keeps this to one prepared statement.
		wanted := among("id", slices.Concat(some, make([]auth.ID, perQuery-len(some))))
		found, err := scanAll(d.reader(ctx), "SELECT id FROM credentials"+wanted.text(), wanted.args,
			func(id *auth.ID) []any { return []any{text(id)} })
		if err != nil {
			return nil, err
		}
		standing = append(standing, found...)
	}
	return standing, nil
}

// Issue implements [auth.Store].
func (d *DB) Issue(ctx context.Context, issue auth.Issue) error {
	return d.write(ctx, func(t *tx) error {
		if issue.Spends != "" {
			if _, err := t.takeCredential(issue.Spends); err != nil {
				return err
			}
		}
		if err := t.deleteCredentials(where("kind <> 'token' AND expires <= ?", issue.Credential.Created)); err != nil {
			return err
		}
		if issue.Person != nil {
			if err := t.putPerson(*issue.Person); err != nil {
				return err
			}
		}
		// Each replica prints a link of its own, so only an invitation takes the place of earlier ones.
		if c := issue.Credential; c.Kind == auth.KindLink && c.Source == auth.SourceInvitation {
			if err := t.deleteCredentials(where("name = ? AND kind = ?", c.Name, c.Kind)); err != nil {
				return err
			}
		}
		if err := credentials.put(t, issue.Credential); err != nil {
			return err
		}
		return t.audit(issue.Entry)
	})
}

func (t *tx) putPerson(person auth.Person) error {
	before, err := people.one(t, "WHERE name = ?", person.Name)
	if _, err := present(err); err != nil {
		return err
	}
	if person.SignedIn.IsZero() {
		person.SignedIn = before.SignedIn
	}
	if person.Subject = cmp.Or(person.Subject, before.Subject); before.Subject != "" && person.Subject != before.Subject {
		return errs.Errorf(errs.CodeConflict, "another account has just taken the name %s", person.Name).WithRemedy("Sign in again.")
	}
	otherGrant := where("(role <> ? OR tenants <> ?)", person.Role, grantedTenants{&person.Grant})
	if err := t.deleteCredentials(ofPerson(person.Name).and(otherGrant)); err != nil {
		return err
	}
	return people.put(t, person)
}

func ofPerson(name string) clause { return where("name = ? AND kind <> 'token'", name) }

// takeCredential deletes a credential, and returns what it was.
func (t *tx) takeCredential(id auth.ID) (auth.Credential, error) {
	c, err := credentials.one(t, "WHERE id = ?", id)
	if err != nil {
		return c, err
	}
	return c, t.deleteCredentials(where("id = ?", id))
}

func (t *tx) deleteCredentials(which clause) error {
	if err := t.exec("DELETE FROM reasons WHERE credential IN (SELECT id FROM credentials"+which.text()+")", which.args...); err != nil {
		return err
	}
	return t.exec("DELETE FROM credentials"+which.text(), which.args...)
}

// TouchCredential implements [auth.Store].
func (d *DB) TouchCredential(ctx context.Context, id auth.ID, at time.Time, from string) error {
	return d.write(ctx, func(t *tx) error {
		return t.exec("UPDATE credentials SET last_used = ?, last_from = ? WHERE id = ?", at, from, id)
	})
}

// Revoke implements [auth.Store].
func (d *DB) Revoke(ctx context.Context, id auth.ID, describe func(auth.Credential) (auth.Entry, error)) error {
	return d.write(ctx, func(t *tx) error {
		c, err := t.takeCredential(id)
		if err != nil {
			return err
		}
		entry, err := describe(c)
		if err != nil {
			return err
		}
		return t.audit(entry)
	})
}

// People implements [auth.Store].
func (d *DB) People(ctx context.Context) ([]auth.Person, error) {
	return people.all(d.reader(ctx), "ORDER BY LOWER(name), name")
}

// RemovePerson implements [auth.Store].
func (d *DB) RemovePerson(ctx context.Context, name string, entry auth.Entry) error {
	return d.write(ctx, func(t *tx) error {
		switch n, err := t.affected("DELETE FROM people WHERE name = ?", name); {
		case err != nil:
			return err
		case n == 0:
			return fleet.ErrNoRecord
		}
		if err := t.deleteCredentials(ofPerson(name)); err != nil {
			return err
		}
		return t.audit(entry)
	})
}

// Reason implements [auth.Store].
func (d *DB) Reason(ctx context.Context, id auth.ID, key fleet.SessionKey) (reason string, err error) {
	err = scanOne(d.reader(ctx), "SELECT reason FROM reasons WHERE credential = ? AND tenant = ? AND session = ?",
		[]any{id, key.Tenant, key.ID}, text(&reason))
	return reason, err
}

// PutReason implements [auth.Store].
func (d *DB) PutReason(ctx context.Context, id auth.ID, entry auth.Entry) error {
	return d.write(ctx, func(t *tx) error {
		err := t.exec(`INSERT INTO reasons (credential, tenant, session, reason) VALUES (?, ?, ?, ?)
			ON CONFLICT (credential, tenant, session) DO UPDATE SET reason = excluded.reason`,
			id, entry.Session.Tenant, entry.Session.ID, entry.Reason)
		if err != nil {
			return err
		}
		return t.audit(entry)
	})
}
