package errs

import (
	"cmp"
)

// Unavailable reports a provider's failure, which proves nothing about the sandbox.
func Unavailable(doing string, err error) error {
	return Errorf(CodeProviderUnavailable, "%s: %w", doing, err).
		WithRemedy(cmp.Or(RemedyOf(err), "Try again shortly. The providers page shows the provider's health."))
}
