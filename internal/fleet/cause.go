package fleet

import (
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
)

// Actor is who or what asked for a change.
type Actor struct {
	Name string `json:"name"`
	// From is the caller's address, kept in the audit only.
	From string `json:"from,omitzero"`
}

// The names under which Sandboard acts by itself.
const (
	ActorPolicy = "policy"
	ActorScan   = "scan"
	ActorSystem = "sandboard"
	// ActorVisitor is whoever opens a link that wakes.
	ActorVisitor = "a link's visitor"
)

// MaxReasonLength bounds the reason given for a change.
const MaxReasonLength = 1000

// Cause is who asked for a change and why. It is stored with the intent, so
// that work finished after a restart is still credited rightly.
type Cause struct {
	Actor  Actor  `json:"actor"`
	Reason string `json:"reason,omitzero"`
	// Plan and Item are set when the change is a plan's item.
	Plan PlanID `json:"plan,omitzero"`
	Item int    `json:"item,omitzero"`
}

// Check refuses a reason that is too long, or is not valid text.
func (c Cause) Check() error { return CheckText("reason", c.Reason, MaxReasonLength) }

// RequireReason is like [Cause.Check], and also refuses a blank reason.
func (c Cause) RequireReason() error {
	if strings.TrimSpace(c.Reason) == "" {
		return errs.Invalid("reason is required").
			WithRemedy("Say why, for whoever reads the history later.").
			At("reason")
	}
	return c.Check()
}

// BySystem is the cause of what Sandboard does to finish its own work.
func BySystem() Cause { return Cause{Actor: Actor{Name: ActorSystem}} }

// ByPolicy is the cause of what a rule of the policy does.
func ByPolicy(rule string) Cause {
	return Cause{Actor: Actor{Name: ActorPolicy}, Reason: rule}
}
