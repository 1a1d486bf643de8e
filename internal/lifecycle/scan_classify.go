package lifecycle

import (
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// classInputs is all of a session that the classes of its sandboxes depend on.
type classInputs struct {
	known, ended bool
	binding      sandbox.Ref
	attempt      fleet.Attempt
}

func classInputsOf(s fleet.Session) classInputs {
	return classInputs{known: !s.Created.IsZero(), ended: s.IsEnded(), binding: s.Binding(), attempt: s.Attempt}
}

func (c *change) reclassify() {
	for _, row := range c.sandboxes() {
		filling := row.Removal.Phase == fleet.PhaseFilling
		switch {
		case filling && c.session.Attempt == "" && row.Ref != c.session.Move.Target():
			c.discard(row, "its restore did not finish")
		case classify(row, c.session, c.known) != row.Class:
			c.put(row)
		}
	}
}

func classify(row fleet.Sandbox, session fleet.Session, known bool) fleet.Class {
	switch {
	case row.Class == fleet.ClassForeign:
		return fleet.ClassForeign
	case !known || session.Watched:
		return fleet.ClassUnrecorded
	case session.IsEnded():
		return fleet.ClassOrphan
	case session.Binding() == row.Ref:
		return fleet.ClassBound
	case session.IsBound(),
		!row.State.Usable(),
		row.Removal.Phase == fleet.PhaseDeleting,
		row.Removal.Phase == fleet.PhaseFilling,
		row.Removal.Superseded():
		return fleet.ClassDuplicate
	default:
		return fleet.ClassRecoverable
	}
}
