package fleet

import (
	"slices"
	"time"

	"github.com/sandboard/sandboard/internal/sandbox"
)

// Placement is where a session's sandboxes run, and what they are made of.
type Placement struct {
	Provider sandbox.ProviderName `json:"provider,omitzero"`
	Profile  ProfileName          `json:"profile,omitzero"`
}

// String names the provider, and the profile if there is one.
func (p Placement) String() string {
	if p.Profile == "" {
		return string(p.Provider)
	}
	return string(p.Provider) + " (profile " + string(p.Profile) + ")"
}

// Placement returns the session's provider and profile.
func (s Session) Placement() Placement { return Placement{Provider: s.Provider, Profile: s.Profile} }

// MoveOptions say where a plan moves sessions, and what it may give up for that.
type MoveOptions struct {
	// To may leave out the profile, which then stays, or the provider, which is then the profile's.
	To Placement `json:"to,omitzero"`
	// StopCommands kills the commands that a move would wait for.
	StopCommands bool `json:"stop_commands,omitzero"`
	// FromCheckpoints gives up the sandboxes of a provider that does not answer.
	FromCheckpoints bool `json:"from_checkpoints,omitzero"`
	// Outdated renews sandboxes where they are. To then names no provider, and its profile only selects.
	Outdated bool `json:"outdated,omitzero"`
}

// Route is one session's way in a move.
type Route struct {
	From Placement `json:"from,omitzero"`
	To   Placement `json:"to,omitzero"`
	// Renews is the sandbox that a renewal replaces, and Was what that is made of.
	Renews sandbox.ID    `json:"renews,omitzero"`
	Was    sandbox.Shape `json:"was,omitzero"`
	// Shape, if set, replaces the profile's. The undo of a renewal goes back to it.
	Shape sandbox.Shape `json:"shape,omitzero"`
}

// IsRenewal reports whether the session stays where it is, and only gets another sandbox.
func (r Route) IsRenewal() bool { return r.Renews != "" }

// Move is the committed intent to give a session a sandbox elsewhere. The session
// works on in its present sandbox until the new one is filled.
type Move struct {
	To    Placement `json:"to"`
	Cause Cause     `json:"cause"`
	Began time.Time `json:"began"`
	// Attempt is the label of the new sandbox, and Sandbox its id once that is known.
	Attempt Attempt    `json:"attempt"`
	Sandbox sandbox.ID `json:"sandbox,omitzero"`
}

// UnderWay reports whether there is a move.
func (m Move) UnderWay() bool { return m.Attempt != "" }

// Target returns the new sandbox, which is zero until it has been made.
func (m Move) Target() sandbox.Ref { return sandbox.Ref{Provider: m.To.Provider, ID: m.Sandbox} }

// Placements are the places that a session was moved away from. Its methods never change a slice in place.
type Placements []Placement

// HasProvider reports whether any of them is on the provider.
func (all Placements) HasProvider(name sandbox.ProviderName) bool {
	return slices.ContainsFunc(all, func(p Placement) bool { return p.Provider == name })
}

// HasProfile reports whether any of them has the profile.
func (all Placements) HasProfile(name ProfileName) bool {
	return slices.ContainsFunc(all, func(p Placement) bool { return p.Profile == name })
}

// After returns the placements once a session has taken a route.
func (all Placements) After(route Route) Placements {
	others := slices.DeleteFunc(slices.Clone(all), func(p Placement) bool { return p == route.From || p == route.To })
	return append(others, route.From)
}

// MovedSince reports whether the session's files are those of a generation, in another sandbox.
func (s Session) MovedSince(generation int64) bool {
	return s.Generation == generation+1 && s.MovedIn == s.Generation
}
