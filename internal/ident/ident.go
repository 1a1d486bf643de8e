package ident

import (
	"crypto/rand"
	"encoding/hex"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
)

// MaxLength bounds tenant, session, deployment and provider names.
const MaxLength = 128

// Check refuses a name that is not a valid id, naming the field.
func Check(field, id string) error {
	switch {
	case id == "" || len(id) > MaxLength:
		return errs.Invalid("%s must be 1 to %d characters long, not %d", field, MaxLength, len(id)).At(field)
	case strings.ContainsFunc(id, forbiddenInID):
		return errs.Invalid("%s %q may hold only letters, digits and . _ : @ + = -", field, id).At(field)
	case strings.Trim(id, ".") == "":
		return errs.Invalid("%s may not be only dots", field).At(field)
	}
	return nil
}

func forbiddenInID(r rune) bool {
	alnum := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
	return !alnum && !strings.ContainsRune("._:@+=-", r)
}

// New returns a random id that is safe in a URL and as a file name on any disk.
func New[T ~string](prefix string) T {
	var b [8]byte
	_, _ = rand.Read(b[:]) // Documented never to fail.
	return T(prefix + hex.EncodeToString(b[:]))
}
