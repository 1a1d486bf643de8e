package fleet

import (
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// LooseCreate is a create that was given up before its sandbox was recorded. That sandbox may still come.
type LooseCreate struct {
	Attempt  Attempt              `json:"attempt"`
	Provider sandbox.ProviderName `json:"provider"`
	GivenUp  time.Time            `json:"given_up"`
}

// LooseCreates are oldest first. Their methods never change a slice in place.
type LooseCreates []LooseCreate

// Since returns the creates that were given up after a time.
func (all LooseCreates) Since(t time.Time) LooseCreates {
	return slices.DeleteFunc(slices.Clone(all), func(c LooseCreate) bool { return !c.GivenUp.After(t) })
}

// Has reports whether one of them is the attempt.
func (all LooseCreates) Has(attempt Attempt) bool {
	return slices.ContainsFunc(all, func(c LooseCreate) bool { return c.Attempt == attempt })
}
