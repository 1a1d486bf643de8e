package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
)

type (
	// ID names a credential, and is no secret.
	ID string
	// Secret is what a caller presents. It is shown once, and never stored.
	Secret string
	// Digest is what is stored in place of a secret.
	Digest string
)

// Digest needs no salt and no slow hash, because secrets are 128 random bits.
func (s Secret) Digest() Digest {
	sum := sha256.Sum256([]byte(s))
	return Digest(hex.EncodeToString(sum[:]))
}

// Kind is how a credential is presented. One kind never passes for another.
type Kind string

// The kinds of credential.
const (
	// KindToken is a bearer token.
	KindToken Kind = "token"
	// KindLink is a one-time link, which is exchanged for a sign-in.
	KindLink Kind = "link"
	// KindSignIn is a browser's cookie.
	KindSignIn Kind = "signin"
)

// Source is how a person came to be let in.
type Source string

// The sources.
const (
	SourceConsole    Source = "console"
	SourceInvitation Source = "invitation"
	SourceOIDC       Source = "oidc"
	SourceDemo       Source = "demo"
)

// Credential is the record of a token, a link or a sign-in.
type Credential struct {
	ID     ID
	Kind   Kind
	Digest Digest
	Name   string
	Grant
	// Source is empty for a token.
	Source    Source
	Created   time.Time
	CreatedBy string
	// Expires is zero for a token that never does.
	Expires time.Time
	// LastUsed and LastFrom are brought up to date once a minute.
	LastUsed time.Time
	LastFrom string
}

// Expired reports whether the credential has run out at now.
func (c Credential) Expired(now time.Time) bool { return !c.Expires.IsZero() && !now.Before(c.Expires) }

// Person is someone who was invited or has signed in.
type Person struct {
	Name string
	// Subject is their account at the identity provider, once they have used it.
	Subject string
	Grant
	Source Source
	// SignedIn is their latest sign-in, and zero before the first.
	SignedIn time.Time
}

// secretPrefix lets a scanner for leaked keys know one.
const secretPrefix = "sandboard_"

func newSecret(kind Kind) Secret {
	return Secret(secretPrefix + string(kind) + "_" + strings.ToLower(rand.Text()))
}

// mint completes c with an id and a secret.
func (c Credential) mint(now time.Time) (Credential, Secret) {
	secret := newSecret(c.Kind)
	return c.withSecret(secret, now), secret
}

func (c Credential) withSecret(secret Secret, now time.Time) Credential {
	c.ID, c.Digest, c.Created = ident.New[ID](string(c.Kind[:1])+"-"), secret.Digest(), now
	return c
}

func (c Credential) principal(from string) Principal {
	return Principal{Name: c.Name, Grant: c.Grant, Kind: c.Kind, Credential: c.ID, Expires: c.Expires, From: from}
}

// MaxNameLength bounds the name of a person or a token.
const MaxNameLength = 320

// checkName keeps out names that would mislead whoever reads the audit.
func checkName(name string) error {
	switch n := utf8.RuneCountInString(name); {
	case n == 0:
		return errs.Invalid("name is required").WithRemedy("History and the audit show it beside all that is done.").At("name")
	case n > MaxNameLength:
		return errs.Invalid("name is %d characters long; the limit is %d", n, MaxNameLength).At("name")
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errs.Invalid("name may hold only printable characters").At("name")
	case slices.Contains([]string{fleet.ActorPolicy, fleet.ActorScan, fleet.ActorSystem}, strings.ToLower(name)):
		return errs.Invalid("name %q is reserved for what Sandboard does by itself", name).At("name")
	}
	return nil
}
