package fleet

import (
	"time"

	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// MaxWarm bounds a profile's pool.
const MaxWarm = 1000

// SpareID names a [Spare]. Its sandbox has it as [sandbox.LabelSpare].
type SpareID string

// SpareState only ever moves on, so no sandbox comes back to a pool.
type SpareState string

// The states of a spare, in order.
const (
	// SpareMaking is being set up, or used by a build, under its lease.
	SpareMaking  SpareState = "making"
	SpareWaiting SpareState = "waiting"
	// SpareTaken is being marked as a session's. Its record goes when that is bound to it.
	SpareTaken      SpareState = "taken"
	SpareDiscarding SpareState = "discarding"
)

// Recipe is a digest of all that decides what a profile's sandboxes are like once they are set up.
type Recipe string

// Spare is a sandbox that was made for no session. Its mark at the provider decides
// whose it is. This record only says that it is worth asking for.
type Spare struct {
	ID      SpareID
	Profile ProfileName
	// Recipe is empty for one that belongs to no pool.
	Recipe Recipe
	// Sandbox has no id until its create has answered.
	Sandbox  sandbox.Ref
	State    SpareState
	Since    time.Time
	Prepared Prepared
}

// Prepared is what was done in a spare. It is a stored format.
type Prepared struct {
	HomeLinked bool     `json:"home_linked,omitzero"`
	Setup      EarlyRun `json:"setup,omitzero"`
}

// EarlyRun is a command that succeeded before its sandbox had a session.
type EarlyRun struct {
	ID       CommandID     `json:"id,omitzero"`
	Line     string        `json:"line,omitzero"`
	Started  time.Time     `json:"started,omitzero"`
	Finished time.Time     `json:"finished,omitzero"`
	Timeout  time.Duration `json:"timeout,omitzero"`
	Printed  int64         `json:"printed,omitzero"`
}

// PoolFailure says why a pool cannot be filled. It is a stored format.
type PoolFailure struct {
	Problem
	// Recipe lets a changed profile be tried at once.
	Recipe Recipe    `json:"recipe,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	// Output is the end of what the setup printed.
	Output string `json:"output,omitzero"`
}

// SpareTx is the part of a [Tx] that concerns spares.
type SpareTx interface {
	Spare(id SpareID) (Spare, error)
	SpareAt(ref sandbox.Ref) (Spare, error)
	// OldestWaiting returns the spare of a recipe that has waited longest.
	OldestWaiting(profile ProfileName, recipe Recipe) (Spare, error)
	// CountSpares counts those of a recipe that wait, or are being made.
	CountSpares(profile ProfileName, recipe Recipe) (int, error)
	PutSpare(spare Spare) error
	DeleteSpare(id SpareID) error
	// SpareOutput is what its setup printed.
	SpareOutput(id SpareID) ([]process.Chunk, error)
	PutSpareOutput(id SpareID, chunks []process.Chunk) error
}
