package templates

import "github.com/sandboard/sandboard/internal/lifecycle"

// Tone is the colour of a state. A word always goes with it.
type Tone string

// The tones, which are also CSS classes.
const (
	Neutral Tone = "neutral"
	Info    Tone = "info"
	Good    Tone = "good"
	Warn    Tone = "warn"
	Bad     Tone = "bad"
)

func (t Tone) icon() IconName {
	switch t {
	case Good:
		return "done"
	case Warn, Bad:
		return "alert"
	default:
		return "info"
	}
}

var (
	sessionTones = map[lifecycle.SessionState]Tone{
		lifecycle.SessionRunning: Good, lifecycle.SessionPaused: Info, lifecycle.SessionStarting: Warn, lifecycle.SessionLost: Bad,
	}
	classTones = map[lifecycle.Class]Tone{
		lifecycle.ClassBound: Good, lifecycle.ClassRecoverable: Warn, lifecycle.ClassDuplicate: Warn,
		lifecycle.ClassOrphan: Warn, lifecycle.ClassUnrecorded: Warn,
	}
	planTones = map[lifecycle.PlanState]Tone{
		lifecycle.PlanRunning: Info, lifecycle.PlanDone: Good,
	}
	resultTones = map[lifecycle.Result]Tone{
		lifecycle.ResultPending: Info, lifecycle.ResultDone: Good, lifecycle.ResultFailed: Bad,
	}
)
